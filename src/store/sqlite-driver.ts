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
import type { Db } from "./query.ts";
import type { Tables } from "./tables.ts";

export type Connection = DatabaseSyncInstance;

/** Node's own SQLite, or the package with the same API where Node has none. */
async function loadSqlite(): Promise<Pick<SqliteModule, "DatabaseSync">> {
  // Node 22 warns, as it loads the module, that it is experimental. Nothing else runs while this is swapped.
  const { emitWarning } = process;
  process.emitWarning = (): void => {};
  try {
    const builtin = process.getBuiltinModule("node:sqlite") as SqliteModule | undefined;
    if (builtin) return builtin;
  } finally {
    process.emitWarning = emitWarning;
  }
  return import("@photostructure/sqlite");
}

export async function connect(file: string, readOnly = false): Promise<Connection> {
  const { DatabaseSync } = await loadSqlite();
  return new DatabaseSync(file, { readOnly });
}

/** Whether `error` is SQLite's, with this primary result code. */
export function isSqliteError(error: unknown, code: number): boolean {
  return error instanceof Error && "errcode" in error && (Number(error.errcode) & 0xff) === code;
}

function prepare(connection: Connection, sql: string): SqliteStatement {
  const statement = connection.prepare(sql);
  return {
    reader: /^(select|with|pragma|explain)\b/i.test(sql),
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

/** For whoever holds the connection: a query goes straight to SQLite, which takes less time than Kysely's queues do. */
class Holder extends Kysely<Tables> {
  constructor(private readonly database: { prepare(sql: string): SqliteStatement; close(): void }) {
    super({ dialect: new Dialect({ database }) });
  }

  override async executeQuery<Row>({ sql, parameters }: CompiledQuery<Row>): Promise<QueryResult<Row>> {
    const statement = this.database.prepare(sql);
    if (statement.reader) return { rows: statement.all(parameters) as Row[] };
    return { rows: [], numAffectedRows: BigInt(statement.run(parameters).changes) };
  }
}

export interface Driver {
  /** It lets no query into a transaction. */
  db: Db;
  /** Commits what `work` does, or nothing if that throws. With `mustSync` false it need only outlast the process. */
  transact(mustSync: boolean, work: (tx: Db) => Promise<void>): Promise<void>;
}

/** Kysely over `connection`, preparing each statement once. */
export function driverOf(connection: Connection): Driver {
  const statements = new Map<string, SqliteStatement>();
  const database = {
    prepare(sql: string): SqliteStatement {
      const statement = statements.get(sql) ?? prepare(connection, sql);
      statements.set(sql, statement);
      return statement;
    },
    close: (): void => connection.close(),
  };
  const db = new Kysely<Tables>({ dialect: new Dialect({ database }) });
  const tx = new Holder(database);
  let isSyncOn: boolean | undefined;
  const transact: Driver["transact"] = (mustSync, work) =>
    db.connection().execute(async () => {
      // In a write-ahead log, `normal` can lose the latest commits to a power cut, but never the database.
      if (mustSync !== isSyncOn) connection.exec(`pragma synchronous = ${mustSync ? "full" : "normal"}`);
      isSyncOn = mustSync;
      database.prepare("begin").run([]);
      try {
        await work(tx);
        database.prepare("commit").run([]);
      } catch (error) {
        database.prepare("rollback").run([]);
        throw error;
      }
    });
  return { db, transact };
}
