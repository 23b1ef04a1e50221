import { LRUCache } from "lru-cache";
import { idOf, type ThreadKey } from "../core/log.ts";
import type { Thread } from "./thread.ts";

const IDLE_THREADS = 500;
const IDLE_BYTES = 64 * 1024 * 1024;

/** Keeps a thread in memory. Call `release` exactly once. */
export interface ThreadHandle {
  readonly thread: Thread;
  /** Resolves when the copy is up to date. */
  readonly ready: Promise<void> | undefined;
  release(): void;
}

/** Shares one `Thread` among all who use it, and caches recent ones so that a turn need not read the whole log. */
export class ThreadCache {
  readonly #inUse = new Map<string, { thread: Thread; loading: Promise<void> | undefined; users: number }>();
  readonly #idle = new LRUCache<string, Thread>({
    max: IDLE_THREADS,
    maxSize: IDLE_BYTES,
    sizeCalculation: (thread) => thread.state.size,
  });

  /** `shared` says that other processes write to the log too, so a cached thread is brought up to date before each use. */
  constructor(
    private readonly open: (key: ThreadKey) => Thread,
    private readonly shared: boolean,
  ) {}

  get inUse(): Thread[] {
    return [...this.#inUse.values()].map(({ thread }) => thread);
  }

  /** Gives the thread if it is in use now. */
  peek(key: ThreadKey): Thread | undefined {
    return this.#inUse.get(idOf(key))?.thread;
  }

  /** Calls `work` with the thread. `isCurrent` skips reading the log, for a new id or a thread that the caller holds. */
  async use<T>(key: ThreadKey, work: (thread: Thread) => Promise<T> | T, isCurrent = false): Promise<T> {
    const { thread, ready, release } = this.hold(key, isCurrent);
    try {
      await ready;
      return await work(thread);
    } finally {
      release();
    }
  }

  hold(key: ThreadKey, isCurrent = false): ThreadHandle {
    const id = idOf(key);
    const known = this.#inUse.get(id)?.thread ?? this.#idle.get(id);
    const thread = known ?? this.open({ tenant: key.tenant, threadId: key.threadId });
    const held = this.#inUse.get(id) ?? { thread, loading: undefined, users: 0 };
    this.#idle.delete(id);
    this.#inUse.set(id, held);
    held.users++;
    if (!isCurrent && (this.shared || !known || thread.mayBeBehind)) {
      const loading = thread.catchUp().then(() => {
        if (held.loading === loading) held.loading = undefined;
      });
      held.loading = loading;
    }
    const release = (): void => {
      if (--held.users > 0) return;
      this.#inUse.delete(id);
      if (!held.loading && thread.state.seq > 0) this.#idle.set(id, thread);
    };
    return { thread, ready: isCurrent ? undefined : held.loading, release };
  }
}
