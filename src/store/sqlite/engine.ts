import type { Logger } from "../../core/logger.ts";
import { type Engine, RESTORE_ADVICE } from "../database.ts";
import { DiskSpace } from "./disk-space.ts";
import { type Connection, type Driver, isSqliteError } from "./driver.ts";
import { FileWatch } from "./files.ts";
import { groupCommits } from "./group-commit.ts";
import type { Reserve } from "./reserve.ts";

const PURGE_RETRY_MS = 1000;
const CLOSE_WAIT_MS = 1000;
/** Checking every page stops the event loop. In a larger database, damage is found by the query that meets it. */
const MAX_CHECKED_BYTES = 128 * 2 ** 20;

class FailedCheck extends Error {}

/** Reads every page, and throws if one is damaged. `integrity_check` also compares each index with its table. */
export function checkPages(driver: Driver, check: "quick_check" | "integrity_check"): void {
  const verdict = driver.pragma<string>(`${check}(1)`);
  if (verdict !== "ok") throw new FailedCheck(verdict.split("\n").at(-1));
}

export function isDamage(error: unknown): boolean {
  if (error instanceof FailedCheck || error instanceof SyntaxError) return true;
  return isSqliteError(error, "CORRUPT", "NOTADB");
}

/** The engine of a database that is in memory or only read, and so has no files to look after. */
export function plainEngine(driver: Driver, location: string, isNew: boolean): Engine {
  return {
    name: "SQLite",
    location,
    isNew,
    db: driver.db,
    write: groupCommits((work, { mustSync }) => driver.hold(() => driver.transact(mustSync, work))),
    remedyForDamage: (error) => (isDamage(error) ? RESTORE_ADVICE : undefined),
    close: () => driver.hold(async () => driver.connection.close()),
  };
}

interface OpenFile {
  file: string;
  isNew: boolean;
  driver: Driver;
  lock: Connection;
  reserve: Reserve;
  logger: Logger;
}

/** The engine of the one process that writes to a file. Closing it also closes the driver, the lock and the reserve. */
export function fileEngine({ file, isNew, driver, lock, reserve, logger }: OpenFile): Engine {
  const { connection } = driver;
  const watch = new FileWatch(file, connection);
  const space = new DiskSpace(file, driver, reserve);
  const onFiles = <T>(work: () => Promise<T>): Promise<T> => driver.hold(() => watch.around(work));
  let later: NodeJS.Timeout | undefined;
  let isClosed = false;

  // Deleted rows are overwritten in the file, but older copies of their pages stay in the write-ahead log.
  // (A row that SQLite once moved between pages can leave a fragment in unused space. A backup has none.)
  async function purge(): Promise<void> {
    const isEmptied = await onFiles(async () => driver.emptyLog()).catch(() => false);
    clearTimeout(later);
    if (!isEmptied && !isClosed) later = setTimeout(purge, PURGE_RETRY_MS).unref();
  }

  async function check(): Promise<void> {
    if (!watch.isUnchecked) return;
    watch.isUnchecked = false;
    // Pages that are cached would hide what is on the disk.
    connection.exec("pragma shrink_memory");
    const bytes = driver.pragma("page_count") * driver.pragma("page_size");
    if (bytes <= MAX_CHECKED_BYTES) checkPages(driver, "quick_check");
  }

  /** Leaves the whole database in its one file. */
  function removeLog(): void {
    const fault = watch.findFault();
    if (watch.isEmptied) return;
    connection.exec(`pragma busy_timeout = ${CLOSE_WAIT_MS}`);
    if (!driver.emptyLog()) {
      logger.warn({ database: file }, `${file}-wal could not be emptied, and is part of the database: keep both files`);
    }
    // The file that now has the log's name may be another database's.
    if (fault) return;
    try {
      // Closing would do this, but on Node 20 a connection stays open until its statements are garbage collected.
      connection.exec("pragma busy_timeout = 0; pragma journal_mode = delete");
    } catch {
      // A reader has the database open. An empty log does no harm.
    }
  }

  return {
    ...plainEngine(driver, file, isNew),
    write: groupCommits((work, options) => onFiles(() => space.transact(work, options))),
    check: () => driver.hold(check),
    purge,
    close: () =>
      driver.hold(async () => {
        isClosed = true;
        clearTimeout(later);
        try {
          reserve.release();
          removeLog();
          connection.close();
          // The next start may find the disk full.
          reserve.fill();
        } finally {
          reserve.close();
          lock.close();
        }
      }),
  };
}
