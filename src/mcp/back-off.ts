const FIRST_PAUSE_MS = 2000;
const MAX_PAUSE_MS = 60_000;

/** Spaces out attempts at something that keeps being refused. Each refusal doubles the pause, up to a minute. */
export class BackOff {
  #pauseMs = 0;
  #until = 0;

  get remainingMs(): number {
    return Math.max(0, this.#until - performance.now());
  }

  refused(): void {
    this.#pauseMs = Math.min(this.#pauseMs * 2 || FIRST_PAUSE_MS, MAX_PAUSE_MS);
    this.#until = performance.now() + this.#pauseMs;
  }

  reset(): void {
    this.#pauseMs = 0;
    this.#until = 0;
  }
}
