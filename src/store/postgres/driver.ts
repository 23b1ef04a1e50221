import { Kysely, PostgresDialect, type PostgresPoolClient } from "kysely";
import pg from "pg";
import { BelayError, messageOf } from "../../core/errors.ts";
import type { Db } from "../query.ts";

const POOL_SIZE = 10;
/** SQLSTATE classes that blame a value and not the server, so that trying again cannot help. */
const BAD_VALUE = /^(22|54)/;

/** Throws unless `url` names a PostgreSQL database. The message never quotes it, since it may hold a password. */
export function settingsFor(url: string): pg.ClientConfig {
  if (!/^postgres(ql)?:\/\//i.test(url)) {
    throw new BelayError("invalid_config", "database: must be a SQLite file, or a URL that begins with postgres://");
  }
  return {
    connectionString: url,
    fallback_application_name: "belay",
    keepAlive: true,
    connectionTimeoutMillis: 10_000,
    // Counted here and not by the server, so that it also ends the wait for a server that has vanished.
    query_timeout: 60_000,
  };
}

export function hasState(error: unknown, sqlState: string): boolean {
  const cause = error instanceof BelayError ? error.cause : error;
  return cause instanceof pg.DatabaseError && cause.code === sqlState;
}

function asFailure(cause: unknown): never {
  if (cause instanceof pg.DatabaseError && BAD_VALUE.test(cause.code ?? "")) {
    throw new BelayError("invalid_request", `PostgreSQL cannot take this value: ${cause.message}`, { cause });
  }
  const message = `The PostgreSQL store failed: ${messageOf(cause)}. Check its server, then try again.`;
  throw new BelayError("store_unavailable", message, { cause, retryable: true });
}

/** Kysely over a pool that prepares each statement once, and replaces the connections that break. */
export function kyselyOn(settings: pg.ClientConfig): Db {
  const pool = new pg.Pool({ ...settings, max: POOL_SIZE });
  // A broken connection fails the query that uses it. Without a listener it would end the process as well.
  const ignore = (): void => {};
  pool.on("error", ignore).on("connect", (client) => client.on("error", ignore));
  const names = new Map<string, string>();

  function nameOf(text: string): string {
    const name = names.get(text) ?? `belay_${names.size}`;
    names.set(text, name);
    return name;
  }

  async function connect(): Promise<PostgresPoolClient> {
    const client = await pool.connect().catch(asFailure);
    let broken: unknown;
    async function query(text: string, values: unknown[]): Promise<pg.QueryResult> {
      if (broken) asFailure(broken);
      return client.query({ text, values, name: values.length > 0 ? nameOf(text) : undefined }).catch((error) => {
        // After anything but a refusal by the server, nobody knows what state the connection is in.
        if (!(error instanceof pg.DatabaseError && error.severity === "ERROR")) broken = error;
        asFailure(error);
      });
    }
    // Kysely's type also has an overload for cursors, which it calls only if it is given a cursor class.
    return { query, release: () => client.release(broken !== undefined) } as unknown as PostgresPoolClient;
  }

  return new Kysely({ dialect: new PostgresDialect({ pool: { connect, end: () => pool.end() } }) });
}
