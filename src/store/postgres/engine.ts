import { createHash } from "node:crypto";
import { sql } from "kysely";
import type pg from "pg";
import { BelayError, hasCode, messageOf } from "../../core/errors.ts";
import type { Engine, Scope } from "../database.ts";
import { migrate, readFormat, STORE_FORMAT } from "../migrations.ts";
import type { Db } from "../query.ts";
import { hasState, kyselyOn, settingsFor } from "./driver.ts";
import { Session } from "./session.ts";

const NAME = "The PostgreSQL database";
const LOCK_NOT_AVAILABLE = "55P03";
const DUPLICATE_TABLE = "42P07";
/** A replica that freezes in the middle of a write keeps others from that thread for no longer than this. */
const IDLE_IN_TRANSACTION_MS = 3000;
/** Long enough for the server to notice that the last holder was killed. */
const SEAT_WAIT_MS = 2000;

interface Server {
  schema: string | null;
  encoding: string;
  /** Its `synchronous_commit`. */
  sync: string;
}

/** The number of an advisory lock. Those are per database, so the schema is part of it. */
function lockOf({ schema }: Server, scope: Scope): bigint {
  return createHash("sha256")
    .update(JSON.stringify(["belay", schema, scope]))
    .digest()
    .readBigInt64BE();
}

async function describeServer(db: Db): Promise<Server> {
  const { rows } = await sql<Server>`select current_schema() as schema, current_setting('server_encoding') as encoding,
    current_setting('synchronous_commit') as sync`.execute(db);
  const [server] = rows;
  if (!server?.schema) {
    throw new BelayError("invalid_config", `${NAME} has no schema of those in its search_path. Create one.`);
  }
  if (server.encoding === "UTF8" || server.encoding === "SQL_ASCII") return server;
  throw new BelayError("invalid_config", `${NAME} is encoded in ${server.encoding}. Create one with ENCODING 'UTF8'.`);
}

/** The database's format, or 0 if it has none of Belay's tables. */
async function inspect(db: Db): Promise<number> {
  const { rows } = await sql`select from pg_tables
    where schemaname = current_schema() and tablename = 'belay_migrations'`.execute(db);
  return rows.length === 0 ? 0 : readFormat(db, NAME);
}

/** The right to write: one service's alone, or one that the replicas of a cluster share. */
class Seat {
  readonly session: Session;
  /** Set while another service has it, having taken it when the connection was lost. */
  refusal: string | undefined;

  constructor(settings: pg.ClientConfig, lock: bigint, shared: boolean) {
    const refusal = shared
      ? `${NAME} is in use by a Belay service that runs without Temporal. Stop that one first.`
      : `${NAME} is in use by another Belay service. Replicas need Temporal: set BELAY_TEMPORAL_ADDRESS on all of ` +
        "them. Or stop the other one, or give this one a database of its own.";
    this.session = new Session(settings, async (client) => {
      try {
        await client.query(`set lock_timeout = ${SEAT_WAIT_MS}`);
        await client.query(`select pg_advisory_lock${shared ? "_shared" : ""}(${lock})`);
        this.refusal = undefined;
      } catch (error) {
        if (!hasState(error, LOCK_NOT_AVAILABLE)) throw error;
        this.refusal = refusal;
        throw new BelayError("store_locked", refusal);
      }
    });
  }
}

/** Gives each write a transaction of its own: the server groups commits by itself, and no two writes can deadlock. */
function transactions(db: Db, server: Server, seat: Seat | undefined): Engine["write"] {
  const begin = [
    `begin isolation level read committed ${seat ? "" : "read only"}`,
    `set local idle_in_transaction_session_timeout = ${IDLE_IN_TRANSACTION_MS}`,
    ...(server.sync === "off" ? ["set local synchronous_commit = on"] : []),
  ].join("; ");
  const latest = new Map<bigint, Promise<unknown>>();

  function transact<T>(opening: string, work: (tx: Db) => Promise<T>): Promise<T> {
    if (seat?.refusal) throw new BelayError("store_unavailable", seat.refusal, { retryable: true });
    return db.connection().execute(async (tx) => {
      try {
        await sql.raw(opening).execute(tx);
        const result = await work(tx);
        await sql`commit`.execute(tx);
        return result;
      } catch (error) {
        await sql`rollback`.execute(tx).catch(() => {});
        throw error;
      }
    });
  }

  return async (scope, work) => {
    if (!scope) return transact(begin, work);
    const lock = lockOf(server, scope);
    const start = (): ReturnType<typeof work> => transact(`${begin}; select pg_advisory_xact_lock(${lock})`, work);
    // This process's own writes wait here, in order, and not each on a connection of the pool.
    const writing = Promise.resolve(latest.get(lock)).then(start, start);
    latest.set(lock, writing);
    return writing.finally(() => latest.get(lock) === writing && latest.delete(lock));
  };
}

/** Opens a PostgreSQL database. A writer takes its seat and migrates it; a reader changes nothing. */
export async function openPostgres(url: string, { readOnly = false, shared = false } = {}): Promise<Engine> {
  const settings = settingsFor(url);
  const db = kyselyOn(settings);
  let seat: Seat | undefined;
  const close = async (): Promise<void> => {
    await db.destroy().finally(() => seat?.session.close());
  };
  try {
    const server = await describeServer(db);
    if (!readOnly) {
      seat = new Seat(settings, lockOf(server, ["seat"]), shared);
      await seat.session.open();
    }
    const write = transactions(db, server, seat);
    if ((await inspect(db)) < STORE_FORMAT) {
      if (readOnly) {
        throw new BelayError("invalid_config", `${NAME} is empty or in an older format. Start the service on it once.`);
      }
      // Replicas that start together take turns, and each looks again when its turn has come.
      await write(["migrations"], async (tx) => migrate(tx, await inspect(tx)));
    }
    // Deleted rows stay in the server's files until it vacuums them, which is the operator's to arrange.
    return { name: "PostgreSQL", db, write, purge: async () => {}, close };
  } catch (error) {
    await close();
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
  return new BelayError("store_unavailable", `Cannot open the PostgreSQL database: ${messageOf(cause)}. ${advice}`);
}
