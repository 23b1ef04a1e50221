import { BelayError, coded } from "../core/errors.ts";
import { LOG_FORMAT, type LogEntry, type LogQuery, type ThreadKey } from "../core/log.ts";
import { derive } from "./derive.ts";
import { type Db, execute, prepared } from "./query.ts";

/** An entry, with the JSON that it had when it was handed in. */
export interface Encoded {
  entry: LogEntry;
  body: string;
}

const selectLastSeq = prepared((db, { tenant, threadId }: ThreadKey) =>
  db
    .selectFrom("entries")
    .select((eb) => eb.fn.max<number | null>("seq").as("seq"))
    .where("tenant", "=", tenant)
    .where("thread_id", "=", threadId),
);

type EntryValues = ThreadKey & Pick<LogEntry, "seq" | "runId" | "branch" | "type"> & { body: string };

const insertEntry = prepared((db, { tenant, threadId, seq, runId, branch, type, body }: EntryValues) =>
  db
    .insertInto("entries")
    .values({ tenant, thread_id: threadId, seq, format: LOG_FORMAT, run_id: runId, branch, type, body })
    .onConflict((conflict) => conflict.doNothing()),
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
  let last = (await selectLastSeq(tx, thread)).rows[0]?.seq ?? 0;
  for (const { entry, body } of entries) {
    const { seq, runId, branch, type } = entry;
    // The key has the last word, for engines where another writer can get in after the look at the last entry.
    if (seq !== ++last || !(await insertEntry(tx, { tenant, threadId, seq, runId, branch, type, body })).changed) {
      const message = `Entry ${seq} does not follow the last one of thread "${threadId}". Read the thread again.`;
      throw new BelayError("store_conflict", message);
    }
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
export async function deleteEntries(tx: Db, { tenant, threadId }: ThreadKey): Promise<void> {
  for (const table of ["entries", "threads", "runs", "tool_calls", "interrupts"] as const) {
    await execute(tx, tx.deleteFrom(table).where("tenant", "=", tenant).where("thread_id", "=", threadId));
  }
}
