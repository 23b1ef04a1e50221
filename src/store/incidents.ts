import { sql } from "kysely";
import { BelayError } from "../core/errors.ts";
import type { EntryOf, ThreadKey } from "../core/log.ts";
import { type AlertChange, LATE_COPY_MS, type NewReceipt, type TriggerKey } from "../core/triggers.ts";
import { newId } from "../util/ids.ts";
import { fromNow } from "../util/time.ts";
import { type Db, execute, insert } from "./query.ts";

// A trigger decides from what it has read, and another replica may have written since. The unique keys of these tables
// then refuse the whole transaction, and the trigger reads and decides again.

type Where = ThreadKey & { seq: number; time: string };

/** The `thread_id` of an alert whose recovery came first, and which so has no incident. */
export const NO_THREAD = "";

function requireFirst(isFirst: boolean, what: string): void {
  if (!isFirst) throw new BelayError("trigger_conflict", `Another request has just taken this ${what}.`);
}

export async function openIncident(tx: Db, at: Where, entry: EntryOf<"incident.opened">): Promise<void> {
  const thread = { tenant: at.tenant, thread_id: at.threadId };
  const { trigger: trigger_name, group: group_key, number, expert } = entry;
  const incident = { ...thread, trigger_name, group_key, number, expert, seq: 0, firing: 0 };
  requireFirst(await insert(tx, "incidents", incident, { orSkip: true }), "incident");
  await execute(
    tx,
    tx
      .updateTable("threads")
      .set({ trigger_name })
      .where((eb) => eb.and(thread)),
  );
}

export async function applyAlerts(tx: Db, at: Where, entry: EntryOf<"alerts">): Promise<void> {
  const { trigger, receipt, changes, firing, notice } = entry;
  const thread = { tenant: at.tenant, thread_id: at.threadId };
  for (const change of changes) await applyChange(tx, at, trigger, change);
  if (firing === 0) await endAlerts(tx, at);
  const resolved_at = firing ? null : sql<string>`coalesce(resolved_at, ${at.time})`;
  const state = { seq: at.seq, firing: firing ?? 0, resolved_at };
  await execute(
    tx,
    tx
      .updateTable("incidents")
      .set(state)
      .where((eb) => eb.and(thread)),
  );
  const incident = firing === undefined ? null : firing > 0 ? "firing" : "resolved";
  await execute(
    tx,
    tx
      .updateTable("threads")
      .set({ incident, updated_at: at.time })
      .where((eb) => eb.and(thread)),
  );
  await addReceipt(tx, { tenant: at.tenant, trigger }, receipt, at.time, notice !== undefined);
}

/** Ends the thread's alert about `subject`, or with no subject all of its alerts. */
async function endAlerts(tx: Db, { tenant, threadId: thread_id, time }: Where, subject?: string): Promise<void> {
  const ending = tx.updateTable("alerts").set({ is_firing: 0, changed_at: time });
  await execute(
    tx,
    ending.where((eb) => eb.and({ tenant, thread_id, is_firing: 1, subject })),
  );
}

async function applyChange(tx: Db, at: Where, trigger_name: string, change: AlertChange): Promise<void> {
  const { key = newId("alert"), subject, isFiring } = change;
  const alert = { tenant: at.tenant, trigger_name, key };
  const state = { thread_id: at.threadId, subject, is_firing: isFiring ? 1 : 0, changed_at: at.time } as const;
  await endAlerts(tx, at, subject);
  if ((await insert(tx, "alerts", { ...alert, ...state }, { orSkip: true })) || !isFiring) return;
  const fireAgain = tx
    .updateTable("alerts")
    .set(state)
    .where((eb) => eb.and({ ...alert, is_firing: 0 }))
    .where((eb) => eb.or([eb("thread_id", "!=", NO_THREAD), eb("changed_at", "<", fromNow(-LATE_COPY_MS))]));
  requireFirst((await execute(tx, fireAgain)).changed, "alert");
}

/** Also removes the trigger's earlier ones that are too old to hold an alert back. */
export async function keepRecoveries(
  tx: Db,
  { tenant, trigger: trigger_name }: TriggerKey,
  recoveries: readonly Required<AlertChange>[],
): Promise<void> {
  const kept = { tenant, trigger_name, thread_id: NO_THREAD, is_firing: 0 } as const;
  const expired = tx
    .deleteFrom("alerts")
    .where((eb) => eb.and(kept))
    .where("changed_at", "<", fromNow(-LATE_COPY_MS));
  await execute(tx, expired);
  const changed_at = new Date().toISOString();
  for (const { key, subject } of recoveries) {
    requireFirst(await insert(tx, "alerts", { ...kept, key, subject, changed_at }, { orSkip: true }), "alert");
  }
}

export async function addReceipt(
  tx: Db,
  { tenant, trigger: trigger_name }: TriggerKey,
  receipt: NewReceipt,
  received_at: string,
  isTold = false,
): Promise<void> {
  const { id, outcome, count = 1, detail, threadId: thread_id, runId: run_id, runNumber: run_number, slot } = receipt;
  const trigger = { tenant, trigger_name };
  if (slot !== undefined) {
    const advance = tx.updateTable("schedules").set({ done_until: slot }).where("done_until", "<", slot);
    requireFirst(
      (
        await execute(
          tx,
          advance.where((eb) => eb.and(trigger)),
        )
      ).changed,
      "slot",
    );
  }
  const row = { ...trigger, id, received_at, outcome, count, detail, thread_id, run_id, run_number };
  if (await insert(tx, "receipts", { ...row, is_told: isTold ? 1 : 0 }, { orSkip: true })) return;
  const add = tx.updateTable("receipts").set((eb) => ({ count: eb("count", "+", count), detail }));
  requireFirst(
    (
      await execute(
        tx,
        add.where((eb) => eb.and({ ...trigger, id })),
      )
    ).changed,
    "run number",
  );
}
