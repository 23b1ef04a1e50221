import { Socket } from "node:net";
import { Kysely, PostgresDialect, type PostgresPoolClient } from "kysely";
import pg from "pg";
import { BelayError, hasCode, messageOf } from "../../core/errors.ts";
import { waitAtMost } from "../../util/abort.ts";
import type { Db } from "../query.ts";
import { Session, type SessionHooks } from "./session.ts";

const POOL_SIZE = 10;
/** This includes the wait for a connection of the pool to come free. */
const CONNECT_MS = 10_000;
const CLOSE_WAIT_MS = 500;
/** SQLSTATE classes that blame a value and not the server, so that trying again cannot help. */
const BAD_VALUE = /^(22|54)/;
/** What `pg` says when one of its time-outs has passed. */
const TIMED_OUT = /^(Query read timeout|timeout expired)$/;

/** Throws unless `url` names a PostgreSQL database. The message never quotes it, since it may hold a password. */
export function settingsFor(url: string): pg.ClientConfig {
  if (!/^postgres(ql)?:\/\//i.test(url)) {
    throw new BelayError("invalid_config", "database: must be a SQLite file, or a URL that begins with postgres://");
  }
  return { connectionString: url, fallback_application_name: "belay", keepAlive: true };
}

/** The database's URL, with no password and no parameters. */
export function locationOf(settings: pg.ClientConfig): string {
  const { user, host, port, database } = new pg.Client(settings);
  return `postgres://${user}@${host}:${port}/${database}`;
}

export function hasState(error: unknown, ...sqlStates: string[]): boolean {
  const cause = error instanceof BelayError ? error.cause : error;
  return cause instanceof pg.DatabaseError && sqlStates.includes(cause.code ?? "");
}

export function reasonOf(cause: unknown): string {
  return messageOf(cause).replace(TIMED_OUT, "the server did not answer in time");
}

function asFailure(cause: unknown): never {
  if (hasCode(cause, "store_locked")) throw new BelayError("store_unavailable", cause.message, { retryable: true });
  if (cause instanceof pg.DatabaseError && BAD_VALUE.test(cause.code ?? "")) {
    throw new BelayError("invalid_request", `PostgreSQL cannot take this value: ${cause.message}`, { cause });
  }
  const message = `The PostgreSQL store failed: ${reasonOf(cause)}. Check its server, then try again.`;
  throw new BelayError("store_unavailable", message, { cause, retryable: true });
}

/**
 * A pool that prepares each statement once, and replaces the connections that break. It works only while its session
 * does. That tells a silent server from a slow statement: when the session is lost, every query in flight fails at once.
 */
export class Pool {
  readonly session: Session;
  readonly #pool: pg.Pool;
  readonly #sockets = new Set<Socket>();
  readonly #names = new Map<string, string>();

  constructor(settings: pg.ClientConfig, setUp: SessionHooks["setUp"]) {
    this.session = new Session(settings, { setUp, onLost: (cause) => this.#destroySockets(cause) });
    const stream = (): Socket => this.#newSocket();
    this.#pool = new pg.Pool({ ...settings, stream, max: POOL_SIZE, connectionTimeoutMillis: CONNECT_MS });
    // A broken connection fails the query that uses it. Without a listener it would end the process as well.
    const ignore = (): void => {};
    this.#pool.on("error", ignore).on("connect", (client) => client.on("error", ignore));
  }

  /** Kysely over the pool. The deadline of a statement is counted here, so it holds whatever became of the server. */
  kysely(statementMs?: number): Db {
    const pool = { connect: () => this.#connect(statementMs), end: () => this.close() };
    return new Kysely({ dialect: new PostgresDialect({ pool }) });
  }

  async close(): Promise<void> {
    await waitAtMost(this.#pool.end(), CLOSE_WAIT_MS);
    await this.session.close();
    this.#destroySockets("the store was closed");
  }

  #newSocket(): Socket {
    const socket = new Socket();
    this.#sockets.add(socket);
    return socket.on("close", () => this.#sockets.delete(socket));
  }

  #destroySockets(cause: unknown): void {
    for (const socket of this.#sockets) socket.destroy(new Error(reasonOf(cause)));
  }

  #nameOf(text: string): string {
    const name = this.#names.get(text) ?? `belay_${this.#names.size}`;
    this.#names.set(text, name);
    return name;
  }

  async #connect(statementMs: number | undefined): Promise<PostgresPoolClient> {
    await this.session.connected().catch(asFailure);
    const client = await this.#pool.connect().catch(asFailure);
    let broken: unknown;
    const query = async (text: string, values: unknown[]): Promise<pg.QueryResult | undefined> => {
      if (broken) asFailure(broken);
      const name = values.length > 0 ? this.#nameOf(text) : undefined;
      const statement = { text, values, name, query_timeout: statementMs };
      const results = await client.query(statement).catch((error) => {
        // After anything but a refusal by the server, nobody knows what state the connection is in.
        if (!(error instanceof pg.DatabaseError && error.severity === "ERROR")) broken = error;
        asFailure(error);
      });
      // Text that holds several statements has a result for each.
      return [results].flat().at(-1);
    };
    // Kysely's type also has an overload for cursors, which it calls only if it is given a cursor class.
    return { query, release: () => client.release(broken !== undefined) } as unknown as PostgresPoolClient;
  }
}
