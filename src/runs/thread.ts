import { Mutex } from "async-mutex";
import { BelayError, hasCode, messageOf } from "../core/errors.ts";
import { asStored, fingerprint } from "../core/json.ts";
import type { Draft, LogEntry, ThreadKey, ThreadLog } from "../core/log.ts";
import { type RetryPolicy, retry } from "../core/retry.ts";
import type { RunRecord } from "./run-record.ts";
import { ThreadState } from "./thread-state.ts";

const PAGE = 2000;

export type Observer = (entry: LogEntry, run: RunRecord, thread: Thread) => void;

/** One thread's log, and its fold, kept in step. */
export class Thread {
  state = new ThreadState();
  readonly #lock = new Mutex();

  constructor(
    readonly key: ThreadKey,
    readonly log: ThreadLog,
    private readonly observe: Observer,
  ) {}

  /** Reads what the log has gained since this copy last looked. */
  catchUp(): Promise<unknown> {
    return this.#lock.runExclusive(() => this.#readTail());
  }

  /**
   * Appends what `decide` makes of the thread as it then is. No other write comes between the two, so a check in
   * `decide` still holds when its entries land; if another process got in first, it is asked again. Only the save is
   * ever retried, by `patience`.
   */
  write(decide: (state: ThreadState) => Draft[], patience: RetryPolicy): Promise<LogEntry[]> {
    return this.#lock.runExclusive(async () => {
      for (;;) {
        const entries = this.#number(decide(this.state));
        if (entries.length === 0) return entries;
        try {
          await retry(() => this.log.append(this.key, entries).catch(asStoreFailure), patience);
        } catch (error) {
          if (!hasCode(error, "store_conflict")) throw error;
          const first = await retry(() => this.#readTail(), patience);
          // A save that reported failure may have landed all the same, and then the retry ran into it.
          if (first && fingerprint(first) === fingerprint(entries[0])) return entries;
          if (!first) await this.#reload();
          continue;
        }
        for (const entry of entries) this.#apply(entry, true);
        return entries;
      }
    });
  }

  /** Has `remove` delete the log, unless `check` throws, with no write in between. */
  erase(check: (state: ThreadState) => void, remove: () => Promise<void>): Promise<void> {
    return this.#lock.runExclusive(async () => {
      check(this.state);
      await remove();
      this.state = new ThreadState();
    });
  }

  #number(drafts: Draft[]): LogEntry[] {
    const time = new Date().toISOString();
    try {
      return asStored(drafts.map((draft, index) => ({ ...draft, seq: this.state.seq + 1 + index, time })));
    } catch (cause) {
      throw new BelayError("invalid_update", `only JSON values can be stored: ${messageOf(cause)}`, { cause });
    }
  }

  #apply(entry: LogEntry, isNews: boolean): void {
    const run = this.state.apply(entry);
    if (run && isNews) this.observe(entry, run, this);
  }

  /** Returns the first entry that was new. */
  async #readTail(): Promise<LogEntry | undefined> {
    const isNews = this.state.seq > 0;
    let first: LogEntry | undefined;
    for (;;) {
      const page = await this.log.read(this.key, { after: this.state.seq, limit: PAGE }).catch(asStoreFailure);
      for (const entry of page) this.#apply(entry, isNews);
      first ??= page[0];
      if (page.length < PAGE) return first;
    }
  }

  /** The log is shorter than this copy, so someone else deleted the thread. */
  async #reload(): Promise<void> {
    this.state = new ThreadState();
    await this.#readTail();
  }
}

function asStoreFailure(cause: unknown): never {
  if (cause instanceof BelayError) throw cause;
  throw new BelayError("store_unavailable", `the store failed: ${messageOf(cause)}`, { cause, retryable: true });
}
