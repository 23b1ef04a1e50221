import { LRUCache } from "lru-cache";
import type { ThreadKey, ThreadLog } from "../core/log.ts";
import { type Observer, Thread } from "./thread.ts";

const IDLE_THREADS = 500;
const IDLE_BYTES = 64 * 1024 * 1024;

/** Gives everyone who uses a thread the same copy of it, and keeps recent ones so that a turn need not read its log. */
export class ThreadCache {
  readonly #inUse = new Map<string, { thread: Thread; ready: Promise<unknown> | undefined; users: number }>();
  readonly #idle = new LRUCache<string, Thread>({
    max: IDLE_THREADS,
    maxSize: IDLE_BYTES,
    sizeCalculation: (thread) => thread.state.weight,
  });

  /** With `shared`, others may write to the log too, so a kept copy is brought up to date before each use. */
  constructor(
    private readonly log: ThreadLog,
    private readonly observe: Observer,
    private readonly shared: boolean,
  ) {}

  /** `isNew` spares the read for an id that was just made up. */
  async use<T>(key: ThreadKey, work: (thread: Thread) => Promise<T> | T, isNew = false): Promise<T> {
    const id = JSON.stringify([key.tenant, key.threadId]);
    let held = this.#inUse.get(id);
    if (!held) {
      const kept = this.#idle.get(id);
      this.#idle.delete(id);
      const thread = kept ?? new Thread({ tenant: key.tenant, threadId: key.threadId }, this.log, this.observe);
      held = { thread, ready: isNew || (kept && !this.shared) ? undefined : thread.catchUp(), users: 0 };
      this.#inUse.set(id, held);
    }
    held.users++;
    let isLoaded = false;
    try {
      await held.ready;
      isLoaded = true;
      return await work(held.thread);
    } finally {
      if (--held.users === 0) {
        this.#inUse.delete(id);
        if (isLoaded && held.thread.state.seq > 0) this.#idle.set(id, held.thread);
      }
    }
  }
}
