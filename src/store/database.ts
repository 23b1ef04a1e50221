import { BelayError, messageOf } from "../core/errors.ts";
import type { Db } from "./query.ts";

/** Names what a write reads and changes, such as one thread. */
export type Scope = readonly string[];

/** What differs between database engines. The SQL does not. */
export interface Engine {
  /** For error messages, which API clients may see: no path and no credentials. */
  readonly name: string;
  /** Migrated. */
  readonly db: Db;
  /**
   * Runs `work` atomically, and resolves once it is on disk. Writes of one scope take turns, also between processes.
   * `work` may be rolled back and run again, so it must do nothing but query. With `mustSync` false it need only
   * outlast the process.
   */
  write<T>(scope: Scope | undefined, work: (tx: Db) => Promise<T>, mustSync?: boolean): Promise<T>;
  /** Removes what the engine still keeps of deleted rows, as far as it can. Never fails. */
  purge(): Promise<void>;
  close(): Promise<void>;
}

/** The one way to an engine: it gives every failure a code, and closes in good order. */
export class Database {
  readonly #engine: Engine;
  readonly #writes = new Set<Promise<unknown>>();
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

  async write<T>(scope: Scope | undefined, work: (tx: Db) => Promise<T>, mustSync = true): Promise<T> {
    this.#checkOpen();
    const writing = this.#engine.write(scope, work, mustSync);
    this.#writes.add(writing);
    try {
      return await writing;
    } catch (error) {
      throw this.#coded(error);
    } finally {
      this.#writes.delete(writing);
    }
  }

  /** A write that deletes what a user wants gone. The engine is then asked to drop its own copies too. */
  async erase<T>(scope: Scope, work: (tx: Db) => Promise<T>): Promise<T> {
    const result = await this.write(scope, work);
    await this.#engine.purge();
    return result;
  }

  /** Finishes the writes that were asked for, and takes no more. */
  close(): Promise<void> {
    this.#closing ??= Promise.allSettled(this.#writes).then(() => this.#engine.close());
    return this.#closing;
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
