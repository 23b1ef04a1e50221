import { existsSync, renameSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { sql } from "kysely";
import { BelayError, coded } from "../../core/errors.ts";
import { newId } from "../../util/ids.ts";
import { createPrivate } from "./files.ts";
import { openSqlite } from "./open.ts";

/** Copies a SQLite store as it is at one moment, while a service goes on writing to it. Never overwrites a file. */
export async function backupStore(file: string, destination: string): Promise<void> {
  if (existsSync(destination)) {
    throw new BelayError("invalid_request", `${destination} already exists. Name a new file for the backup.`);
  }
  const source = await openSqlite(file, { readOnly: true });
  // Under another name until it is whole, so that a copy cut short is never taken for a backup.
  const partial = resolve(`${destination}.${newId("partial")}`);
  try {
    createPrivate(partial);
    await sql`vacuum into ${partial}`.execute(source.db);
    renameSync(partial, destination);
  } catch (error) {
    if (existsSync(partial)) rmSync(partial);
    throw coded(error, "store_unavailable", `Cannot back up ${file} to ${destination}`);
  } finally {
    await source.close();
  }
}
