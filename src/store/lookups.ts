import { type Expression, type ExpressionBuilder, type SelectQueryBuilder, type SqlBool, sql } from "kysely";
import { z } from "zod";
import type { Interrupt, RunStatus } from "../core/events.ts";
import type { ThreadKey } from "../core/log.ts";
import type { Page, PendingInterrupt, RunSummary, Store, ThreadSummary } from "../core/store.ts";
import { decodeJson } from "../util/json-text.ts";
import { parseCursor, toPage } from "./page.ts";
import { type Db, execute, prepared, storedTime } from "./query.ts";
import type { Tables } from "./tables.ts";

const KEY = ["tenant", "thread_id as threadId"] as const;
const threadCursor = z.tuple([z.iso.datetime(), z.string()]);
const interruptCursor = z.tuple([z.iso.datetime(), z.string(), z.int32()]);

type RunsOfThread = SelectQueryBuilder<Tables, "threads" | "runs", { status: RunStatus }>;

function runsOfThread(eb: ExpressionBuilder<Tables, "threads">): RunsOfThread {
  return eb
    .selectFrom("runs")
    .select("status")
    .whereRef("runs.tenant", "=", "threads.tenant")
    .whereRef("runs.thread_id", "=", "threads.thread_id");
}

function selectThreads(db: Db, tenant: string): SelectQueryBuilder<Tables, "threads", ThreadSummary> {
  return db
    .selectFrom("threads")
    .select(["thread_id as id", "owner as user", "expert", "title"])
    .select((eb) => {
      const oldestOpen = runsOfThread(eb).where("ended_at", "is", null).orderBy("seq").limit(sql.lit(1));
      const latest = runsOfThread(eb).orderBy("seq", "desc").limit(sql.lit(1));
      return eb.fn.coalesce(oldestOpen, latest).$notNull().as("status");
    })
    .select(["created_at as createdAt", "updated_at as updatedAt"])
    .where("tenant", "=", tenant);
}

const selectThread = prepared((db, { tenant, threadId }: ThreadKey) =>
  selectThreads(db, tenant).where("thread_id", "=", threadId),
);

export async function findThread(db: Db, thread: ThreadKey): Promise<ThreadSummary | undefined> {
  return (await selectThread(db, thread)).rows[0];
}

export async function listThreads(db: Db, filter: Parameters<Store["threads"]>[0]): Promise<Page<ThreadSummary>> {
  let query = selectThreads(db, filter.tenant).orderBy("updated_at", "desc").orderBy("thread_id", "desc");
  if (filter.user !== undefined) query = query.where("owner", "=", filter.user);
  if (filter.expert !== undefined) query = query.where("expert", "=", filter.expert);
  if (filter.cursor !== undefined) {
    const key = parseCursor(filter.cursor, threadCursor);
    query = query.where((eb) => eb(eb.refTuple("updated_at", "thread_id"), "<", eb.tuple(...key)));
  }
  const { rows } = await execute(db, query.limit(filter.limit + 1));
  return toPage(rows, filter.limit, (thread) => [thread.updatedAt, thread.id]);
}

type RunKey = { tenant: string } & ({ run_id: string } | { caller: string; idempotency_key: string });

export async function findRun(db: Db, key: RunKey): Promise<RunSummary | undefined> {
  const query = db
    .selectFrom("runs")
    .select(["run_id as id", "thread_id as threadId", "caller as user", "expert", "status", "fingerprint"])
    .where((eb) => eb.and(key));
  const [row] = (await execute(db, query)).rows;
  if (!row) return undefined;
  const { fingerprint, ...run } = row;
  return fingerprint === null ? run : { ...run, fingerprint };
}

export async function listInterrupts(
  db: Db,
  filter: Parameters<Store["interrupts"]>[0],
): Promise<Page<PendingInterrupt>> {
  let query = db
    .selectFrom("interrupts")
    .select(["thread_id as threadId", "run_id as runId", "expert", "owner as user", "created_at as createdAt"])
    .select(["seq", "body"])
    .where("tenant", "=", filter.tenant)
    .orderBy("created_at")
    .orderBy("thread_id")
    .orderBy("seq");
  const { for: asked, withinRoles } = filter;
  const isFor = (roles: readonly string[]): Expression<SqlBool> =>
    roles.length > 0 ? sql`role in (${sql.join(roles)})` : sql`false`;
  if (asked) query = query.where((eb) => eb("owner", "=", asked.user).or(isFor(asked.roles)));
  if (withinRoles) query = query.where((eb) => eb("role", "is", null).or(isFor(withinRoles)));
  if (filter.cursor !== undefined) {
    const key = parseCursor(filter.cursor, interruptCursor);
    query = query.where((eb) => eb(eb.refTuple("created_at", "thread_id", "seq"), ">", eb.tuple(...key)));
  }
  const { rows } = await execute(db, query.limit(filter.limit + 1));
  const page = toPage(rows, filter.limit, (row) => [row.createdAt, row.threadId, row.seq]);
  return {
    ...page,
    items: page.items.map(({ seq, body, ...place }) => ({ ...(decodeJson(body) as Interrupt), ...place })),
  };
}

export async function unfinishedThreads(db: Db): Promise<ThreadKey[]> {
  const query = db
    .selectFrom("runs")
    .select(KEY)
    .distinct()
    .where("ended_at", "is", null)
    .where((eb) => {
      const questions = eb
        .selectFrom("interrupts")
        .select("interrupt_id")
        .whereRef("interrupts.tenant", "=", "runs.tenant")
        .whereRef("interrupts.thread_id", "=", "runs.thread_id")
        .whereRef("interrupts.run_id", "=", "runs.run_id");
      // If a run's last answer came just before it paused, it is marked as paused but has nothing to wait for.
      return eb("status", "!=", "interrupted").or(eb.not(eb.exists(questions)));
    });
  return (await execute(db, query)).rows;
}

export async function threadsWithExpiredQuestions(db: Db, time: string): Promise<ThreadKey[]> {
  // No `distinct`: for that the planner would walk all questions by thread, and not the expired ones by time.
  const { rows } = await execute(
    db,
    db.selectFrom("interrupts").select(KEY).where("expires_at", "<=", storedTime(time)),
  );
  return [...new Map(rows.map((row) => [JSON.stringify(row), row])).values()];
}

export async function idleThreads(db: Db, time: string, limit: number): Promise<ThreadKey[]> {
  const query = db
    .selectFrom("threads")
    .select(KEY)
    .where("updated_at", "<", storedTime(time))
    .where((eb) => eb.not(eb.exists(runsOfThread(eb).where("ended_at", "is", null))))
    .orderBy("updated_at")
    .limit(limit);
  return (await execute(db, query)).rows;
}
