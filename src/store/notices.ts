import { type SelectQueryBuilder, sql, type UpdateQueryBuilder, type UpdateResult } from "kysely";
import { z } from "zod";
import type { EntryOf, ThreadKey } from "../core/log.ts";
import type { ClaimedNotice, Notice, NoticeStore, NoticeType, NotifierKey } from "../core/notices.ts";
import type { Page } from "../core/page.ts";
import { newId } from "../util/ids.ts";
import { fingerprint } from "../util/json.ts";
import type { Database } from "./database.ts";
import { parseCursor, toPage } from "./page.ts";
import { type Db, execute, insert, withoutNulls } from "./query.ts";
import type { Tables } from "./tables.ts";

type Notified = EntryOf<"run.finished" | "answer" | "alerts">;
type Row = Tables["notices"];
type Update = UpdateQueryBuilder<Tables, "notices", "notices", UpdateResult>;

const noticeCursor = z.tuple([z.iso.datetime(), z.int32(), z.string()]);
const now = (): string => new Date().toISOString();

function eventOf(entry: Notified): { type: NoticeType; once?: string; runId?: string } | undefined {
  if (entry.type === "alerts") return entry.notice;
  if (entry.type === "answer") return { type: "question.answered", runId: entry.runId };
  return { type: entry.status === "interrupted" ? "run.interrupted" : "run.finished", runId: entry.runId };
}

/** Puts a notice in the outbox for each recipient that the entry names. */
export async function addNotices(tx: Db, { tenant, threadId: thread_id }: ThreadKey, entry: Notified): Promise<void> {
  const event = eventOf(entry);
  if (!event || !entry.notify?.length) return;
  const thread = tx
    .selectFrom("threads")
    .select("trigger_name")
    .where((eb) => eb.and({ tenant, thread_id }));
  const [{ trigger_name = null } = {}] = (await execute(tx, thread)).rows;
  const { type, once, runId: run_id } = event;
  const common = { tenant, thread_id, seq: entry.seq, type, trigger_name, run_id, created_at: entry.time };
  const unsent = { status: "pending", attempts: 0, next_attempt_at: entry.time, claimed_until: "" } as const;
  for (const recipient of entry.notify) {
    const { notifier } = recipient;
    const id = once ? `notice_${fingerprint([once, notifier])}` : newId("notice");
    const row = { ...common, ...unsent, id, notifier, recipient: JSON.stringify(recipient) };
    await insert(tx, "notices", row, { orSkip: true });
  }
}

function noticeOf(row: Row): Notice {
  const { id, notifier, type, status, attempts, error } = row;
  return withoutNulls({
    ...{ id, notifier, type, trigger: row.trigger_name, threadId: row.thread_id, runId: row.run_id },
    ...{ createdAt: row.created_at, status, attempts, error, nextAttemptAt: row.next_attempt_at, sentAt: row.sent_at },
  });
}

function claimedOf(row: Row): ClaimedNotice {
  const { tenant, seq, recipient, first_attempt_at } = row;
  return { ...noticeOf(row), tenant, seq, recipient: JSON.parse(recipient), firstAttemptAt: first_attempt_at ?? now() };
}

function due(db: Db, notifier: NotifierKey, limit: number): SelectQueryBuilder<Tables, "notices", { id: string }> {
  const isBehindAnother = sql<boolean>`exists (select 1 from notices as earlier
    where earlier.tenant = notices.tenant and earlier.thread_id = notices.thread_id and earlier.notifier = notices.notifier
      and earlier.seq < notices.seq and earlier.next_attempt_at is not null)`;
  return db
    .selectFrom("notices")
    .select("id")
    .where((eb) => eb.and({ ...notifier }).and(eb.not(isBehindAnother)))
    .where("next_attempt_at", "<=", now())
    .where("claimed_until", "<", now())
    .orderBy("next_attempt_at")
    .limit(limit);
}

async function listNotices(db: Db, filter: Parameters<NoticeStore["list"]>[0]): Promise<Page<Notice>> {
  const { tenant, status, notifier, threadId: thread_id, cursor, limit } = filter;
  let query = db
    .selectFrom("notices")
    .selectAll()
    .where((eb) => eb.and({ tenant, status, notifier, thread_id }))
    .orderBy("created_at", "desc")
    .orderBy("seq", "desc")
    .orderBy("id", "desc");
  if (cursor !== undefined) {
    const key = parseCursor(cursor, noticeCursor);
    query = query.where((eb) => eb(eb.refTuple("created_at", "seq", "id"), "<", eb.tuple(...key)));
  }
  const page = toPage((await execute(db, query.limit(limit + 1))).rows, limit, (row) => [
    row.created_at,
    row.seq,
    row.id,
  ]);
  return { ...page, items: page.items.map(noticeOf) };
}

