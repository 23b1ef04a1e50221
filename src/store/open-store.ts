import { BelayError } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import type { Store } from "../core/store.ts";
import { isObject } from "../util/json.ts";
import { sqlStore } from "./sql-store.ts";
import { openSqlite } from "./sqlite/open.ts";
import { needsUpgrade } from "./upgrade.ts";

export { backupStore } from "./sqlite/backup.ts";

export type StoreOptions = {
  /** Reads a store that a service may be writing to. */
  readOnly?: boolean;
  /** Is told the cause and the remedy when the store fails, and how far an upgrade has come. */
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
  const engine = await ("file" in options
    ? openSqlite(options.file, options)
    : import("./postgres/engine.ts").then(({ openPostgres }) => openPostgres(options.url, options)));
  const store = sqlStore(engine, options.logger);
  if (!options.readOnly || !(await needsUpgrade(engine.db))) return store;
  // Its figures and lists can be read as they are, but not its log.
  const message = "The database is in an older format. Start the service on it once, to upgrade it.";
  const error = new BelayError("invalid_config", message, { details: { reason: "needs_migration" } });
  return { ...store, read: () => Promise.reject(error) };
}
