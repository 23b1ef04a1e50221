import {
  chmodSync,
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readSync,
  realpathSync,
  renameSync,
  type Stats,
  statSync,
} from "node:fs";
import { dirname } from "node:path";
import { BelayError } from "../../core/errors.ts";
import { RESTORE_ADVICE } from "../database.ts";
import { type Connection, connect, isSqliteError } from "./driver.ts";

/** The byte of a database's header that is 1 with a rollback journal, and 2 with a write-ahead log. */
const JOURNAL_MODE_OFFSET = 18;

const EMPTIED = `its file has been emptied or cut short. ${RESTORE_ADVICE}`;
const REMOVED = `its file or folder has been removed or replaced. ${RESTORE_ADVICE} If it was only moved, move it back.`;
const LOG_REMOVED =
  "its write-ahead log has been removed. Stop the service with SIGTERM, which saves it, and start it.";

const statOf = (path: string): Stats | undefined => statSync(path, { throwIfNoEntry: false });

export const hasContent = (path: string): boolean => Boolean(statOf(path)?.size);

/** The file that a link points to. SQLite keeps its other files beside that one. */
export const followLinks = (file: string): string => (existsSync(file) ? realpathSync(file) : file);

/** The current time, as part of a file's name. */
export const timeStamp = (): string => new Date().toISOString().replace(/[-:.]/g, "");

/**
 * Creates `file`, empty and private, if it is missing. It never opens a file that is there: on POSIX,
 * closing any descriptor of a file drops all of the process's locks on it, SQLite's included.
 */
export function createPrivate(file: string): void {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  if (!existsSync(file)) closeSync(openSync(file, "a", 0o600));
}

/** Takes away the access of other users from a database that was copied or restored with it. */
export function keepPrivate(file: string): void {
  for (const path of [file, `${file}-wal`, `${file}-shm`]) {
    const stats = statOf(path);
    if (stats && stats.mode & 0o077 && stats.uid === process.getuid?.()) chmodSync(path, 0o600);
  }
}

/**
 * Holds a transaction open on an empty database beside the real one. That is a lock of the operating system, so it ends
 * with the process however that ends, and it keeps no reader from the real file.
 */
export async function lockWriter(file: string): Promise<Connection> {
  createPrivate(`${file}.lock`);
  const lock = await connect(`${file}.lock`);
  try {
    // Without a short wait, two services that start together can each make the other fail.
    lock.exec("pragma busy_timeout = 200; pragma journal_mode = memory; begin exclusive");
    return lock;
  } catch (error) {
    lock.close();
    if (!isSqliteError(error, "BUSY")) throw error;
    const message = `${file} is in use by another Belay service. Stop that one, or give this one a database of its own.`;
    throw new BelayError("store_locked", message);
  }
}

/** Throws if the database is missing or empty, although the files beside it show that there has been one. */
export function refuseIfLost(path: string): void {
  const file = followLinks(path);
  const remains = [`${file}-wal`, `${file}.reserve`].filter(hasContent);
  if (remains.length === 0 || hasContent(file)) return;
  throw new BelayError(
    "store_unavailable",
    `${file} held a database, and has been ${existsSync(file) ? "emptied" : "removed"}. Put it back, or restore a ` +
      `backup with "belay restore <file>". To begin again with an empty database, remove ${remains.join(" and ")}.`,
  );
}

/**
 * SQLite applies any write-ahead log that it finds beside a database, which corrupts a backup that was copied there
 * after a crash. A backup's header says that it has no such log, so this one is renamed. Gives its new name.
 */
export function setAsideStaleLog(file: string): string | undefined {
  if (!hasContent(`${file}-wal`)) return undefined;
  const mode = Buffer.alloc(1);
  const descriptor = openSync(file, "r");
  readSync(descriptor, mode, { position: JOURNAL_MODE_OFFSET });
  closeSync(descriptor);
  if (mode[0] !== 1) return undefined;
  const stale = `${file}-wal.stale-${timeStamp()}`;
  renameSync(`${file}-wal`, stale);
  return stale;
}

/** Notices what other programs do to an open database. SQLite would go on writing to a file that has been removed. */
export class FileWatch {
  /** Whether another program may have written to the file. The check of the file's pages clears this. */
  isUnchecked = true;
  /** Once true, this stays true, because SQLite's later writes do not bring back what was lost. */
  isEmptied = false;
  #database: Stats;
  #log: Stats;

  constructor(
    private readonly file: string,
    private readonly connection: Connection,
  ) {
    this.#database = statSync(file);
    this.#log = statSync(`${file}-wal`);
  }

  /** Runs `work`, which may write to the files. It throws unless they are in place both before and after. */
  async around<T>(work: () => Promise<T>): Promise<T> {
    throwIf(this.findFault());
    try {
      return await work();
    } finally {
      throwIf(this.#statAgain());
    }
  }

  /** Says why the database is no longer what a restart would find, and what to do, if that is so. */
  findFault(): string | undefined {
    const [database, log] = [this.#database, this.#log];
    const fault = this.#statAgain();
    this.isUnchecked ||= this.#database.mtimeMs !== database.mtimeMs;
    this.isEmptied ||= this.#log.size < log.size && !this.#canReadLog();
    return this.isEmptied ? EMPTIED : fault;
  }

  #statAgain(): string | undefined {
    const [database, log] = [statOf(this.file), statOf(`${this.file}-wal`)];
    if (database?.ino !== this.#database.ino) return REMOVED;
    this.isEmptied ||= database.size < this.#database.size;
    if (this.isEmptied) return EMPTIED;
    if (log?.ino !== this.#log.ino) return LOG_REMOVED;
    [this.#database, this.#log] = [database, log];
    return undefined;
  }

  /** A tool that goes through SQLite may shorten the log too, and then nothing is missing from it. */
  #canReadLog(): boolean {
    try {
      this.connection.exec("pragma wal_checkpoint");
      return true;
    } catch {
      return false;
    }
  }
}

function throwIf(fault: string | undefined): void {
  if (fault) throw new BelayError("store_unavailable", `The SQLite store failed: ${fault}`, { retryable: true });
}