/** The later notices of the thread fall due when this one does. Otherwise each `claim` would pass over all of them. */
async function rescheduleLater(tx: Db, { tenant, thread_id, notifier, seq, next_attempt_at }: Row): Promise<void> {
  if (next_attempt_at === null) return;
  const later = tx
    .updateTable("notices")
    .set({ next_attempt_at })
    .where((eb) => eb.and({ tenant, thread_id, notifier, attempts: 0 }))
    .where("seq", ">", seq)
    .where("next_attempt_at", "is not", null);
  await execute(tx, later);
}

export function noticeStore(database: Database): NoticeStore {
  // The team should also hear of a run that failed because the disk is full, and none of these writes takes much room.
  const update = (
    { tenant, notifier }: NotifierKey,
    build: (notices: Update, tx: Db) => Update,
    andThen?: (tx: Db, row: Row) => Promise<void>,
  ): Promise<Row[]> => {
    const work = async (tx: Db): Promise<Row[]> => {
      const { rows } = await execute(
        tx,
        build(tx.updateTable("notices").where("tenant", "=", tenant), tx).returningAll(),
      );
      for (const row of rows) await andThen?.(tx, row);
      return rows;
    };
    return database.write(["notifier", tenant, notifier], work, { mayUseReserve: true });
  };
  const ifStillClaimed =
    ({ id, attempts }: ClaimedNotice, changes: Partial<Row>) =>
    (notices: Update): Update =>
      notices.set(changes).where((eb) => eb.and({ id, attempts }));
  const find = async (tenant: string, id: string): Promise<Row | undefined> =>
    (
      await database.select((db) =>
        db
          .selectFrom("notices")
          .selectAll()
          .where((eb) => eb.and({ tenant, id })),
      )
    )[0];

  return {
    async claim({ tenant, notifier }, limit, claimed_until) {
      const key = { tenant, notifier };
      // Most of the time nothing is due, and finding that out should not cost a write.
      if ((await database.select((db) => due(db, key, 1))).length === 0) return [];
      const first_attempt_at = sql<string>`coalesce(first_attempt_at, ${now()})`;
      const rows = await update(key, (notices, tx) =>
        notices
          .set((eb) => ({ claimed_until, first_attempt_at, attempts: eb("attempts", "+", 1) }))
          .where("id", "in", due(tx, key, limit)),
      );
      return rows.map(claimedOf);
    },
    extendClaim: async (notice, claimed_until) =>
      (await update(notice, ifStillClaimed(notice, { claimed_until }))).length > 0,
    async finishAttempt(notice, result) {
      const changes: Partial<Row> =
        result.error === undefined
          ? { status: "sent", sent_at: now(), error: null }
          : {
              status: result.retryAt ? "retrying" : "failed",
              error: result.error,
              next_attempt_at: result.retryAt ?? null,
            };
      await update(
        notice,
        ifStillClaimed(notice, { claimed_until: "", next_attempt_at: null, ...changes }),
        rescheduleLater,
      );
    },
    async retry(tenant, id) {
      const found = await find(tenant, id);
      if (!found) return undefined;
      const makeDue = (notices: Update): Update =>
        notices
          .set({ status: "retrying", next_attempt_at: now(), first_attempt_at: null })
          .where("id", "=", id)
          .where("status", "in", ["retrying", "failed"]);
      const [row = found] = await update(found, makeDue, rescheduleLater);
      return noticeOf(row);
    },
    list: (query) => database.read((db) => listNotices(db, query)),
    async backlog({ tenant, notifier }) {
      const [row] = await database.select((db) =>
        db
          .selectFrom("notices")
          .select((eb) => [eb.fn.countAll().as("count"), eb.fn.min("created_at").as("oldestAt")])
          .where((eb) => eb.and({ tenant, notifier }))
          .where("next_attempt_at", "is not", null),
      );
      return { waiting: Number(row?.count), oldestAt: row?.oldestAt ?? undefined };
    },
  };
}
