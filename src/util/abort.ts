/** Longer delays overflow Node's timers, which then fire at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Settles as `work` does, or rejects as soon as `signal` aborts, even if `work` ignores it. */
export function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    else signal.addEventListener("abort", abort, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** Waits for `ms`, or throws the signal's reason. Unlike Node's own, it also runs in a browser. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const slept = new Promise((resolve) => {
    timer = setTimeout(resolve, Math.min(ms, MAX_TIMER_MS));
  });
  await (signal ? untilAborted(slept, signal) : slept).finally(() => clearTimeout(timer));
}

/** Waits for `work`, but no longer than `ms`. Says whether it ended in time; its failure counts as an end. */
export async function waitAtMost(work: Promise<unknown>, ms: number): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<boolean>((resolve) => {
    timer = setTimeout(resolve, Math.max(0, ms), false);
  });
  const ended = (): boolean => true;
  return Promise.race([work.then(ended, ended), late]).finally(() => clearTimeout(timer));
}

/** A signal that aborts with its parent, or with `reason()` once `ms` pass without `extend`. Call `release` when done. */
export class Deadline {
  readonly #controller = new AbortController();
  readonly signal: AbortSignal = this.#controller.signal;
  readonly #timer: NodeJS.Timeout;
  readonly #parent: AbortSignal | undefined;
  readonly #follow = (): void => this.#controller.abort(this.#parent?.reason);

  constructor(ms: number, reason: () => unknown, parent?: AbortSignal) {
    this.#timer = setTimeout(() => this.#controller.abort(reason()), Math.min(ms, MAX_TIMER_MS));
    this.#parent = parent;
    if (parent?.aborted) this.#follow();
    else parent?.addEventListener("abort", this.#follow, { once: true });
  }

  /** Starts the wait anew. */
  extend(): void {
    this.#timer.refresh();
  }

  release(): void {
    clearTimeout(this.#timer);
    this.#parent?.removeEventListener("abort", this.#follow);
  }
}
