import { resolve } from "node:path";
import { loadProject } from "../config/project.ts";
import { BelayError, hasCode } from "../core/errors.ts";
import type { Store } from "../core/store.ts";
import { endRestoredRuns } from "../runs/restored.ts";
import { locateStore, openStore } from "../store/open-store.ts";
import { IN_MEMORY } from "../store/sqlite/open.ts";
import { restoreStore } from "../store/sqlite/restore.ts";
import { isUrl, readStore } from "./database.ts";
import { held } from "./lifetime.ts";
import { counted, out } from "./terminal.ts";

/** Gives a report of what it ended. */
async function endOpenRuns(store: Store): Promise<string> {
  const lines: string[] = [];
  for (const key of await store.openThreads()) {
    const count = await endRestoredRuns(store, key);
    lines.push(`  ${counted(count, "run")} in thread ${key.threadId} of tenant ${key.tenant}`);
  }
  if (lines.length === 0) return "No run was open.";
  return ["Ended these open runs, which may have gone on after the backup was taken:", ...lines].join("\n");
}

async function databaseOf(dir: string): Promise<string> {
  const { database } = (await loadProject({ dir, env: process.env })).config;
  if (database !== IN_MEMORY) return database;
  throw new BelayError(
    "invalid_request",
    "this project's database is in memory: name a file as database in belay.yaml",
  );
}

/** `belay restore`. */
export async function restore(file: string, { dir, force }: { dir: string; force?: boolean }): Promise<void> {
  const database = await databaseOf(dir);
  if (isUrl(database)) {
    const how = 'restore it with pg_restore, and then run "belay end-runs"';
    throw new BelayError("invalid_request", `this project's database is on PostgreSQL: ${how}`);
  }
  let report = "";
  const prepare = async (store: Store): Promise<void> => {
    report = await endOpenRuns(store);
  };
  // A signal waits for this, so that no half-made copy is left behind.
  const kept = await held(restoreStore({ backup: resolve(file), database, force, prepare }), () => {});
  out.line(`Restored ${resolve(file)} to ${database}`);
  if (kept) out.line(`The database that was there is kept as ${kept}`);
  out.line(report);
}

/** `belay end-runs`. */
export async function endRuns({ dir }: { dir: string }): Promise<void> {
  const database = await databaseOf(dir);
  // This throws if there is no database, where opening it for writing would create one.
  await (await readStore(database)).close();
  const store = await held(openStore(locateStore(database)), (opened) => opened.close()).catch((error: unknown) => {
    if (!hasCode(error, "store_locked")) throw error;
    throw new BelayError(
      "store_locked",
      "the database is in use by a Belay service: stop every service and replica first",
    );
  });
  out.line(await endOpenRuns(store));
}
