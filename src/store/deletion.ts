import { sql } from "kysely";
import { BelayError } from "../core/errors.ts";
import type { ThreadKey } from "../core/log.ts";
import { findLastEntry } from "./entries.ts";
import { KPI_COLUMNS } from "./kpi.ts";
import { compilable, type Db, execute, storedTime } from "./query.ts";
import { removeFromIndex } from "./search.ts";
import { detachWrites } from "./writes.ts";

/** The tables whose rows are kept for a limited time, each with the column that gives a row's age. */
const PRUNED = {
  writes: { writes: "started_at", write_readers: "started_at" },
  kpi: { deleted_runs: "ended_at", deleted_tool_calls: "ended_at" },
  notices: { receipts: "received_at", notices: "created_at" },
};

/** Removes a thread's entries, and all that was derived from them except its writes, KPI figures, spend and receipts. */
export async function deleteThread(tx: Db, key: ThreadKey, seq = Infinity): Promise<void> {
  const last = await findLastEntry(tx, key);
  if (!last) return;
  if (last.seq > seq) throw new BelayError("thread_busy", "the thread got a new message meanwhile");
  // The entries go first, because on a full disk the rest needs the room that they leave.
  for (const table of ["entries", "large_fields"] as const) {
    await execute(tx, tx.deleteFrom(table).where("thread", "=", last.thread));
  }
  await removeFromIndex(tx, last.thread);
  await detachWrites(tx, last.thread);
  const isOfThread = sql<boolean>`tenant = ${key.tenant} and thread_id = ${key.threadId}`;
  for (const [table, names] of Object.entries(KPI_COLUMNS)) {
    const columns = sql.raw(names.join());
    // Written as a comparison, the last condition would make SQLite read all of the tenant's rows by their time.
    const ended = sql`select ${columns} from ${sql.table(table)} where ${isOfThread} and length(ended_at) > 0`;
    await execute(tx, compilable(tx, sql`insert into ${sql.table(`deleted_${table}`)} (${columns}) ${ended}`));
  }
  for (const table of [
    "threads",
    "runs",
    "tool_calls",
    "interrupts",
    "incidents",
    "alerts",
    "notices",
    "posts",
  ] as const) {
    await execute(tx, tx.deleteFrom(table).where(isOfThread));
  }
}

/** Removes about `limit` of the oldest rows from before `time` in each table, and says whether it removed any. */
export async function prune(tx: Db, what: keyof typeof PRUNED, time: string, limit: number): Promise<boolean> {
  let hasRemoved = false;
  for (const [name, column] of Object.entries(PRUNED[what])) {
    const [table, age] = [sql.table(name), sql.ref(column)];
    const oldest = sql`select ${age} from ${table} where ${age} < ${storedTime(time)} order by ${age} limit ${limit}`;
    const removal = sql`delete from ${table} where ${age} <= (select max(${age}) from (${oldest}) as oldest)`;
    if ((await execute(tx, compilable(tx, removal))).changed) hasRemoved = true;
  }
  return hasRemoved;
}
