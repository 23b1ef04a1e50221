import { type SelectQueryBuilder, sql } from "kysely";
import { z } from "zod";
import type { Interrupt } from "../core/events.ts";
import type { ThreadKey } from "../core/log.ts";
import type { Page } from "../core/page.ts";
import type { PendingInterrupt, RunSummary, Store } from "../core/store.ts";
import { decodeJson } from "../util/json-text.ts";
import { parseCursor, toPage } from "./page.ts";
import { type Db, execute, storedTime } from "./query.ts";
import { mayRead } from "./readers.ts";
import type { Tables } from "./tables.ts";
import { runsOfThread } from "./thread-list.ts";

const KEY = ["tenant", "thread_id as threadId"] as const;
const interruptCursor = z.tuple([z.iso.datetime(), z.string(), z.int32()]);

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
  const { reader } = filter;
  if (reader) {
    const isForRole = reader.roles.length > 0 ? sql`role in (${sql.join(reader.roles)})` : sql`false`;
    query = query.where(sql<boolean>`(${isForRole} or exists (select 1 from threads
      where threads.tenant = interrupts.tenant and threads.thread_id = interrupts.thread_id and ${mayRead(reader)}
        and (interrupts.owner = ${reader.user} or (interrupts.role is null and threads.shared is not null))))`);
  }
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

function unfinishedRuns(db: Db): SelectQueryBuilder<Tables, "runs", ThreadKey> {
  return db
    .selectFrom("runs")
    .select(KEY)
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
}

export async function unfinishedThreads(db: Db): Promise<ThreadKey[]> {
  return (await execute(db, unfinishedRuns(db).distinct())).rows;
}

export async function claims(db: Db): ReturnType<Store["claims"]> {
  const replica = sql<string | null>`max(replica)`.as("replica");
  return (await execute(db, unfinishedRuns(db).select(replica).groupBy(["tenant", "thread_id"]))).rows;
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
