import { type Expression, type ExpressionBuilder, type SelectQueryBuilder, type SqlBool, sql } from "kysely";
import { z } from "zod";
import type { RunStatus } from "../core/events.ts";
import type { ThreadKey } from "../core/log.ts";
import type { Page } from "../core/page.ts";
import type { Store } from "../core/store.ts";
import type { Reader, ThreadSummary } from "../core/thread.ts";
import { parseCursor, toPage } from "./page.ts";
import { type Db, execute, prepared, withoutNulls } from "./query.ts";
import { isMember, mayRead } from "./readers.ts";
import { type ThreadTable, threadsWithWords } from "./search.ts";
import type { Tables } from "./tables.ts";

const cursorSchema = z.tuple([z.iso.datetime(), z.string()]);
const OPEN: readonly Status[] = ["queued", "running", "interrupted"];

type Status = ThreadSummary["status"];
type Row = Omit<ThreadSummary, "shared" | "trigger" | "incident"> &
  Pick<Tables["threads"], "shared" | "incident"> & { trigger: string | null };
type Query = SelectQueryBuilder<Tables, "threads", Row>;
type Filter = Parameters<Store["threads"]>[0];

export function runsOfThread(
  eb: ExpressionBuilder<Tables, "threads">,
): SelectQueryBuilder<Tables, "threads" | "runs", { status: RunStatus }> {
  return eb
    .selectFrom("runs")
    .select("status")
    .whereRef("runs.tenant", "=", "threads.tenant")
    .whereRef("runs.thread_id", "=", "threads.thread_id");
}

function statusOf(eb: ExpressionBuilder<Tables, "threads">): Expression<Status> {
  const oldestOpen = runsOfThread(eb).where("ended_at", "is", null).orderBy("seq").limit(sql.lit(1));
  const latest = runsOfThread(eb).orderBy("seq", "desc").limit(sql.lit(1));
  return eb.fn.coalesce(oldestOpen, latest, sql.lit<Status>("idle"));
}

function selectThreads(db: Db, tenant: string, found?: ThreadTable): Query {
  return (found ? db.selectFrom(found) : db.selectFrom("threads"))
    .select(["thread_id as id", "owner as user", "expert", "title", "shared", "trigger_name as trigger", "incident"])
    .select((eb) => eb.parens(statusOf(eb)).as("status"))
    .select(["created_at as createdAt", "updated_at as updatedAt"])
    .where("tenant", "=", tenant);
}

const withId = (db: Db, { tenant, threadId }: ThreadKey): Query =>
  selectThreads(db, tenant).where("thread_id", "=", threadId);

const selectThread = prepared(withId);

const summaryOf = (row: Row): ThreadSummary => ({ ...withoutNulls(row), shared: JSON.parse(row.shared ?? "false") });

export async function findThread(db: Db, key: ThreadKey, reader?: Reader): Promise<ThreadSummary | undefined> {
  const { rows } = await (reader ? execute(db, withId(db, key).where(mayRead(reader))) : selectThread(db, key));
  return rows.map(summaryOf)[0];
}

export async function listThreads(db: Db, filter: Filter): Promise<Page<ThreadSummary>> {
  const { tenant, reader, q, status, limit } = filter;
  const open = status !== undefined && OPEN.includes(status) ? openThreads(tenant) : undefined;
  const found = q?.trim() ? await threadsWithWords(db, tenant, q) : open;
  const latest = (...conditions: Expression<SqlBool>[]): Query =>
    filtered(selectThreads(db, tenant, found), filter)
      .where((eb) => eb.and(conditions))
      .orderBy("updated_at", "desc")
      .orderBy("thread_id", "desc")
      .limit(limit + 1);
  // A reader's own threads and the shared ones each have an index. One condition with `or` could use neither.
  const latestOf = (who: Reader): SelectQueryBuilder<Tables & { own: Row }, "own", Row> =>
    db
      .selectFrom(latest(sql`owner = ${who.user}`).as("own"))
      .selectAll()
      .unionAll(db.selectFrom(latest(sql`owner <> ${who.user}`, isMember(who)).as("others")).selectAll())
      .orderBy("updatedAt", "desc")
      .orderBy("id", "desc")
      .limit(limit + 1);
  const { rows } = await execute<Row>(db, reader ? latestOf(reader) : latest());
  return toPage(rows.map(summaryOf), limit, (thread) => [thread.updatedAt, thread.id]);
}

/** Few threads have an open run, so the cross join makes SQLite begin with those runs. */
function openThreads(tenant: string): ThreadTable {
  return sql<Tables["threads"]>`(select threads.*
    from (select distinct thread_id from runs where tenant = ${tenant} and ended_at is null) as open cross join threads
    where threads.thread_id = open.thread_id)`.as("threads");
}

function filtered(all: Query, { user, expert, shared, status, trigger, incident, cursor }: Filter): Query {
  let query = all.where((eb) => eb.and({ owner: user, expert, trigger_name: trigger }));
  if (incident !== undefined) query = query.where("incident", "is not", null);
  if (incident !== undefined && incident !== "any") query = query.where("incident", "=", incident);
  if (shared !== undefined) query = query.where("shared", shared ? "is not" : "is", null);
  if (status !== undefined) query = query.where((eb) => eb(statusOf(eb), "=", status));
  if (cursor === undefined) return query;
  const key = parseCursor(cursor, cursorSchema);
  return query.where((eb) => eb(eb.refTuple("updated_at", "thread_id"), "<", eb.tuple(...key)));
}
