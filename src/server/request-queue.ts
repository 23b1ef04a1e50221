import type { Socket } from "node:net";

/** Enough for their writes to share a commit, and few enough to keep a turn of the event loop short. */
const STARTS_PER_TURN = 8;
/**
 * While connections keep arriving, one request still starts in this many turns. It is not a time, because on a busy
 * machine each turn would outlast that, and nothing would be held back when it matters most.
 */
const TURNS_PER_HELD_START = 32;

/**
 * Spreads a burst of requests over turns of the event loop, so that the service still answers new connections.
 *
 * Node accepts one connection in each turn. If every request began its work at once, the turns would be long, and a
 * health check would wait in the kernel's queue for all the work of those ahead of it. So work waits here while
 * connections are arriving, and then starts a little at a time, from each tenant in turn.
 */
export class RequestQueue {
  /** By tenant, in the order in which the tenants are served. */
  readonly #waiting = new Map<string, (() => void)[]>();
  readonly #seen = new WeakSet<Socket>();
  #hasNewConnection = false;
  #heldTurns = 0;

  /** Takes note of the connection on which a request has arrived. */
  noteConnection(socket: Socket): void {
    this.#hasNewConnection ||= !this.#seen.has(socket);
    this.#seen.add(socket);
  }

  /** Resolves when a request of `tenant` may start its work. In a quiet service, that takes no time. */
  wait(tenant: string): Promise<void> {
    if (this.#waiting.size === 0) setImmediate(this.#onTurn);
    const queue = this.#waiting.get(tenant) ?? [];
    this.#waiting.set(tenant, queue);
    return new Promise((resolve) => queue.push(resolve));
  }

  readonly #onTurn = (): void => {
    if (!this.#hasNewConnection) this.#start(STARTS_PER_TURN);
    else if (++this.#heldTurns === TURNS_PER_HELD_START) this.#start(1);
    this.#hasNewConnection = false;
    if (this.#waiting.size > 0) setImmediate(this.#onTurn);
  };

  #start(count: number): void {
    this.#heldTurns = 0;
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
