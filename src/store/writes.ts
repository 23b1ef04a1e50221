import { type AliasedRawBuilder, type Compilable, type Selectable, type SelectQueryBuilder, sql } from "kysely";
import { z } from "zod";
import { BelayError } from "../core/errors.ts";
import { type EntryOf, isWrite, type LogEntry, writeIdOf } from "../core/log.ts";
import type { Outcome } from "../core/message.ts";
import type { Page } from "../core/page.ts";
import type { Reader } from "../core/thread.ts";
import type { Settlement, Write, WriteQuery } from "../core/writes.ts";
import type { JsonObject } from "../util/json.ts";
import { decodeJson, encodeJson } from "../util/json-text.ts";
import { hasAnyName, storedNames } from "./name-lists.ts";
import { parseCursor, toPage } from "./page.ts";
import { compilable, type Db, execute, insert, prepared, storedTime } from "./query.ts";
import { mayRead } from "./readers.ts";
import type { Tables, ThreadId } from "./tables.ts";
import { addReaders, indexedNamesOf, shareWrites } from "./write-readers.ts";

const cursorSchema = z.tuple([z.iso.datetime(), z.int32(), z.string()]);

type Row = Selectable<Tables["writes"]>;

const isRunning = sql<boolean>`outcome = 'running'`;

const setOutcome = prepared((db, { thread, callId, outcome }: { thread: ThreadId; callId: string; outcome: Outcome }) =>
  db.updateTable("writes").set({ outcome }).where("thread", "=", thread).where("call_id", "=", callId).where(isRunning),
);

const selectOrigin = prepared((db, at: { tenant: string; runId: string; thread: ThreadId }) =>
  db
    .selectFrom(["runs", "threads"])
    .select(["runs.thread_id", "runs.expert", "caller", "owner", "shared"])
    .where((eb) => eb.and({ "runs.tenant": at.tenant, run_id: at.runId, "threads.id": at.thread })),
);

/** Updates the record of writes with one more entry. */
export async function recordEntry(tx: Db, tenant: string, thread: ThreadId, entry: LogEntry): Promise<void> {
  if (entry.type === "tool.started" && isWrite(entry)) {
    await addWrite(tx, tenant, thread, entry);
  } else if (entry.type === "tool.finished") {
    await setOutcome(tx, { thread, callId: entry.callId, outcome: entry.outcome });
  } else if (entry.type === "thread.updated" && entry.shared) {
    await shareWrites(tx, thread, entry.shared);
  } else if (entry.type === "write.settled") {
    const { writeId: id, happened, note, by, time: at } = entry;
    await settleWrite(tx, { tenant, id, thread }, { happened, note, by, at });
  }
}

async function addWrite(tx: Db, tenant: string, thread: ThreadId, call: EntryOf<"tool.started">): Promise<void> {
  const { runId, seq, approvedBy = [] } = call;
  const [origin] = (await selectOrigin(tx, { tenant, runId, thread })).rows;
  if (!origin) return;
  const { owner, shared, ...run } = origin;
  const write = { tenant, id: writeIdOf(call), seq, started_at: storedTime(call.time) };
  await insert(tx, "writes", {
    ...run,
    ...write,
    thread,
    run_id: runId,
    call_id: call.callId,
    server: call.server,
    tool: call.name,
    arguments: encodeJson(call.arguments),
    approved_by: storedNames(approvedBy),
    outcome: "running",
  });
  const others = [owner, ...approvedBy].filter((user) => user !== run.caller);
  await addReaders(tx, write, others, JSON.parse(shared ?? "false"));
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

/** Selects a page and one more row. With `indexedName`, it begins with the rows that `write_readers` has under that name. */
function latest(db: Db, filter: WriteQuery, indexedName?: string): SelectQueryBuilder<Tables, "writes", Row> {
  const { tenant, id, outcome, user: caller, server, callId: call_id, since, until, reader, cursor, limit } = filter;
  let query = (indexedName === undefined ? db.selectFrom("writes") : db.selectFrom(writesUnder(tenant, indexedName)))
    .selectAll()
    .where((eb) => eb.and({ tenant, id, outcome, caller, server, call_id }))
    .orderBy("started_at", "desc")
    .orderBy("seq", "desc")
    .orderBy("id", "desc");
  if (since !== undefined) query = query.where("started_at", ">=", storedTime(since));
  if (until !== undefined) query = query.where("started_at", "<", storedTime(until));
  if (reader) {
    // With `exists`, PostgreSQL may first gather every thread that the reader may read.
    const isReadable = sql<boolean>`(select ${mayRead(reader)} from threads where threads.id = writes.thread)`;
    query = query.where((eb) =>
      eb.or([eb("caller", "=", reader.user), hasAnyName("approved_by", [reader.user]), isReadable]),
    );
  }
  if (cursor !== undefined) {
    const key = parseCursor(cursor, cursorSchema);
    query = query.where((eb) => eb(eb.refTuple("started_at", "seq", "id"), "<", eb.tuple(...key)));
  }
  return query.limit(limit + 1);
}

/** Takes the place of the table. The columns that give the order are the index's, so that nothing has to be sorted. */
function writesUnder(tenant: string, name: string): AliasedRawBuilder<Tables["writes"], "writes"> {
  return sql<Tables["writes"]>`(select r.tenant, r.started_at, r.seq, r.id, thread, thread_id, run_id, call_id, expert,
      server, tool, arguments, caller, approved_by, outcome, settled
    from write_readers as r cross join writes as w
    where r.tenant = ${tenant} and r.reader = ${name} and w.tenant = r.tenant and w.id = r.id)`.as("writes");
}

/** One condition with `or` could use no index, so each way of seeing a write gives its own latest rows. */
async function latestFor(db: Db, filter: WriteQuery, reader: Reader): Promise<Compilable<Row>> {
  const own = latest(db, filter).where("caller", "=", reader.user);
  const others = (await indexedNamesOf(db, filter.tenant, reader)).map((name) => latest(db, filter, name));
  const parts = [own, ...others].map((part) => sql`select id from ${part} as part`);
  return compilable(
    db,
    sql<Row>`select writes.* from (${sql.join(parts, sql` union `)}) as found cross join writes
      where writes.tenant = ${filter.tenant} and writes.id = found.id
      order by started_at desc, seq desc, writes.id desc limit ${filter.limit + 1}`,
  );
}

export async function listWrites(db: Db, filter: WriteQuery): Promise<Page<Write>> {
  const { reader, id, callId, outcome, user, server, limit } = filter;
  // Each of these has an index of its own, which mostly leaves fewer writes to check than the reader's would.
  const isFiltered = [id, callId, outcome, user, server].some((value) => value !== undefined);
  const query = reader && !isFiltered ? await latestFor(db, filter, reader) : latest(db, filter);
  const page = toPage((await execute(db, query)).rows, limit, (row) => [row.started_at, row.seq, row.id]);
  return { ...page, items: page.items.map(writeOf) };
}

function writeOf(row: Row): Write {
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
