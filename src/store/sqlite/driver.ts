import type { DatabaseSyncInstance, SqliteModule } from "@photostructure/sqlite";
import {
  type CompiledQuery,
  Kysely,
  type QueryCompiler,
  type QueryResult,
  SqliteDialect,
  SqliteQueryCompiler,
  type SqliteStatement,
} from "kysely";
import type { Db } from "../query.ts";
import type { Tables } from "../tables.ts";

export type Connection = DatabaseSyncInstance;

/** Node's own SQLite, or the package with the same API where Node has none with full-text search. */
async function loadSqlite(): Promise<Pick<SqliteModule, "DatabaseSync">> {
  const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
  const hasFts5 = major >= 24 || (major === 22 && minor >= 16);
  // Node 22 warns, as it loads the module, that it is experimental. Nothing else runs while this is swapped.
  const { emitWarning } = process;
  process.emitWarning = (): void => {};
  try {
    // Node's types for this module differ from one version to the next, so the package's are used for both.
    const builtin: object | undefined = process.getBuiltinModule("node:sqlite");
    if (builtin && hasFts5) return builtin as SqliteModule;
  } finally {
    process.emitWarning = emitWarning;
  }
  return import("@photostructure/sqlite");
}

export async function connect(file: string, readOnly = false): Promise<Connection> {
  const { DatabaseSync } = await loadSqlite();
  return new DatabaseSync(file, { readOnly });
}

/** Primary result codes, with SQLite's text for each. On Node 20, a query that gives rows fails with the text alone. */
const FAILURES = {
  BUSY: { code: 5, text: "database is locked" },
  IOERR: { code: 10, text: "disk I/O error" },
  CORRUPT: { code: 11, text: "database disk image is malformed" },
  FULL: { code: 13, text: "database or disk is full" },
  NOTADB: { code: 26, text: "file is not a database" },
};

/** Whether `error` is SQLite's, with one of these primary result codes. */
export function isSqliteError(error: unknown, ...names: (keyof typeof FAILURES)[]): boolean {
  if (!(error instanceof Error)) return false;
  return names
    .map((name) => FAILURES[name])
    .some(({ code, text }) => ("errcode" in error ? (Number(error.errcode) & 0xff) === code : error.message === text));
}

function prepare(connection: Connection, sql: string): SqliteStatement {
  const statement = connection.prepare(sql);
  return {
    reader: /^(select|with|pragma|explain)\b| returning /i.test(sql),
    all: (parameters) => statement.all(...parameters),
    iterate: (parameters) => statement.iterate(...parameters),
    run(parameters) {
      try {
        return statement.run(...parameters);
      } catch (error) {
        // SQLite rolls back by itself when the disk is full. That the rollback then fails must not hide the cause.
        if (sql === "rollback") return { changes: 0, lastInsertRowid: 0 };
        throw error;
      }
    },
  };
}

/** SQLite 3.54 plans many queries anew each time that a bare parameter is bound, which costs ten times their work. */
class OpaqueParameters extends SqliteQueryCompiler {
  protected override getCurrentParameterPlaceholder(): string {
    return "ifnull(?, null)";
  }
}

class Dialect extends SqliteDialect {
  override createQueryCompiler(): QueryCompiler {
    return new OpaqueParameters();
  }
}

/**
 * Sends each query straight to SQLite, which is quicker than Kysely's queues. Only the holder of the connection uses
 * it.
 */
class DirectKysely extends Kysely<Tables> {
  constructor(private readonly database: { prepare(sql: string): SqliteStatement; close(): void }) {
    super({ dialect: new Dialect({ database }) });
  }

  override async executeQuery<Row>({ sql, parameters }: CompiledQuery<Row>): Promise<QueryResult<Row>> {
    const statement = this.database.prepare(sql);
    if (statement.reader) return { rows: statement.all(parameters) as Row[] };
    return { rows: [], numAffectedRows: BigInt(statement.run(parameters).changes) };
  }
}

/** Kysely over one connection, which prepares each statement once. */
export class Driver {
  /** Its queries wait while the connection is held, so none of them lands inside another's transaction. */
  readonly db: Db;
  readonly #tx: Db;
  readonly #statements = new Map<string, SqliteStatement>();
  #isSyncOn: boolean | undefined;

  constructor(readonly connection: Connection) {
    // Kysely must not close the connection. The code that opened it does that.
    const database = { prepare: (sql: string) => this.#prepare(sql), close: (): void => {} };
    this.db = new Kysely<Tables>({ dialect: new Dialect({ database }) });
    this.#tx = new DirectKysely(database);
  }

  /** Keeps all other queries off the connection while `work` runs. The methods below are for use inside it. */
  hold<T>(work: () => Promise<T>): Promise<T> {
    return this.db.connection().execute(work);
  }

  /** Commits what `work` does, or nothing if that throws. With `mustSync` false it need only outlast the process. */
  async transact<T>(mustSync: boolean, work: (tx: Db) => Promise<T>): Promise<T> {
    // In a write-ahead log, `normal` can lose the latest commits to a power cut, but never the database.
    if (mustSync !== this.#isSyncOn) this.connection.exec(`pragma synchronous = ${mustSync ? "full" : "normal"}`);
    this.#isSyncOn = mustSync;
    this.#prepare("begin").run([]);
    try {
      const result = await work(this.#tx);
      this.#prepare("commit").run([]);
      return result;
    } catch (error) {
      this.#prepare("rollback").run([]);
      throw error;
    }
  }

  /** The first value that a pragma gives. */
  pragma<Value = number>(name: string): Value {
    const [row] = this.#prepare(`pragma ${name}`).all([]) as Record<string, Value>[];
    return Object.values(row ?? {})[0] as Value;
  }

  /** Moves the write-ahead log into the database. Gives false if a reader still needs the log, or the disk is full. */
  emptyLog(): boolean {
    try {
      return this.pragma("wal_checkpoint(truncate)") === 0;
    } catch {
      return false;
    }
  }

  #prepare(sql: string): SqliteStatement {
    const statement = this.#statements.get(sql) ?? prepare(this.connection, sql);
    this.#statements.set(sql, statement);
    return statement;
  }
}
