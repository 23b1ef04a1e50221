import { resolve } from "node:path";
import { loadProject } from "../config/project.ts";
import { configSchema } from "../config/settings.ts";
import { BelayError } from "../core/errors.ts";
import type { Store } from "../core/store.ts";
import { type MigrateOptions, migrateStore } from "../store/migrate-store.ts";
import { backupStore, locateStore, openStore } from "../store/open-store.ts";
import { held } from "./lifetime.ts";
import { aside, counted, out } from "./terminal.ts";

const PROGRESS_MS = 2000;

export function isUrl(database: string): boolean {
  return "url" in locateStore(database);
}

/** The configured database, for reading beside a service that may be writing to it. */
export function readStore(database: string): Promise<Store> {
  return held(openStore({ ...locateStore(database), readOnly: true }), (store) => store.close());
}

/** `belay backup`. */
export async function backup(file: string, { dir }: { dir: string }): Promise<void> {
  const { database } = (await loadProject({ dir, env: process.env })).config;
  if (isUrl(database)) {
    throw new BelayError("invalid_request", "this project's database is on PostgreSQL: back it up with pg_dump");
  }
  await backupStore(database, resolve(file));
  out.line(`Copied ${database} to ${resolve(file)}`);
}

/** `belay migrate-store`. The project's own database is whichever end it fits, so a password need not be in a flag. */
export async function migrate(flags: { dir: string; from?: string; to?: string }): Promise<void> {
  const { dir, config } = await loadProject({ dir: flags.dir, env: process.env });
  const { database } = config;
  const from = flags.from ?? (isUrl(database) ? resolve(dir, configSchema.shape.database.parse(undefined)) : database);
  const to = flags.to ?? database;
  if (isUrl(from) || !isUrl(to)) {
    const how = "name the target with --to postgres://…, or in BELAY_DATABASE_URL";
    throw new BelayError("invalid_request", `this copies a SQLite file into PostgreSQL: ${how}`);
  }
  let shownAt = performance.now();
  const onProgress: MigrateOptions["onProgress"] = ({ table, copied, total }) => {
    if (copied < total && performance.now() - shownAt < PROGRESS_MS) return;
    shownAt = performance.now();
    aside.line(["dim", `${table}: ${copied} of ${total}`]);
  };
  const { threads, runs } = await migrateStore({ from: resolve(from), to, onProgress });
  out.line(`Copied ${counted(threads, "thread")} and ${counted(runs, "run")} from ${from}, which is kept.`);
  if (to !== database) out.line("To use the copy, put its URL in BELAY_DATABASE_URL, or as database in belay.yaml.");
}
