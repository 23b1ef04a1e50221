import { LRUCache } from "lru-cache";

const MAX_TENANTS = 1000;
const THRESHOLD = 5;
/** Longer than a call's retries, so that a restart under load does not open the breaker. */
const GRACE_MS = 5000;
const TRIAL_EVERY_MS = 2000;

export interface LastError {
  message: string;
  at: string;
}

/** Opens when a server has failed several times in a row, and still fails some seconds later. */
export class Breaker {
  /** The latest failure. It stays when the server works again. */
  lastError: LastError | undefined;
  /** When the present run of failures began, by `performance.now()`. */
  failingSince = 0;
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

  /** Records an error without counting it towards opening the breaker. */
  noteError(message: string): void {
    this.lastError = { message, at: new Date().toISOString() };
  }

  /** Says whether this failure opened the breaker. */
  failed(message: string): boolean {
    const now = performance.now();
    this.noteError(message);
    if (this.#failures === 0) this.failingSince = now;
    if (++this.#failures <= THRESHOLD) this.#opensAt = now + GRACE_MS;
    if (now < this.#opensAt || this.state === "open") return false;
    this.#nextTrialAt = now + TRIAL_EVERY_MS;
    return true;
  }
}

/**
 * The breakers of one connection. Failures to connect concern everyone. A call may fail or time out because of what it
 * asks, so that counts only against its own tenant, and only that tenant is shown the error.
 */
export class Breakers {
  readonly connecting = new Breaker();
  // With `maxSize` in place of `max`, the cache sets no room aside in advance.
  readonly #byTenant = new LRUCache<string, Breaker>({
    maxSize: MAX_TENANTS,
    sizeCalculation: () => 1,
    memoMethod: () => new Breaker(),
  });

  /** The state is `open` if any of the breakers is open. */
  get state(): Breaker["state"] {
    return [this.connecting, ...this.#byTenant.values()].some(({ state }) => state === "open") ? "open" : "closed";
  }

  of(tenant: string): Breaker {
    return this.#byTenant.memo(tenant);
  }

  /** Gives what one tenant may know: whether its calls are held back, and the latest failure that concerns it. */
  seenBy(tenant: string): { breaker: Breaker["state"]; lastError: LastError | undefined } {
    const both = [this.connecting, this.#byTenant.peek(tenant)];
    const errors = both.flatMap((breaker) => breaker?.lastError ?? []);
    return {
      breaker: both.some((breaker) => breaker?.state === "open") ? "open" : "closed",
      lastError: errors.sort((a, b) => a.at.localeCompare(b.at)).at(-1),
    };
  }

  closeAll(): void {
    for (const breaker of [this.connecting, ...this.#byTenant.values()]) breaker.succeeded();
  }
}
