import type { Compilable } from "kysely";
import { BelayError, messageOf } from "../core/errors.ts";
import type { ThreadKey } from "../core/log.ts";
import { type Logger, silentLogger } from "../core/logger.ts";
import { waitAtMost } from "../util/abort.ts";
import { type Db, execute } from "./query.ts";

const PROBE_DEADLINE_MS = 3000;
/** A failure that goes on is logged again after this long. */
const LOG_AGAIN_MS = 60_000;

export const RESTORE_ADVICE = 'Stop the service, and restore a backup with "belay restore --force <file>".';

/** Names what a write reads and changes, such as one thread. Writes with the same lock name run one at a time. */
export type LockName = readonly string[];

export const lockNameOf = ({ tenant, threadId }: ThreadKey): LockName => ["thread", tenant, threadId];

export interface WriteOptions {
  /** True by default. With false, the write need only outlast the process, and not a power cut. */
  mustSync?: boolean;
  /** Lets the write use the disk space that the engine keeps for deleting and cancelling. */
  mayUseReserve?: boolean;
}

/** What differs between database engines. The SQL does not. */
export interface Engine {
  /** The engine's name for error messages, which API clients may see. It has no path and no credentials. */
  readonly name: string;
  /** Where the database is, for the operator: a path, or a URL with no password. */
  readonly location: string;
  /** Whether the database had no tables until it was opened this time. */
  readonly isNew: boolean;
  /** The database, already migrated unless it was opened read-only. */
  readonly db: Db;
  /**
   * Runs `work` atomically, and resolves once it is on disk. Writes with the same lock name run one at a time, also
   * across processes. `work` may be rolled back and run again, so it must do nothing but query.
   */
  write<T>(lockName: LockName | undefined, work: (tx: Db) => Promise<T>, options?: WriteOptions): Promise<T>;
  /** Looks for damage that no query has come across yet, and throws if it finds any. */
  check?(): Promise<void>;
  /** If `error` shows that what is stored is damaged, this says what the operator should do. */
  remedyForDamage(error: unknown): string | undefined;
  /** Removes what the engine still keeps of deleted rows, as far as it can. Never fails. */
  purge?(): Promise<void>;
  close(): Promise<void>;
}

/** Wraps an engine. It gives every failure a code, logs the engine's failures, and finishes writes before it closes. */
export class Database {
  readonly #engine: Engine;
  readonly #logger: Logger;
  readonly #writes = new Set<Promise<unknown>>();
  /** When each failure was last logged, by its message. */
  readonly #loggedAt = new Map<string, number>();
  /** The first damage that was found. The rest of the database is still served, but no probe passes any more. */
  #damage: BelayError | undefined;
  #probing: Promise<void> | undefined;
  #hasProbeFailed = false;
  #closing: Promise<void> | undefined;

  constructor(engine: Engine, logger: Logger = silentLogger) {
    this.#engine = engine;
    this.#logger = logger.child({ database: engine.location });
  }

  async read<T>(work: (db: Db) => Promise<T>): Promise<T> {
    this.#checkOpen();
    try {
      return await work(this.#engine.db);
    } catch (error) {
      throw this.#report(error);
    }
  }

  /** Gives the rows of one query. */
  select<Row>(build: (db: Db) => Compilable<Row>): Promise<Row[]> {
    return this.read(async (db) => (await execute(db, build(db))).rows);
  }

  async write<T>(lockName: LockName | undefined, work: (tx: Db) => Promise<T>, options?: WriteOptions): Promise<T> {
    this.#checkOpen();
    const writing = this.#engine.write(lockName, work, options);
    this.#writes.add(writing);
    try {
      return await writing;
    } catch (error) {
      throw this.#report(error);
    } finally {
      this.#writes.delete(writing);
    }
  }

  /** A write that deletes what a user wants gone. The engine is then asked to drop its own copies too. */
  async erase<T>(lockName: LockName, work: (tx: Db) => Promise<T>): Promise<T> {
    const result = await this.write(lockName, work, { mayUseReserve: true });
    await this.#engine.purge?.();
    return result;
  }

  /** Throws unless `work` can be written soon, and no damage has been found. Probes that overlap share one write. */
  async probe(work: (tx: Db) => Promise<void>): Promise<void> {
    this.#probing ??= this.write(undefined, work)
      .then(() => this.read(async () => this.#engine.check?.()))
      .finally(() => (this.#probing = undefined));
    const probing = this.#probing;
    try {
      if (!(await waitAtMost(probing, PROBE_DEADLINE_MS))) {
        throw this.#report(new Error(`a write has taken more than ${PROBE_DEADLINE_MS / 1000} s`));
      }
      await probing;
      if (this.#damage) throw this.#report(this.#damage);
    } catch (error) {
      this.#hasProbeFailed = true;
      throw error;
    }
    if (!this.#hasProbeFailed) return;
    this.#hasProbeFailed = false;
    this.#loggedAt.clear();
    this.#logger.info({}, "the store takes writes again");
  }

  /** Finishes the writes that were asked for, and takes no more. */
  close(): Promise<void> {
    this.#closing ??= Promise.allSettled(this.#writes).then(() => this.#engine.close());
    return this.#closing;
  }

  #checkOpen(): void {
    if (this.#closing) throw new BelayError("store_unavailable", `The ${this.#engine.name} store is closed.`);
  }

  #report(error: unknown): BelayError {
    const failure = this.#coded(error);
    const { code, message } = failure;
    if (code === "store_unavailable" && Date.now() - (this.#loggedAt.get(message) ?? 0) > LOG_AGAIN_MS) {
      this.#loggedAt.set(message, Date.now());
      this.#logger.error({ code }, message);
    }
    return failure;
  }

  #coded(cause: unknown): BelayError {
    const { name } = this.#engine;
    const remedy = this.#engine.remedyForDamage(cause);
    if (remedy) {
      // The parser's own message would quote what a user has stored.
      const what = cause instanceof SyntaxError ? "a row is no longer valid JSON" : messageOf(cause);
      // It is not retryable: a run that waited for a damaged thread would keep all others waiting too.
      const damage = new BelayError("store_unavailable", `The ${name} store is damaged: ${what}. ${remedy}`, { cause });
      this.#damage ??= damage;
      return damage;
    }
    if (cause instanceof BelayError) return cause;
    const message = `The ${name} store failed: ${messageOf(cause)}. Check its disk or server, then try again.`;
    return new BelayError("store_unavailable", message, { cause, retryable: true });
  }
}
