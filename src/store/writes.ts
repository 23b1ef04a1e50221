import { type Selectable, sql } from "kysely";
import { z } from "zod";
import { BelayError } from "../core/errors.ts";
import { type EntryOf, isWrite, type LogEntry, writeIdOf } from "../core/log.ts";
import type { Outcome } from "../core/message.ts";
import type { Page } from "../core/page.ts";
import type { Settlement, Write, WriteQuery } from "../core/writes.ts";
import type { JsonObject } from "../util/json.ts";
import { decodeJson, encodeJson } from "../util/json-text.ts";
import { hasAnyName, storedNames } from "./name-lists.ts";
import { parseCursor, toPage } from "./page.ts";
import { type Db, execute, insert, prepared, storedTime } from "./query.ts";
import { mayRead } from "./readers.ts";
import type { Tables, ThreadId } from "./tables.ts";

const cursorSchema = z.tuple([z.iso.datetime(), z.int32(), z.string()]);

const isRunning = sql<boolean>`outcome = 'running'`;

const setOutcome = prepared((db, { thread, callId, outcome }: { thread: ThreadId; callId: string; outcome: Outcome }) =>
  db.updateTable("writes").set({ outcome }).where("thread", "=", thread).where("call_id", "=", callId).where(isRunning),
);

/** Updates the record of writes with one more entry. */
export async function recordEntry(tx: Db, tenant: string, thread: ThreadId, entry: LogEntry): Promise<void> {
  if (entry.type === "tool.started" && isWrite(entry)) {
    await addWrite(tx, tenant, thread, entry);
  } else if (entry.type === "tool.finished") {
    await setOutcome(tx, { thread, callId: entry.callId, outcome: entry.outcome });
  } else if (entry.type === "write.settled") {
    const { writeId: id, happened, note, by, time: at } = entry;
    await settleWrite(tx, { tenant, id, thread }, { happened, note, by, at });
  }
}

async function addWrite(tx: Db, tenant: string, thread: ThreadId, call: EntryOf<"tool.started">): Promise<void> {
  const { runId: run_id, seq, time } = call;
  const ofRun = tx.selectFrom("runs").select(["thread_id", "expert", "caller"]);
  const [run] = (await execute(tx, ofRun.where("tenant", "=", tenant).where("run_id", "=", run_id))).rows;
  if (!run) return;
  await insert(tx, "writes", {
    ...run,
    tenant,
    id: writeIdOf(call),
    thread,
    run_id,
    seq,
    call_id: call.callId,
    server: call.server,
    tool: call.name,
    arguments: encodeJson(call.arguments),
    approved_by: storedNames(call.approvedBy ?? []),
    outcome: "running",
    started_at: storedTime(time),
  });
}

/** `thread` is the id of the write's thread, or null if that has been deleted. */
export async function settleWrite(
  tx: Db,
  { tenant, id, thread }: { tenant: string; id: string; thread: ThreadId | null },
  settlement: Settlement,
): Promise<void> {
  const update = tx
    .updateTable("writes")
    .set({ settled: encodeJson(settlement) })
    .where((eb) => eb.and({ tenant, id, thread, settled: null }));
  if ((await execute(tx, update)).changed) return;
  throw new BelayError("already_settled", `write ${id} was settled, or its thread deleted, meanwhile. Read it again.`);
}

/** Cuts the link from a thread's writes to the thread, whose id may go to another one. */
export async function detachWrites(tx: Db, thread: ThreadId): Promise<void> {
  // No result will ever be logged for a call that is still running.
  const outcome = sql<Outcome>`case when ${isRunning} then 'unknown' else outcome end`;
  await execute(tx, tx.updateTable("writes").set({ thread: null, outcome }).where("thread", "=", thread));
}

export async function listWrites(db: Db, filter: WriteQuery): Promise<Page<Write>> {
  const { tenant, id, outcome, user: caller, server, callId: call_id, since, until, reader, cursor, limit } = filter;
  let query = db
    .selectFrom("writes")
    .selectAll()
    .where((eb) => eb.and({ tenant, id, outcome, caller, server, call_id }))
    .orderBy("started_at", "desc")
    .orderBy("seq", "desc")
    .orderBy("id", "desc");
  if (since !== undefined) query = query.where("started_at", ">=", storedTime(since));
  if (until !== undefined) query = query.where("started_at", "<", storedTime(until));
  if (reader) {
    const isReadable = sql<boolean>`exists (select 1 from threads where threads.id = writes.thread and ${mayRead(reader)})`;
    query = query.where((eb) =>
      eb.or([eb("caller", "=", reader.user), hasAnyName("approved_by", [reader.user]), isReadable]),
    );
  }
  if (cursor !== undefined) {
    const key = parseCursor(cursor, cursorSchema);
    query = query.where((eb) => eb(eb.refTuple("started_at", "seq", "id"), "<", eb.tuple(...key)));
  }
  const { rows } = await execute(db, query.limit(limit + 1));
  const page = toPage(rows, limit, (row) => [row.started_at, row.seq, row.id]);
  return { ...page, items: page.items.map(writeOf) };
}

function writeOf(row: Selectable<Tables["writes"]>): Write {
  return {
    id: row.id,
    threadId: row.thread_id,
    runId: row.run_id,
    callId: row.call_id,
    expert: row.expert,
    ...(row.server !== null && { server: row.server }),
    name: row.tool,
    arguments: decodeJson(row.arguments) as JsonObject,
    user: row.caller,
    approvedBy: JSON.parse(row.approved_by),
    outcome: row.outcome,
    startedAt: row.started_at,
    ...(row.settled !== null && { settled: JSON.parse(row.settled) }),
    ...(row.thread === null && { threadDeleted: true }),
  };
}
