import { readFileSync, statSync } from "node:fs";
import { BelayError } from "../../core/errors.ts";
import type { WriteOptions } from "../database.ts";
import { type Db, execute } from "../query.ts";
import { type Driver, isSqliteError } from "./driver.ts";
import { diskOf, type Reserve } from "./reserve.ts";

/** The disk is asked about this much growth at a time, and not at each commit. */
const GROWTH_STEP_BYTES = 32 * 1024;
/** How far below the limit on a file's size ordinary writes stop. */
const FILE_MARGIN_BYTES = 128 * 1024;
/** SQLite keeps up to this much of a transaction in memory, and writes it to the log only as it commits. */
const CACHE_BYTES = 2 * 2 ** 20;

class NoRoom extends BelayError {
  constructor(cause: string, remedy: string) {
    const message = `The SQLite store has no room for this write: ${cause}. ${remedy}, or delete threads.`;
    super("store_unavailable", message, { retryable: true });
  }
}

/** SQLite reports a quota or a limit on a file's size as an I/O error. */
const isOutOfSpace = (error: unknown): boolean => error instanceof NoRoom || isSqliteError(error, "FULL", "IOERR");

/** What `ulimit -f` sets, in bytes. Node has no call for it, and only Linux shows it in a file. */
function fileSizeLimit(): number {
  try {
    return Number(/^Max file size +(\d+)/m.exec(readFileSync("/proc/self/limits", "utf8"))?.[1] ?? Infinity);
  } catch {
    return Infinity;
  }
}

/**
 * Commits so that a full disk can always be freed again.
 *
 * A commit goes to the write-ahead log, and a checkpoint later copies it into the database. If the database has no room
 * for that, the log can never be emptied, and then not even a delete can be written. So a write that would grow the
 * database that far is refused. A write that fits in the database's free pages needs space only in the log, and borrows
 * that from the reserve.
 */
export class DiskSpace {
  readonly #pageBytes: number;
  /** The database may grow to this size before the disk is asked again. */
  #allowedBytes = 0;
  #committedBytes: number;

  constructor(
    private readonly file: string,
    private readonly driver: Driver,
    private readonly reserve: Reserve,
  ) {
    this.#pageBytes = driver.pragma("page_size");
    this.#committedBytes = this.#databaseBytes();
    // The log is copied before it holds more than the reserve can make room for.
    driver.connection.exec(`pragma wal_autocheckpoint = ${Math.floor((0.9 * reserve.bytes) / this.#pageBytes)}`);
  }

  /** The caller must hold the connection. */
  async transact<T>(work: (tx: Db) => Promise<T>, { mustSync, mayUseReserve }: Required<WriteOptions>): Promise<T> {
    const commit = (): Promise<T> => this.#commit(mustSync, mayUseReserve, work);
    try {
      return await commit();
    } catch (error) {
      const isFinal = error instanceof NoRoom && statSync(`${this.file}-wal`).size === 0;
      if (isFinal || !isOutOfSpace(error)) throw error;
    }
    this.#allowedBytes = 0;
    this.reserve.release();
    try {
      this.driver.emptyLog();
      return await commit().catch((error: unknown) => {
        if (!mayUseReserve || !isOutOfSpace(error)) throw error;
        return this.#withLateOverwrite(commit);
      });
    } finally {
      // This also gives back the space that a failed write took in the log.
      this.driver.emptyLog();
      this.reserve.fill();
    }
  }

  #databaseBytes(): number {
    return this.driver.pragma("page_count") * this.#pageBytes;
  }

  async #commit<T>(mustSync: boolean, mayUseReserve: boolean, work: (tx: Db) => Promise<T>): Promise<T> {
    const [result, bytes] = await this.driver.transact(mustSync, async (tx) => {
      const done = [await work(tx), this.#databaseBytes()] as const;
      this.#checkGrowth(done[1], mayUseReserve);
      return done;
    });
    this.#committedBytes = bytes;
    return result;
  }

  /** Throws unless the database's file can grow to `bytes`. */
  #checkGrowth(bytes: number, mayUseReserve: boolean): void {
    if (bytes <= Math.max(this.#committedBytes, this.#allowedBytes)) return;
    const wanted = mayUseReserve ? bytes : bytes + GROWTH_STEP_BYTES;
    if (wanted + (mayUseReserve ? 0 : FILE_MARGIN_BYTES) > fileSizeLimit()) {
      throw new NoRoom("its file would pass the process's limit on a file's size", "Raise the limit (ulimit -f)");
    }
    const spare = diskOf(this.file).freeBytes + this.reserve.heldBytes - (mayUseReserve ? 0 : this.reserve.bytes);
    const forLog = Math.min(bytes - this.#committedBytes, CACHE_BYTES);
    if (wanted - statSync(this.file).size + forLog > spare) throw new NoRoom("its disk is full", "Free some space");
    this.#allowedBytes = wanted;
  }

  /**
   * A delete overwrites what it frees, and so needs as much space in the log as it deletes. Where there is not that
   * much, the pages are freed as they are, and then overwritten a few at a time.
   */
  async #withLateOverwrite<T>(commit: () => Promise<T>): Promise<T> {
    const { driver } = this;
    const freeBefore = driver.pragma("freelist_count");
    driver.emptyLog();
    driver.connection.exec("pragma secure_delete = fast");
    try {
      const result = await commit();
      // The delete has happened, even if there is no room to finish this.
      await this.#overwriteFreePages(freeBefore).catch(() => {});
      return result;
    } finally {
      driver.connection.exec("pragma secure_delete = on");
    }
  }

  /** Fills the free pages with rows of spaces, all but the `oldest`, and frees them again. */
  async #overwriteFreePages(oldest: number): Promise<void> {
    const { driver } = this;
    // SQLite reuses the latest free pages first, but in no order among those that one page of its free list names.
    const kept = Math.max(0, oldest - this.#pageBytes / 4);
    const step = Math.ceil(this.reserve.bytes / 16 / this.#pageBytes);
    const pagesLeft = (): number => driver.pragma("freelist_count") - kept;
    try {
      for (let left = pagesLeft(); left > 0; left = pagesLeft()) {
        const padding = " ".repeat((Math.min(left, step) - 0.5) * this.#pageBytes);
        driver.emptyLog();
        await this.#commit(false, true, (tx) => execute(tx, tx.insertInto("probes").values({ padding })));
      }
    } finally {
      driver.emptyLog();
      await this.#commit(false, true, (tx) => execute(tx, tx.deleteFrom("probes")));
    }
  }
}
