import { resolve } from "node:path";
import { loadProject } from "../config/project.ts";
import { BelayError } from "../core/errors.ts";
import type { Store } from "../core/store.ts";
import { backupStore, openStore } from "../store/open-store.ts";
import { held } from "./lifetime.ts";
import { out } from "./terminal.ts";

export function isPostgres(database: string): boolean {
  return /^postgres(ql)?:\/\//i.test(database);
}

/** The configured database, for reading beside a service that may be writing to it. */
export function readStore(database: string): Promise<Store> {
  return held(openStore({ file: database, readOnly: true }), (store) => store.close());
}

/** `belay backup`. */
export async function backup(file: string, { dir }: { dir: string }): Promise<void> {
  const { database } = (await loadProject({ dir, env: process.env })).config;
  if (isPostgres(database)) {
    throw new BelayError("invalid_request", "this project's database is on PostgreSQL: back it up with pg_dump");
  }
  await backupStore(database, resolve(file));
  out.line(`Copied ${database} to ${resolve(file)}`);
}
