import { sql } from "kysely";
import { BelayError, coded } from "../core/errors.ts";
import { LOG_FORMAT, type LogEntry, type LogQuery, type ThreadKey } from "../core/log.ts";
import { derive } from "./derive.ts";
import { type Db, execute, prepared } from "./query.ts";

/** An entry, with the JSON that it had when it was handed in. */
export interface Encoded {
  entry: LogEntry;
  body: string;
}

const selectLast = prepared((db, { tenant, threadId }: ThreadKey) =>
  db
    .selectFrom("entries")
    .select(["seq", "run_id as runId"])
    .where("tenant", "=", tenant)
    .where("thread_id", "=", threadId)
    .orderBy("seq", "desc")
    .limit(sql.lit(1)),
);

const selectOneOfRun = prepared((db, { tenant, threadId, runId }: ThreadKey & { runId: string }) =>
  db
    .selectFrom("entries")
    .select("seq")
    .where((eb) => eb.and({ tenant, thread_id: threadId, run_id: runId }))
    .limit(sql.lit(1)),
);

type EntryValues = ThreadKey & Pick<LogEntry, "seq" | "runId" | "branch" | "type"> & { body: string };

const insertEntry = prepared((db, { tenant, threadId, seq, runId, branch, type, body }: EntryValues) =>
  db
    .insertInto("entries")
    .values({ tenant, thread_id: threadId, seq, format: LOG_FORMAT, run_id: runId, branch, type, body }),
);

export function encode(entry: LogEntry): Encoded {
  try {
    return { entry, body: JSON.stringify(entry) };
  } catch (error) {
    throw coded(error, "invalid_update", `A "${entry.type}" entry cannot be stored, because it is not JSON`);
  }
}

/** Adds entries to a thread's log, and their effects to the index tables. */
export async function appendEntries(tx: Db, thread: ThreadKey, entries: readonly Encoded[]): Promise<void> {
  const { tenant, threadId } = thread;
  let [last] = (await selectLast(tx, thread)).rows;
  for (const { entry, body } of entries) {
    const { seq, runId, branch, type } = entry;
    // A writer that slept while its thread was deleted and begun again may find the next number right by chance.
    const isStray =
      last !== undefined &&
      last.runId !== runId &&
      type !== "run.accepted" &&
      (await selectOneOfRun(tx, { tenant, threadId, runId })).rows.length === 0;
    if (isStray || seq !== (last?.seq ?? 0) + 1) {
      const message = `Entry ${seq} does not follow the last one of thread "${threadId}". Read the thread again.`;
      throw new BelayError("store_conflict", message);
    }
    await insertEntry(tx, { tenant, threadId, seq, runId, branch, type, body });
    last = entry;
    await derive(tx, thread, entry);
  }
}

export async function readEntries(db: Db, thread: ThreadKey, filter: LogQuery): Promise<LogEntry[]> {
  let query = db
    .selectFrom("entries")
    .select(["format", "body"])
    .where("tenant", "=", thread.tenant)
    .where("thread_id", "=", thread.threadId)
    .orderBy("seq");
  if (filter.after !== undefined) query = query.where("seq", ">", filter.after);
  if (filter.runId !== undefined) query = query.where("run_id", "=", filter.runId);
  if (filter.branch !== undefined) query = query.where("branch", "=", filter.branch);
  if (filter.type !== undefined) query = query.where("type", "=", filter.type);
  if (filter.limit !== undefined) query = query.limit(filter.limit);
  const { rows } = await execute(db, query);
  return rows.map(({ format, body }): LogEntry => {
    if (format <= LOG_FORMAT) return JSON.parse(body);
    const message = `Thread "${thread.threadId}" has entries of format ${format}, from a newer Belay. Upgrade this one.`;
    throw new BelayError("store_too_new", message);
  });
}

/** Removes a thread's entries, and all that was derived from them. */
export async function deleteEntries(tx: Db, { tenant, threadId }: ThreadKey, seq = Infinity): Promise<void> {
  const [last] = (await selectLast(tx, { tenant, threadId })).rows;
  if (last && last.seq > seq) throw new BelayError("thread_busy", "the thread got a new message meanwhile");
  for (const table of ["entries", "threads", "runs", "tool_calls", "interrupts"] as const) {
    await execute(tx, tx.deleteFrom(table).where("tenant", "=", tenant).where("thread_id", "=", threadId));
  }
}
