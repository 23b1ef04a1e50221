import { setImmediate as nextTurn } from "node:timers/promises";
import { BelayError, messageOf } from "../core/errors.ts";
import type { Db } from "./query.ts";

/** What differs between database engines. The SQL does not. */
export interface Engine {
  /** For error messages, which API clients may see: no path and no credentials. */
  readonly name: string;
  /** Migrated, and with every commit synced to disk. */
  readonly db: Db;
  /** Removes what the engine still keeps of deleted rows, as far as it can. Never fails. */
  purge(): Promise<void>;
  close(): Promise<void>;
}

interface Write {
  work(tx: Db): Promise<unknown>;
  resolve(value: unknown): void;
  reject(error: BelayError): void;
}

/** The one way to an engine: it groups writes into commits, and gives every failure a code. */
export class Database {
  readonly #engine: Engine;
  #waiting: Write[] = [];
  #writing: Promise<void> | undefined;
  #closing: Promise<void> | undefined;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  async read<T>(work: (db: Db) => Promise<T>): Promise<T> {
    this.#checkOpen();
    try {
      return await work(this.#engine.db);
    } catch (error) {
      throw this.#coded(error);
    }
  }

  /**
   * Runs `work` atomically, and resolves once it is on disk. The writes of one turn of the event loop share a commit,
   * and so the wait for the disk. `work` may be rolled back and run again, so it must do nothing but query.
   */
  write<T>(work: (tx: Db) => Promise<T>): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      this.#checkOpen();
      this.#waiting.push({ work, resolve, reject });
      this.#writing ??= this.#drain();
    });
  }

  /** A write that deletes what a user wants gone. The engine is then asked to drop its own copies too. */
  async erase<T>(work: (tx: Db) => Promise<T>): Promise<T> {
    const result = await this.write(work);
    await this.#engine.purge();
    return result;
  }

  /** Finishes the writes that were asked for, and takes no more. */
  close(): Promise<void> {
    this.#closing ??= Promise.resolve(this.#writing).then(() => this.#engine.close());
    return this.#closing;
  }

  async #drain(): Promise<void> {
    while (this.#waiting.length > 0) {
      await nextTurn();
      await this.#commit(this.#waiting.splice(0));
    }
    this.#writing = undefined;
  }

  async #commit(writes: Write[]): Promise<void> {
    const results: unknown[] = [];
    try {
      await this.#engine.db.transaction().execute(async (tx) => {
        for (const write of writes) results.push(await write.work(tx));
      });
      for (const [index, write] of writes.entries()) write.resolve(results[index]);
    } catch (error) {
      // One write failed, and not the commit: that is rare, so the others are run again instead of each having a savepoint.
      if (writes.length > 1 && results.length < writes.length) {
        for (const write of writes) await this.#commit([write]);
      } else {
        for (const write of writes) write.reject(this.#coded(error));
      }
    }
  }

  #checkOpen(): void {
    if (this.#closing) throw new BelayError("store_unavailable", `The ${this.#engine.name} store is closed.`);
  }

  #coded(error: unknown): BelayError {
    if (error instanceof BelayError) return error;
    const message = `The ${this.#engine.name} store failed: ${messageOf(error)}. Check its disk, then try again.`;
    return new BelayError("store_unavailable", message, { cause: error, retryable: true });
  }
}
