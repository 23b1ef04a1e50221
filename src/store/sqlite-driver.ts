import type { DatabaseSyncInstance, SqliteModule } from "@photostructure/sqlite";
import { Kysely, SqliteDialect, type SqliteStatement } from "kysely";
import type { Db } from "./query.ts";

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

/** Kysely over `connection`, preparing each statement once. It lets no query into another's transaction. */
export function kyselyOn(connection: Connection): Db {
  const statements = new Map<string, SqliteStatement>();
  const database = {
    prepare(sql: string): SqliteStatement {
      const statement = statements.get(sql) ?? prepare(connection, sql);
      statements.set(sql, statement);
      return statement;
    },
    close: (): void => connection.close(),
  };
  return new Kysely({ dialect: new SqliteDialect({ database }) });
}
