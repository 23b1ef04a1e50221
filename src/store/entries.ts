import type { SelectQueryBuilder } from "kysely";
import { type RawBuilder, sql } from "kysely";
import { BelayError } from "../core/errors.ts";
import { MAIN_BRANCH } from "../core/events.ts";
import {
  isThreadFact,
  type LargeField,
  LOG_FORMAT,
  type LogEntry,
  type LogQuery,
  type ThreadKey,
} from "../core/log.ts";
import { decodeEntry, type EncodedEntry, type ReadRow } from "./entry-rows.ts";
import { addNotices } from "./notices.ts";
import { project } from "./projections.ts";
import { type Db, execute, insert, prepared } from "./query.ts";
import { indexEntry } from "./search.ts";
import type { Tables, ThreadId } from "./tables.ts";
import { addToolList } from "./tool-lists.ts";
import { recordEntry } from "./writes.ts";

const LAST_SEQ = 2 ** 31 - 1;
const RUN_ID = sql<string>`(select run_id from entries where thread = e.thread and seq = e.run)`.as("runId");

const threadIdOf = (db: Db, { tenant, threadId }: ThreadKey): SelectQueryBuilder<Tables, "threads", { id: ThreadId }> =>
  db.selectFrom("threads").select("id").where("tenant", "=", tenant).where("thread_id", "=", threadId);

const selectThreadId = prepared(threadIdOf);

const selectLast = prepared((db, key: ThreadKey) =>
  db
    .selectFrom("entries as e")
    .select(["e.thread", "e.seq", "e.run", RUN_ID])
    .where("e.thread", "=", threadIdOf(db, key))
    .orderBy("e.seq", "desc")
    .limit(sql.lit(1)),
);

const selectRun = prepared((db, { tenant, threadId, runId }: ThreadKey & { runId: string }) =>
  db
    .selectFrom("runs")
    .select(["seq", "last_seq as lastSeq"])
    .where((eb) => eb.and({ tenant, run_id: runId, thread_id: threadId })),
);

export async function findThreadId(db: Db, key: ThreadKey): Promise<ThreadId | undefined> {
  return (await selectThreadId(db, key)).rows[0]?.id;
}

export async function findLastEntry(db: Db, key: ThreadKey): Promise<{ thread: ThreadId; seq: number } | undefined> {
  return (await selectLast(db, key)).rows[0];
}

/** The `seq` of the entry that accepted the run, if the thread has that run. */
export async function findRunSeq(db: Db, key: ThreadKey, runId: string): Promise<number | undefined> {
  return (await selectRun(db, { ...key, runId })).rows[0]?.seq;
}

/** Gives 1 if the thread's first entry has this `runId`, which a fact about the whole thread must have too. */
async function findFirstSeq(db: Db, key: ThreadKey, runId: string): Promise<number | undefined> {
  const first = db.selectFrom("entries").select("seq").where("thread", "=", threadIdOf(db, key)).where("seq", "=", 1);
  return (await execute(db, first.where("run_id", "=", runId))).rows[0]?.seq;
}

/** Stores one entry with no check, and adds it to the search index and the record of writes. */
export async function insertEntry(
  tx: Db,
  tenant: string,
  thread: ThreadId,
  run: number,
  encoded: EncodedEntry,
): Promise<void> {
  const { entry, row, large } = encoded;
  await insert(tx, "entries", { ...row, thread, run, run_id: row.seq === run ? entry.runId : null });
  for (const field of large) await insert(tx, "large_fields", { thread, seq: row.seq, ...field });
  if (entry.type === "setup") await addToolList(tx, tenant, entry);
  await indexEntry(tx, tenant, thread, entry);
  await recordEntry(tx, tenant, thread, entry);
}

/** Adds entries to a thread's log, and updates the projections. */
export async function appendEntries(tx: Db, key: ThreadKey, entries: readonly EncodedEntry[]): Promise<void> {
  let [last] = (await selectLast(tx, key)).rows;
  for (const encoded of entries) {
    const { seq, runId, type } = encoded.entry;
    const isNewId = type === "run.accepted" || type === "incident.opened";
    const known = isNewId ? seq : last?.runId === runId ? last.run : undefined;
    // The run must exist too: if the thread was deleted and begun again, a stale writer's `seq` could fit by chance.
    const run = known ?? (await (isThreadFact(encoded.entry) ? findFirstSeq : findRunSeq)(tx, key, runId));
    const follows = run !== undefined && seq === (last?.seq ?? 0) + 1;
    if (follows) await project(tx, key, encoded.entry);
    const thread = last?.thread ?? (await findThreadId(tx, key));
    if (!follows || thread === undefined) {
      const message = `Entry ${seq} does not follow the last one of thread "${key.threadId}". Read the thread again.`;
      throw new BelayError("store_conflict", message);
    }
    await insertEntry(tx, key.tenant, thread, run, encoded);
    if ("notify" in encoded.entry) await addNotices(tx, key, encoded.entry);
    last = { thread, seq, run, runId };
  }
}

export async function readEntries(db: Db, key: ThreadKey, filter: LogQuery): Promise<LogEntry[]> {
  const { after = 0, limit, runId, branch, type, large = [] } = filter;
  const wanted = large.includes("data") ? [...new Set<LargeField>([...large, "text"])] : large;
  const largeField = (field: LargeField): RawBuilder<string | null> =>
    sql`(select value from large_fields where thread = e.thread and seq = e.seq and field = ${sql.lit(field)})`;
  // All in one query, since a thread's `id` may go to another thread once it has been deleted.
  let query = db
    .selectFrom("entries as e")
    .select(["e.seq", "e.format", "e.type", "e.branch", "e.time", "e.text", "e.body"])
    .select(RUN_ID)
    .select(sql<string | null>`(select text from entries where thread = e.thread and seq = e.quotes)`.as("quoted"))
    .select(wanted.map((field) => largeField(field).as(`large_${field}`)))
    .where("e.thread", "=", threadIdOf(db, key))
    .orderBy("e.seq");
  if (runId === undefined) {
    query = query.where("e.seq", ">", after);
  } else {
    const [run] = (await selectRun(db, { ...key, runId })).rows;
    if (!run) return [];
    query = query.where("e.seq", ">", Math.max(after, run.seq - 1)).where("e.seq", "<=", run.lastSeq ?? LAST_SEQ);
    query = query.where("e.run", "=", run.seq);
  }
  if (branch !== undefined) query = query.where(sql`coalesce(e.branch, ${sql.lit(MAIN_BRANCH)})`, "=", branch);
  if (type !== undefined) query = query.where("e.type", "in", [type].flat());
  if (limit !== undefined) query = query.limit(limit);
  const { rows } = await execute(db, query);
  return rows.filter((row) => row.runId === (runId ?? row.runId)).map((row) => entryOf(row, wanted, key));
}

function entryOf(row: ReadRow, wanted: readonly LargeField[], { threadId }: ThreadKey): LogEntry {
  if (row.format > LOG_FORMAT) {
    const message = `Thread "${threadId}" has entries of format ${row.format}, from a newer Belay. Upgrade this one.`;
    throw new BelayError("store_too_new", message);
  }
  return decodeEntry(row, wanted);
}
