import { BelayError, hasCode, messageOf } from "../core/errors.ts";
import type { Draft, LargeField, LogEntry, ThreadKey, ThreadLog } from "../core/log.ts";
import { abridged, readWhole, withSizes } from "../log/large-fields.ts";
import { asStored, fingerprint } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { type RetryPolicy, retry } from "../util/retry.ts";
import { takingTurns } from "../util/turns.ts";
import { end } from "./ending.ts";
import type { RunRecord } from "./run-record.ts";
import { SaveFailure } from "./store-retry.ts";
import { ThreadState } from "./thread-state.ts";

const PAGE = 500;

/** `isOwn` is false for an entry that another process wrote. */
export type Observer = (entry: LogEntry, run: RunRecord, thread: Thread, isOwn: boolean) => void;

const markOf = (entry: LogEntry | undefined): string | undefined => entry && `${entry.runId} ${entry.time}`;

/** One thread's log, and its fold, kept in step. */
export class Thread {
  state = new ThreadState();
  /** Set after a save that failed, which may have landed all the same. */
  mayBeBehind = false;
  /** Of the last entry. It tells this thread from one that was begun under the same id after this was deleted. */
  #mark: string | undefined;
  /** The fingerprints of entries whose save failed. One that turns up in the log is added to its write's list. */
  readonly #unconfirmed = new Map<string, LogEntry[]>();
  readonly #inTurn = takingTurns();

  constructor(
    readonly key: ThreadKey,
    readonly log: ThreadLog,
    private readonly observe: Observer,
  ) {}

  /** Reads what the log has gained since this copy last looked, as far as the sequence number `upTo`. */
  catchUp(upTo = Infinity): Promise<void> {
    return this.#inTurn(async () => {
      if (this.state.seq < upTo) await this.#readTail(upTo);
    });
  }

  /**
   * Appends what `decide` makes of the thread as it then is. No other write comes between the two, so a check in
   * `decide` still holds when its entries land. It is asked again if another process got in first, and for each retry.
   * Other writes may go between two retries, so a run that waits for the store can still be cancelled.
   */
  async write(decide: (state: ThreadState) => Draft[], policy: RetryPolicy): Promise<LogEntry[]> {
    const landed: LogEntry[] = [];
    try {
      return await retry(() => this.#inTurn(() => this.#tryToWrite(decide, landed)), policy);
    } finally {
      for (const [entry, write] of this.#unconfirmed) if (write === landed) this.#unconfirmed.delete(entry);
    }
  }

  /** The entry with these fields whole. */
  readWhole<Entry extends LogEntry>(entry: Entry, ...fields: LargeField[]): Promise<Entry> {
    return readWhole(this.log, this.key, entry, fields).catch(asStoreFailure);
  }

  /** Has `remove` delete the log, which `check` has passed as far as `seq`, with no write of ours in between. */
  erase(check: (state: ThreadState) => void, remove: (seq: number) => Promise<void>): Promise<void> {
    return this.#inTurn(async () => {
      check(this.state);
      await remove(this.state.seq);
      this.#forget();
    });
  }

  async #tryToWrite(decide: (state: ThreadState) => Draft[], landed: LogEntry[]): Promise<LogEntry[]> {
    while (landed.length === 0) {
      const entries = this.#number(decide(this.state));
      if (entries.length === 0) return entries;
      try {
        await this.log.append(this.key, entries).catch(asStoreFailure);
      } catch (error) {
        this.mayBeBehind = true;
        if (!hasCode(error, "store_conflict")) throw this.#notSaved(entries, landed, error);
        await this.#readTail(Infinity);
        continue;
      }
      for (const entry of entries) this.#apply(entry, true, true);
      return entries;
    }
    if (this.mayBeBehind) await this.#readTail(Infinity);
    return landed;
  }

  #notSaved(entries: LogEntry[], landed: LogEntry[], error: unknown): unknown {
    for (const entry of entries) this.#unconfirmed.set(fingerprint(abridged(entry)), landed);
    return hasCode(error, "store_unavailable") ? new SaveFailure(error, encodeJson(entries).length) : error;
  }

  #number(drafts: Draft[]): LogEntry[] {
    const time = new Date().toISOString();
    try {
      return asStored(drafts.map((draft, index) => withSizes({ ...draft, seq: this.state.seq + 1 + index, time })));
    } catch (cause) {
      throw new BelayError("invalid_update", `only JSON values can be stored: ${messageOf(cause)}`, { cause });
    }
  }

  #apply(entry: LogEntry, isNews: boolean, isOwn: boolean): void {
    const run = this.state.apply(entry);
    this.#mark = markOf(entry);
    if (run && (isNews || isOwn)) this.observe(entry, run, this, isOwn);
  }

  async #readTail(upTo: number): Promise<void> {
    const isNews = this.state.seq > 0;
    for (;;) {
      // From one entry back, to see that it is still there.
      const after = Math.max(0, this.state.seq - 1);
      const limit = Math.min(PAGE, upTo - after);
      const page = await this.log.read(this.key, { after, limit }).catch(asStoreFailure);
      if (this.#mark !== undefined && this.#mark !== markOf(page[0])) {
        this.#forget();
        return this.#readTail(Infinity);
      }
      for (const entry of page.slice(this.state.seq - after)) {
        const write = this.#unconfirmed.size > 0 ? this.#unconfirmed.get(fingerprint(abridged(entry))) : undefined;
        write?.push(entry);
        this.#apply(entry, isNews, write !== undefined);
      }
      if (this.state.isTooLarge) this.state.history.keepLastStep();
      if (page.length < PAGE) break;
    }
    if (upTo === Infinity) this.mayBeBehind = false;
  }

  /** Whoever deleted the thread cancelled its runs first. If that has gone unseen here, it is shown now. */
  #forget(): void {
    for (const run of [...this.state.openRuns]) {
      const ending = this.#number(end(run, { status: "cancelled", cause: "cancelled" }));
      for (const entry of ending) this.#apply(entry, true, false);
    }
    this.state = new ThreadState();
    this.#mark = undefined;
  }
}

function asStoreFailure(cause: unknown): never {
  if (cause instanceof BelayError) throw cause;
  throw new BelayError("store_unavailable", `the store failed: ${messageOf(cause)}`, { cause, retryable: true });
}
