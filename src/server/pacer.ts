import type { Socket } from "node:net";

/** Enough for their writes to share a commit, and few enough to keep a turn of the event loop short. */
const STARTS_PER_TURN = 8;
/** While connections keep arriving, one request still starts this often. */
const MAX_HOLD_MS = 50;

/**
 * Spreads a burst of requests over turns of the event loop, so that the service still answers new connections.
 *
 * Node accepts one connection in each turn. If every request began its work at once, the turns would be long, and a
 * health check would wait in the kernel's queue for all the work of those ahead of it. So work waits here while
 * connections are arriving, and then starts a little at a time, from each tenant in turn.
 */
export class Pacer {
  /** By tenant, in the order in which the tenants are served. */
  readonly #waiting = new Map<string, (() => void)[]>();
  readonly #seen = new WeakSet<Socket>();
  #hasNewConnection = false;
  #heldSince = 0;

  /** Takes note of the connection on which a request has arrived. */
  notice(socket: Socket): void {
    this.#hasNewConnection ||= !this.#seen.has(socket);
    this.#seen.add(socket);
  }

  /** Resolves when a request of `tenant` may start its work. In a quiet service, that takes no time. */
  wait(tenant: string): Promise<void> {
    if (this.#waiting.size === 0) {
      this.#heldSince = performance.now();
      setImmediate(this.#startSome);
    }
    const queue = this.#waiting.get(tenant) ?? [];
    this.#waiting.set(tenant, queue);
    return new Promise((resolve) => queue.push(resolve));
  }

  readonly #startSome = (): void => {
    if (!this.#hasNewConnection) this.#start(STARTS_PER_TURN);
    else if (performance.now() - this.#heldSince > MAX_HOLD_MS) this.#start(1);
    this.#hasNewConnection = false;
    if (this.#waiting.size > 0) setImmediate(this.#startSome);
  };

  #start(count: number): void {
    this.#heldSince = performance.now();
    let started = 0;
    // A tenant that has more requests goes to the end of the map, where this loop meets it again.
    for (const [tenant, queue] of this.#waiting) {
      if (started++ === count) return;
      queue.shift()?.();
      this.#waiting.delete(tenant);
      if (queue.length > 0) this.#waiting.set(tenant, queue);
    }
  }
}
