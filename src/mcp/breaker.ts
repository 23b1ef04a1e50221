const THRESHOLD = 5;
/** Longer than a call's retries, so that a restart under load does not open the breaker. */
const GRACE_MS = 5000;
const TRIAL_EVERY_MS = 2000;

/** Opens when a server has failed several times in a row, and still fails some seconds later. */
export class Breaker {
  #failures = 0;
  #opensAt = 0;
  #nextTrialAt: number | undefined;

  get state(): "open" | "closed" {
    return this.#nextTrialAt === undefined ? "closed" : "open";
  }

  /** Whether a call may go out. While the breaker is open, one may now and then, to find out if the server is back. */
  admit(): boolean {
    if (this.#nextTrialAt === undefined) return true;
    if (performance.now() < this.#nextTrialAt) return false;
    this.#nextTrialAt = performance.now() + TRIAL_EVERY_MS;
    return true;
  }

  succeeded(): void {
    this.#failures = 0;
    this.#nextTrialAt = undefined;
  }

  /** Says whether this failure opened the breaker. */
  failed(): boolean {
    const now = performance.now();
    if (++this.#failures <= THRESHOLD) this.#opensAt = now + GRACE_MS;
    if (now < this.#opensAt || this.state === "open") return false;
    this.#nextTrialAt = now + TRIAL_EVERY_MS;
    return true;
  }
}
