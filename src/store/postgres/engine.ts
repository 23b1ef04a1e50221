import { sql } from "kysely";
import type pg from "pg";
import { BelayError, hasCode, messageOf } from "../../core/errors.ts";
import { silentLogger } from "../../core/logger.ts";
import { keyedQueue } from "../../util/serial-queue.ts";
import type { Engine } from "../database.ts";
import { migrate, readFormat, STORE_FORMAT } from "../migrations.ts";
import type { Db } from "../query.ts";
import { finishUpgrade } from "../upgrade.ts";
import { hasState, locationOf, Pool, reasonOf, settingsFor } from "./driver.ts";
import type { Session } from "./session.ts";
import { lockOf, NAME, WriterLock } from "./writer-lock.ts";

const DUPLICATE_TABLE = "42P07";
const READ_ONLY_TRANSACTION = "25006";
const CORRUPTED = ["XX001", "XX002"];
const DAMAGE_ADVICE = 'Stop the service, restore a backup of the database, and run "belay end-runs".';

interface Deadlines {
  /** The deadline of one statement, on a server that still answers. With 0 there is none. */
  statementMs: number;
  /** A replica that freezes in the middle of a write holds that write's lock for no longer than this. */
  idleMs: number;
}

const ORDINARY: Deadlines = { statementMs: 30_000, idleMs: 3000 };
/** A migration may rewrite a whole table. */
const MIGRATION: Deadlines = { statementMs: 0, idleMs: 60_000 };

interface Server {
  schema: string;
  /** Its `synchronous_commit`. */
  sync: string;
}

async function describeServer(client: pg.Client): Promise<Server> {
  const { rows } = await client.query(`select current_schema() as schema,
    current_setting('server_encoding') as encoding, current_setting('synchronous_commit') as sync`);
  const [{ schema, encoding, sync }] = rows;
  if (!schema) throw new BelayError("invalid_config", `${NAME} has no schema of those in its search_path. Create one.`);
  if (encoding === "UTF8" || encoding === "SQL_ASCII") return { schema, sync };
  throw new BelayError("invalid_config", `${NAME} is encoded in ${encoding}. Create one with ENCODING 'UTF8'.`);
}

/** The database's format, or 0 if it has none of Belay's tables. */
async function inspect(db: Db): Promise<number> {
  const { rows } = await sql`select from pg_tables
    where schemaname = current_schema() and tablename = 'belay_migrations'`.execute(db);
  return rows.length === 0 ? 0 : readFormat(db, NAME);
}

interface Target {
  pool: Pool;
  /** The server that the session last connected to. After a failover it is another, with settings of its own. */
  server: Server;
  /** A read-only store takes no lock. */
  lock: WriterLock | undefined;
}

/** Drops every connection, so that the next ones look for the primary and take the lock there. */
function reconnect(session: Session, reason: string): BelayError {
  session.drop(reason);
  const message = `The PostgreSQL store failed: ${reason}. Belay is connecting again.`;
  return new BelayError("store_unavailable", message, { retryable: true });
}

/** Gives each write its own transaction. The server groups commits by itself, and no two writes can deadlock. */
function transactions({ pool, server, lock }: Target, { statementMs, idleMs }: Deadlines): Engine["write"] {
  const db = pool.kysely(statementMs);
  const inTurn = keyedQueue();

  function opening(lockId: bigint | undefined): string {
    return [
      `begin isolation level read committed ${lock ? "" : "read only"}`,
      `set local statement_timeout = ${statementMs}`,
      `set local idle_in_transaction_session_timeout = ${idleMs}`,
      ...(server.sync === "off" ? ["set local synchronous_commit = on"] : []),
      ...(lockId === undefined ? [] : [`select pg_advisory_xact_lock(${lockId})`]),
      `select ${lock?.isLost ?? false} as lost`,
    ].join("; ");
  }

  function transact<T>(lockId: bigint | undefined, work: (tx: Db) => Promise<T>): Promise<T> {
    return db.connection().execute(async (tx) => {
      try {
        const { rows } = await sql.raw<{ lost: boolean }>(opening(lockId)).execute(tx);
        if (rows[0]?.lost) throw reconnect(pool.session, "this service has lost its lock on the database");
        const result = await work(tx);
        await sql`commit`.execute(tx);
        return result;
      } catch (error) {
        await sql`rollback`.execute(tx).catch(() => {});
        if (lock && hasState(error, READ_ONLY_TRANSACTION))
          throw reconnect(pool.session, "the server is now read-only");
        throw error;
      }
    });
  }

  return async (lockName, work) => {
    if (!lockName) return transact(undefined, work);
    const key = lockOf(server.schema, lockName);
    // This process's own writes wait here, in order, and not each on a connection of the pool.
    return inTurn(key, () => transact(key, work));
  };
}

/** Opens a PostgreSQL database. A writer locks and migrates it; a reader changes nothing, and reads older formats too. */
export async function openPostgres(
  url: string,
  { readOnly = false, shared = false, logger = silentLogger } = {},
): Promise<Engine> {
  const settings = settingsFor(url);
  const lock = readOnly ? undefined : new WriterLock(shared);
  const server: Server = { schema: "", sync: "" };
  const pool = new Pool(settings, async (client) => {
    Object.assign(server, await describeServer(client));
    await lock?.take(client, server.schema);
  });
  const target = { pool, server, lock };
  try {
    await pool.session.open();
    const db = pool.kysely(ORDINARY.statementMs);
    const format = await inspect(db);
    if (readOnly && format === 0) {
      throw new BelayError("invalid_config", `${NAME} is empty. Start the service on it once.`, {
        details: { reason: "needs_migration" },
      });
    }
    if (!readOnly) {
      const write = transactions(target, MIGRATION);
      // Replicas that start together take turns, and each looks again when its turn has come.
      if (format < STORE_FORMAT) await write(["migrations"], async (tx) => migrate(tx, await inspect(tx)));
      await finishUpgrade({ db, write }, logger);
    }
    // There is no `purge`: deleted rows stay in the server's files until it vacuums them.
    return {
      name: "PostgreSQL",
      location: locationOf(settings),
      isNew: format === 0,
      db,
      write: transactions(target, ORDINARY),
      remedyForDamage: (error) =>
        error instanceof SyntaxError || hasState(error, ...CORRUPTED) ? DAMAGE_ADVICE : undefined,
      close: () => pool.close(),
    };
  } catch (error) {
    await pool.close();
    throw explain(error);
  }
}

function explain(error: unknown): unknown {
  if (error instanceof BelayError && !hasCode(error, "store_unavailable")) return error;
  const cause = (error instanceof BelayError && error.cause) || error;
  if (hasState(cause, DUPLICATE_TABLE)) {
    const advice = "Give Belay a database or a schema of its own.";
    return new BelayError("invalid_config", `${NAME} has tables that are not Belay's: ${messageOf(cause)}. ${advice}`);
  }
  const advice = "Check BELAY_DATABASE_URL, that the server is up, and that the user may create tables there.";
  // No cause: the error for a URL that does not parse holds the URL.
  return new BelayError("store_unavailable", `Cannot open the PostgreSQL database: ${reasonOf(cause)}. ${advice}`);
}
