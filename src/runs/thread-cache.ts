import { LRUCache } from "lru-cache";
import { idOf, type ThreadKey, type ThreadLog } from "../core/log.ts";
import { type Observer, Thread } from "./thread.ts";

const IDLE_THREADS = 500;
const IDLE_BYTES = 64 * 1024 * 1024;

/** Keeps a thread in use until it is released, once. */
export interface Hold {
  readonly thread: Thread;
  /** Resolves when the copy is up to date. */
  readonly ready: Promise<void> | undefined;
  release(): void;
}

/** Gives everyone who uses a thread the same copy of it, and keeps recent ones so that a turn need not read its log. */
export class ThreadCache {
  readonly #inUse = new Map<string, { thread: Thread; loading: Promise<void> | undefined; users: number }>();
  readonly #idle = new LRUCache<string, Thread>({
    max: IDLE_THREADS,
    maxSize: IDLE_BYTES,
    sizeCalculation: (thread) => thread.state.size,
  });

  /** With `shared`, others may write to the log too, so a kept copy is brought up to date before each use. */
  constructor(
    private readonly log: ThreadLog,
    private readonly observe: Observer,
    private readonly shared: boolean,
  ) {}

  get inUse(): Thread[] {
    return [...this.#inUse.values()].map(({ thread }) => thread);
  }

  /** The thread, if someone is using it. */
  peek(key: ThreadKey): Thread | undefined {
    return this.#inUse.get(idOf(key))?.thread;
  }

  /** `isCurrent` spares the read, for an id that was just made up or a thread that the caller is already using. */
  async use<T>(key: ThreadKey, work: (thread: Thread) => Promise<T> | T, isCurrent = false): Promise<T> {
    const { thread, ready, release } = this.hold(key, isCurrent);
    try {
      await ready;
      return await work(thread);
    } finally {
      release();
    }
  }

  hold(key: ThreadKey, isCurrent = false): Hold {
    const id = idOf(key);
    const known = this.#inUse.get(id)?.thread ?? this.#idle.get(id);
    const thread = known ?? new Thread({ tenant: key.tenant, threadId: key.threadId }, this.log, this.observe);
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
