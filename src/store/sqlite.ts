import { chmodSync, closeSync, existsSync, mkdirSync, openSync, realpathSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { sql } from "kysely";
import { BelayError, messageOf } from "../core/errors.ts";
import type { Engine } from "./database.ts";
import { groupCommits } from "./group-commit.ts";
import { migrate, readFormat, STORE_FORMAT } from "./migrations.ts";
import type { Db } from "./query.ts";
import { type Connection, connect, type Driver, driverOf, isSqliteError } from "./sqlite-driver.ts";

const IN_MEMORY = ":memory:";
const SQLITE_BUSY = 5;
const SQLITE_NOTADB = 26;
const PURGE_RETRY_MS = 1000;

/**
 * Creates `file`, empty and private, if it is missing. It never opens a file that is there: on POSIX,
 * closing any descriptor of a file drops all of the process's locks on it, SQLite's included.
 */
export function createPrivate(file: string): void {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  if (!existsSync(file)) closeSync(openSync(file, "a", 0o600));
}

/** Takes away the access of other users from a database that was copied or restored with it. */
function keepPrivate(file: string): void {
  for (const path of [file, `${file}-wal`, `${file}-shm`]) {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (stats && stats.mode & 0o077 && stats.uid === process.getuid?.()) chmodSync(path, 0o600);
  }
}

/**
 * Holds a transaction open on an empty database beside the real one. That is a lock of the operating system, so it ends
 * with the process however that ends, and it keeps no reader from the real file.
 */
async function lockWriter(file: string): Promise<Connection> {
  createPrivate(`${file}.lock`);
  const lock = await connect(`${file}.lock`);
  try {
    // Without a short wait, two services that start together can each make the other fail.
    lock.exec("pragma busy_timeout = 200; pragma journal_mode = memory; begin exclusive");
    return lock;
  } catch (error) {
    lock.close();
    if (!isSqliteError(error, SQLITE_BUSY)) throw error;
    const message = `${file} is in use by another Belay service. Stop that one, or give this one a database of its own.`;
    throw new BelayError("store_locked", message);
  }
}

function notBelays(file: string): BelayError {
  const message = `${file} is not a Belay database, and was left as it is. Move it away, or name another file.`;
  return new BelayError("invalid_config", message);
}

/** The database's format, or 0 if it is empty. Only reads. */
async function inspect(db: Db, file: string): Promise<number> {
  const { rows } = await sql<{ name: string }>`select name from sqlite_master`.execute(db);
  if (rows.length === 0) return 0;
  if (!rows.some((row) => row.name === "belay_migrations")) throw notBelays(file);
  return readFormat(db, file);
}

function sqliteEngine({ db, transact }: Driver, lock?: Connection): Engine {
  let later: NodeJS.Timeout | undefined;
  let closed = false;
  return {
    name: "SQLite",
    db,
    write: groupCommits(transact),
    // Deleted rows are overwritten in the file, but older copies of their pages stay in the write-ahead log.
    // (A row that SQLite once moved between pages can leave a fragment in unused space. A backup has none.)
    async purge() {
      const emptied = await sql<{ busy: number }>`pragma wal_checkpoint(truncate)`.execute(db).then(
        ({ rows }) => rows[0]?.busy === 0,
        () => false,
      );
      clearTimeout(later);
      // A reader such as a backup still needs the log, or the disk is full.
      if (!emptied && !closed) later = setTimeout(() => this.purge(), PURGE_RETRY_MS).unref();
    },
    async close() {
      closed = true;
      clearTimeout(later);
      await db.destroy().finally(() => lock?.close());
    },
  };
}

/** Opens a SQLite database. A writer creates, locks and migrates it; a reader changes nothing. */
export async function openSqlite(file: string, readOnly = false): Promise<Engine> {
  let connection: Connection | undefined;
  let lock: Connection | undefined;
  try {
    if (readOnly && !existsSync(file)) {
      throw new BelayError(
        "not_found",
        `There is no database at ${file}. The service creates it when it first starts.`,
      );
    }
    if (file !== IN_MEMORY && !readOnly) createPrivate(file);
    connection = await connect(file, readOnly);
    connection.exec("pragma busy_timeout = 2000");
    const driver = driverOf(connection);
    const format = await inspect(driver.db, file);
    if (readOnly) {
      if (format === STORE_FORMAT) return sqliteEngine(driver);
      throw new BelayError("invalid_config", `${file} is empty or in an older format. Start the service on it once.`);
    }
    if (file !== IN_MEMORY) {
      const target = realpathSync(file);
      lock = await lockWriter(target);
      keepPrivate(target);
    }
    connection.exec(`
      pragma journal_mode = wal;
      pragma synchronous = full;
      pragma fullfsync = on;
      pragma secure_delete = on;
      pragma temp_store = memory;
      pragma journal_size_limit = ${16 * 2 ** 20}`);
    // Read again: until the lock was ours, another service could have migrated it.
    await driver.db.transaction().execute(async (tx) => migrate(tx, await inspect(tx, file)));
    // Waiting for a lock would stop the event loop. From here on a busy database is a failure that can be retried.
    connection.exec("pragma busy_timeout = 20");
    const engine = sqliteEngine(driver, lock);
    await engine.purge();
    return engine;
  } catch (error) {
    connection?.close();
    lock?.close();
    if (error instanceof BelayError) throw error;
    if (isSqliteError(error, SQLITE_NOTADB)) throw notBelays(file);
    const advice =
      "Check that it is a file that this user may write, on a disk with room; if damaged, restore a backup.";
    throw new BelayError("store_unavailable", `Cannot open ${file}: ${messageOf(error)}. ${advice}`, { cause: error });
  }
}
