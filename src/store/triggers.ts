import { sql } from "kysely";
import { z } from "zod";
import type { Page } from "../core/page.ts";
import type { Receipt, TriggerKey, TriggerStore } from "../core/triggers.ts";
import type { Database } from "./database.ts";
import { addReceipt, keepRecoveries, NO_THREAD } from "./incidents.ts";
import { parseCursor, toPage } from "./page.ts";
import { type Db, execute, withoutNulls } from "./query.ts";

/** SQLite and PostgreSQL both limit the number of values in one statement. */
const VALUES_PER_QUERY = 500;

const receiptCursor = z.tuple([z.iso.datetime(), z.string()]);
const columnsOf = ({ tenant, trigger }: TriggerKey): { tenant: string; trigger_name: string } => ({
  tenant,
  trigger_name: trigger,
});

async function inBatches<Row>(values: readonly string[], query: (batch: string[]) => Promise<Row[]>): Promise<Row[]> {
  const rows: Row[] = [];
  for (let at = 0; at < values.length; at += VALUES_PER_QUERY) {
    rows.push(...(await query(values.slice(at, at + VALUES_PER_QUERY))));
  }
  return rows;
}

async function listReceipts(db: Db, filter: Parameters<TriggerStore["receipts"]>[0]): Promise<Page<Receipt>> {
  const { tenant, trigger: trigger_name, outcome, cursor, limit } = filter;
  const title = sql<string | null>`(select title from threads where threads.tenant = receipts.tenant
    and threads.thread_id = receipts.thread_id and threads.trigger_name = receipts.trigger_name)`;
  let query = db
    .selectFrom("receipts")
    .select(["id", "trigger_name as trigger", "received_at as receivedAt", "outcome", "count", "detail"])
    .select(["thread_id as threadId", title.as("title"), "run_id as runId"])
    .where((eb) => eb.and({ tenant, trigger_name, outcome }))
    .orderBy("received_at", "desc")
    .orderBy("id", "desc");
  if (cursor !== undefined) {
    query = query.where((eb) =>
      eb(eb.refTuple("received_at", "id"), "<", eb.tuple(...parseCursor(cursor, receiptCursor))),
    );
  }
  const { rows } = await execute(db, query.limit(limit + 1));
  return toPage(rows.map(withoutNulls), limit, ({ receivedAt, id }) => [receivedAt, id]);
}

export function triggerStore(database: Database): TriggerStore {
  const write = (trigger: TriggerKey, work: (tx: Db) => Promise<unknown>): Promise<unknown> =>
    database.write(["trigger", trigger.tenant, trigger.trigger], work);
  const incidentsOf = (db: Db, trigger: TriggerKey, group_key: string) =>
    db
      .selectFrom("incidents")
      .select(["thread_id as threadId", "number", "seq", "firing", "resolved_at as resolvedAt"])
      .where((eb) => eb.and({ ...columnsOf(trigger), group_key }))
      .orderBy("number", "desc");
  return {
    async latestIncident(trigger, group) {
      const [row] = await database.select((db) => incidentsOf(db, trigger, group).limit(1));
      return row && withoutNulls(row);
    },
    async firingIncidents(trigger, group) {
      return (await database.select((db) => incidentsOf(db, trigger, group).where("firing", ">", 0))).map(withoutNulls);
    },
    async keepRecoveries(trigger, recoveries) {
      await write(trigger, (tx) => keepRecoveries(tx, trigger, recoveries));
    },
    async knownAlerts(trigger, keys) {
      const group = sql<string>`(select group_key from incidents
        where incidents.tenant = alerts.tenant and incidents.thread_id = alerts.thread_id)`;
      const rows = await inBatches(keys, (batch) =>
        database.select((db) =>
          db
            .selectFrom("alerts")
            .select(["key", "is_firing", "changed_at as changedAt", "thread_id as threadId", group.as("group")])
            .where((eb) => eb.and(columnsOf(trigger)))
            .where("key", "in", batch),
        ),
      );
      return rows.map(({ is_firing, threadId, group, ...alert }) => ({
        ...alert,
        isFiring: is_firing === 1,
        ...(threadId !== NO_THREAD && { threadId, group }),
      }));
    },
    async firingAmong({ tenant, threadId: thread_id }, subjects) {
      const rows = await inBatches(subjects, (batch) =>
        database.select((db) =>
          db
            .selectFrom("alerts")
            .select("subject")
            .where((eb) => eb.and({ tenant, thread_id, is_firing: 1 }))
            .where("subject", "in", batch),
        ),
      );
      return rows.map(({ subject }) => subject);
    },
    nextRunNumber: (trigger, max, since) =>
      database.read(async (db) => {
        const runs = db
          .selectFrom("receipts")
          .select(["run_number", "received_at"])
          .where((eb) => eb.and(columnsOf(trigger)))
          .where("run_number", "is not", null);
        const [latest] = (await execute(db, runs.orderBy("run_number", "desc").limit(1))).rows;
        const next = (latest?.run_number ?? 0) + 1;
        const [oldest] = next > max ? (await execute(db, runs.where("run_number", "=", next - max))).rows : [];
        return max === 0 || (oldest && oldest.received_at > since) ? undefined : next;
      }),
    async lastTold(trigger, outcome) {
      const [row] = await database.select((db) =>
        db
          .selectFrom("receipts")
          .select(["id", "received_at as receivedAt"])
          .where((eb) => eb.and({ ...columnsOf(trigger), outcome }))
          .where("is_told", "=", sql.lit(1))
          .orderBy("received_at", "desc")
          .limit(1),
      );
      return row;
    },
    async record(trigger, receipt) {
      await write(trigger, (tx) => addReceipt(tx, trigger, receipt, new Date().toISOString()));
    },
    receipts: (query) => database.read((db) => listReceipts(db, query)),
    async counts(trigger, since) {
      const rows = await database.select((db) =>
        db
          .selectFrom("receipts")
          .select((eb) => ["outcome", eb.fn.sum("count").as("total")])
          .where((eb) => eb.and(columnsOf(trigger)))
          .where("received_at", ">=", since)
          .groupBy("outcome"),
      );
      return Object.fromEntries(rows.map(({ outcome, total }) => [outcome, Number(total)]));
    },
    async saveSchedule(trigger, settings) {
      const row = { ...columnsOf(trigger), ...settings, done_until: new Date().toISOString() };
      const isKept = sql`schedules.timing = excluded.timing or schedules.done_until > excluded.done_until`;
      const done_until = sql<string>`case when ${isKept} then schedules.done_until else excluded.done_until end`;
      await write(trigger, (tx) =>
        execute(
          tx,
          tx
            .insertInto("schedules")
            .values(row)
            .onConflict((conflict) =>
              conflict.columns(["tenant", "trigger_name"]).doUpdateSet({ ...settings, done_until }),
            ),
        ),
      );
    },
    async schedule(trigger) {
      const [row] = await database.select((db) =>
        db
          .selectFrom("schedules")
          .select(["version", "done_until as doneUntil"])
          .where((eb) => eb.and(columnsOf(trigger))),
      );
      return row;
    },
  };
}
