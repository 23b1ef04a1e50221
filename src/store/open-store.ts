import { BelayError } from "../core/errors.ts";
import { isObject } from "../core/json.ts";
import type { Logger } from "../core/logger.ts";
import type { Store } from "../core/store.ts";
import { sqlStore } from "./sql-store.ts";
import { openSqlite } from "./sqlite.ts";

export { backupStore } from "./backup.ts";

export type StoreOptions = {
  /** Reads a store that a service may be writing to. */
  readOnly?: boolean;
  /** Is told the cause and the remedy when the store fails. */
  logger?: Logger;
} & (
  | {
      /** A SQLite database, created with its folder if it is missing; or `:memory:` for one that ends with the process. */
      file: string;
    }
  | {
      /** A PostgreSQL database, as `postgres://user:password@host/name`. Its tables are created if they are missing. */
      url: string;
      /** Lets in other processes that say so too. Something must then keep them from working on one run at once. */
      shared?: boolean;
    }
);

/** What the `database` setting names. Anything shaped like a URL is one, so that a mistyped one never becomes a file. */
export function locateStore(database: string): { file: string } | { url: string } {
  return /^[a-z][a-z\d+]+:\/\//i.test(database) ? { url: database } : { file: database };
}

/** Opens the store. Unless it is `shared`, one process at a time may write to it; another gets `store_locked`. */
export async function openStore(options: StoreOptions): Promise<Store> {
  if (!isObject(options))
    throw new BelayError("invalid_config", "openStore takes { file } for SQLite, or { url } for PostgreSQL");
  if ("file" in options) return sqlStore(await openSqlite(options.file, options), options.logger);
  const { openPostgres } = await import("./postgres/engine.ts");
  return sqlStore(await openPostgres(options.url, options), options.logger);
}
