import { existsSync, realpathSync } from "node:fs";
import { sql } from "kysely";
import { BelayError, messageOf } from "../../core/errors.ts";
import { type Logger, silentLogger } from "../../core/logger.ts";
import { type Engine, RESTORE_ADVICE } from "../database.ts";
import { migrate, readFormat } from "../migrations.ts";
import type { Db } from "../query.ts";
import { finishUpgrade } from "../upgrade.ts";
import { connect, Driver, isSqliteError } from "./driver.ts";
import { fileEngine, isDamage, plainEngine } from "./engine.ts";
import { createPrivate, keepPrivate, lockWriter, setAsideStaleLog } from "./files.ts";
import { Reserve } from "./reserve.ts";

export const IN_MEMORY = ":memory:";
/** How long opening waits for a reader, such as a backup that began while no service ran. */
const OPEN_WAIT_MS = 10_000;

function notBelays(file: string): BelayError {
  const message = `${file} is not a Belay database, and was left as it is. Move it away, or name another file.`;
  return new BelayError("invalid_config", message);
}

/** The database's format, or 0 if it is empty. Only reads. Errors call the database `name`. */
export async function inspect(db: Db, name: string): Promise<number> {
  const { rows } = await sql<{ name: string }>`select name from sqlite_master`.execute(db);
  if (rows.length === 0) return 0;
  if (!rows.some((row) => row.name === "belay_migrations")) throw notBelays(name);
  return readFormat(db, name);
}

/** Gives `work` a new connection, which is closed if `work` throws. */
async function connected<T>(file: string, readOnly: boolean, work: (driver: Driver) => Promise<T>): Promise<T> {
  const connection = await connect(file, readOnly);
  try {
    connection.exec(`pragma busy_timeout = ${OPEN_WAIT_MS}`);
    return await work(new Driver(connection));
  } catch (error) {
    connection.close();
    throw error;
  }
}

/** Sets a connection up for writing, and migrates its database. Says whether that was empty. */
async function setUpWriter({ connection, db }: Driver, file: string, logger: Logger): Promise<boolean> {
  const format = await inspect(db, file);
  connection.exec(`
    pragma journal_mode = wal;
    pragma synchronous = full;
    pragma fullfsync = on;
    pragma secure_delete = on;
    pragma journal_size_limit = ${16 * 2 ** 20}`);
  await db.transaction().execute((tx) => migrate(tx, format));
  await finishUpgrade({ db, write: (_lockName, work) => db.transaction().execute(work) }, logger);
  // Only now, because a migration's temporary data can be as large as a table.
  connection.exec("pragma temp_store = memory");
  // Waiting for a lock would stop the event loop. From here on a busy database is a failure that can be retried.
  connection.exec("pragma busy_timeout = 20");
  return format === 0;
}

/** An older format is read as it is, since people back up before they upgrade. */
function openReader(file: string): Promise<Engine> {
  if (!existsSync(file)) {
    throw new BelayError("not_found", `There is no database at ${file}. The service creates it when it first starts.`);
  }
  return connected(file, true, async (driver) => {
    if ((await inspect(driver.db, file)) > 0) return plainEngine(driver, file, false);
    throw new BelayError("invalid_config", `${file} is empty. Start the service on it once.`, {
      details: { reason: "needs_migration" },
    });
  });
}

async function openWriter(path: string, logger: Logger): Promise<Engine> {
  createPrivate(path);
  const file = realpathSync(path);
  if (!existsSync(`${file}.lock`)) {
    // Nothing is put beside a file that turns out to be another program's.
    await connected(file, true, ({ db, connection }) => inspect(db, path).then(() => connection.close()));
  }
  const lock = await lockWriter(file);
  let opened: Reserve | undefined;
  try {
    const stale = setAsideStaleLog(file);
    if (stale) logger.warn({ database: file }, `a write-ahead log of an earlier database was renamed to ${stale}`);
    keepPrivate(file);
    const reserve = new Reserve(file);
    opened = reserve;
    // Even opening needs a little space.
    reserve.release();
    return await connected(file, false, async (driver) => {
      const isNew = await setUpWriter(driver, path, logger);
      driver.emptyLog();
      reserve.fill();
      return fileEngine({ file, isNew, driver, lock, reserve, logger });
    });
  } catch (error) {
    opened?.close();
    lock.close();
    throw error;
  }
}

/** Opens a SQLite database. A writer creates, locks and migrates it; a reader changes nothing. */
export async function openSqlite(file: string, { readOnly = false, logger = silentLogger } = {}): Promise<Engine> {
  try {
    if (readOnly) return await openReader(file);
    if (file !== IN_MEMORY) return await openWriter(file, logger);
    return await connected(file, false, async (driver) =>
      plainEngine(driver, file, await setUpWriter(driver, file, logger)),
    );
  } catch (error) {
    if (error instanceof BelayError) throw error;
    if (isSqliteError(error, "NOTADB") && !existsSync(`${file}.lock`)) throw notBelays(file);
    const advice = isDamage(error)
      ? `It is damaged. ${RESTORE_ADVICE}`
      : "Check that it is a file that this user may write, on a disk with room.";
    throw new BelayError("store_unavailable", `Cannot open ${file}: ${messageOf(error)}. ${advice}`, { cause: error });
  }
}
