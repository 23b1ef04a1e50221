import type { Logger } from "../core/logger.ts";
import type { Engine } from "./database.ts";
import { hasOldEntries, readFormat, STORE_FORMAT } from "./migrations.ts";
import type { Db } from "./query.ts";

/** Does the part of an upgrade that is too long for one transaction, if any is left. A writer calls it before it serves. */
export async function finishUpgrade(engine: Pick<Engine, "db" | "write">, logger: Logger): Promise<void> {
  if (!(await hasOldEntries(engine.db))) return;
  const { moveEntries } = await import("./format-1/move-entries.ts");
  await moveEntries(engine, logger);
}

/** Whether a writer must still upgrade the database before its log can be read. */
export async function needsUpgrade(db: Db): Promise<boolean> {
  return (await readFormat(db, "The database")) < STORE_FORMAT || hasOldEntries(db);
}
