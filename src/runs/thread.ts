import { BelayError, hasCode, messageOf } from "../core/errors.ts";
import type { LargeField, LogEntry, NewEntry, ThreadKey, ThreadLog } from "../core/log.ts";
import { abridged, readWhole, withSizes } from "../log/large-fields.ts";
import { asStored, fingerprint } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { type RetryPolicy, retry } from "../util/retry.ts";
import { serialQueue } from "../util/serial-queue.ts";
import { end } from "./ending.ts";
import { type RoleRecipients, withRecipients } from "./recipients.ts";
import type { RunRecord } from "./run-record.ts";
import { SaveFailure } from "./store-retry.ts";
import { ThreadState } from "./thread-state.ts";

const PAGE = 500;

/** `run` is missing for a fact about the whole thread. `isOwn` is false for an entry that another process wrote. */
export type Observer = (entry: LogEntry, run: RunRecord | undefined, thread: Thread, isOwn: boolean) => void;

const entryIdOf = (entry: LogEntry | undefined): string | undefined => entry && `${entry.runId} ${entry.time}`;

/** One thread: it writes to the thread's log, and keeps `state` in step with the log. */
export class Thread {
  state = new ThreadState();
  /** True after a failed write, which may have reached the store all the same. */
  mayBeBehind = false;
  /** Identifies the last entry, to notice when the thread has been deleted and another begun under the same id. */
  #lastEntryId: string | undefined;
  /** The entries of failed writes, by fingerprint. If one is later found in the log, it is added to its write's list. */
  readonly #unconfirmed = new Map<string, LogEntry[]>();
  readonly #serially = serialQueue();

  constructor(
    readonly key: ThreadKey,
    readonly log: ThreadLog,
    private readonly observe: Observer,
    private readonly roleRecipients: RoleRecipients = () => [],
  ) {}

  /** Reads the entries that this copy has not seen yet, up to the sequence number `upTo`. */
  catchUp(upTo = Infinity): Promise<void> {
    return this.#serially(async () => {
      if (this.state.seq < upTo) await this.#readTail(upTo);
    });
  }

  /**
   * Calls `decide` with the current state, and appends the entries that it gives. No other write comes between the two,
   * so a check in `decide` still holds when its entries land. `decide` is called again if another process wrote first,
   * and for each retry. Other writes may go between two retries, so a run that waits for the store can still be
   * cancelled.
   */
  async write(decide: (state: ThreadState) => NewEntry[], policy: RetryPolicy): Promise<LogEntry[]> {
    const landed: LogEntry[] = [];
    try {
      return await retry(() => this.#serially(() => this.#tryToWrite(decide, landed)), policy);
    } finally {
      for (const [entry, write] of this.#unconfirmed) if (write === landed) this.#unconfirmed.delete(entry);
    }
  }

  /** Gives the entry with these fields complete, reading them from the store if they are large. */
  readWhole<Entry extends LogEntry>(entry: Entry, ...fields: LargeField[]): Promise<Entry> {
    return readWhole(this.log, this.key, entry, fields).catch(asStoreFailure);
  }

  /** Calls `check` and then `remove`, with no write from this process between them, and clears the state. */
  erase(check: (state: ThreadState) => void, remove: (seq: number) => Promise<void>): Promise<void> {
    return this.#serially(async () => {
      check(this.state);
      await remove(this.state.seq);
      this.#forget();
    });
  }

  async #tryToWrite(decide: (state: ThreadState) => NewEntry[], landed: LogEntry[]): Promise<LogEntry[]> {
    while (landed.length === 0) {
      const entries = this.#number(
        decide(this.state).map((each) => withRecipients(each, this.state, this.roleRecipients)),
      );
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

  #number(entries: NewEntry[]): LogEntry[] {
    const time = new Date().toISOString();
    const numbered = (entry: NewEntry, index: number): LogEntry => {
      const seq = this.state.seq + 1 + index;
      if (entry.type !== "setup") return asStored(withSizes({ ...entry, seq, time }));
      // Belay made this itself, and its list of tools is long, so it is not copied.
      return { ...entry, seq, time };
    };
    try {
      return entries.map(numbered);
    } catch (cause) {
      throw new BelayError("invalid_update", `only JSON values can be stored: ${messageOf(cause)}`, { cause });
    }
  }

  #apply(entry: LogEntry, isNew: boolean, isOwn: boolean): void {
    const run = this.state.apply(entry);
    this.#lastEntryId = entryIdOf(entry);
    if (isNew || isOwn) this.observe(entry, run, this, isOwn);
  }

  async #readTail(upTo: number): Promise<void> {
    const isNew = this.state.seq > 0;
    for (;;) {
      // The last known entry is read again, to check that the thread has not been deleted.
      const after = Math.max(0, this.state.seq - 1);
      const limit = Math.min(PAGE, upTo - after);
      const page = await this.log.read(this.key, { after, limit }).catch(asStoreFailure);
      if (this.#lastEntryId !== undefined && this.#lastEntryId !== entryIdOf(page[0])) {
        this.#forget();
        return this.#readTail(Infinity);
      }
      for (const entry of page.slice(this.state.seq - after)) {
        const write = this.#unconfirmed.size > 0 ? this.#unconfirmed.get(fingerprint(abridged(entry))) : undefined;
        write?.push(entry);
        this.#apply(entry, isNew, write !== undefined);
      }
      if (this.state.isTooLarge) this.state.history.keepLastStep();
      if (page.length < PAGE) break;
    }
    if (upTo === Infinity) this.mayBeBehind = false;
  }

  /** Clears a deleted thread. If another process deleted it, listeners here are first told that its runs were cancelled. */
  #forget(): void {
    for (const run of [...this.state.openRuns]) {
      const ending = this.#number(end(run, { status: "cancelled", cause: "cancelled" }));
      for (const entry of ending) this.#apply(entry, true, false);
    }
    this.state = new ThreadState();
    this.#lastEntryId = undefined;
  }
}

function asStoreFailure(cause: unknown): never {
  if (cause instanceof BelayError) throw cause;
  throw new BelayError("store_unavailable", `the store failed: ${messageOf(cause)}`, { cause, retryable: true });
}
