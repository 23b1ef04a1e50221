import type { Store } from "../core/store.ts";
import { sqlStore } from "./sql-store.ts";
import { openSqlite } from "./sqlite.ts";

export { backupStore } from "./backup.ts";

export interface StoreOptions {
  /** A SQLite database, created with its folder if it is missing; or `:memory:` for one that ends with the process. */
  file: string;
  /** Reads a store that a service may be writing to. */
  readOnly?: boolean;
}

/** Opens the store. One process at a time may write to a file; another gets `store_locked`. */
export async function openStore({ file, readOnly }: StoreOptions): Promise<Store> {
  return sqlStore(await openSqlite(file, readOnly));
}
