import { type ExpressionBuilder, sql } from "kysely";
import { BelayError } from "../core/errors.ts";
import type { Interrupt, RunStatus } from "../core/events.ts";
import { NO_SERVER } from "../core/kpi.ts";
import type { EntryOf, LogEntry, ThreadKey } from "../core/log.ts";
import type { StateUpdate } from "../core/state.ts";
import type { Usage } from "../core/usage.ts";
import { isObject, listOf } from "../util/json.ts";
import { decodeJson, encodeJson } from "../util/json-text.ts";
import { head } from "../util/text.ts";
import { applyAlerts, openIncident } from "./incidents.ts";
import { storedNames } from "./name-lists.ts";
import { type Db, execute, insert, prepared, storedTime } from "./query.ts";
import type { Tables } from "./tables.ts";

const TITLE_LENGTH = 80;

type Where = ThreadKey & { runId: string; seq: number; time: string };

const inThread = (at: Where): { tenant: string; thread_id: string } => ({ tenant: at.tenant, thread_id: at.threadId });

/** Selects the run's row if the run is still open, so that a late entry cannot reopen a run that has ended. */
const openRun = (at: Where) => (eb: ExpressionBuilder<Tables, "runs">) =>
  eb.and({ ...inThread(at), run_id: at.runId }).and("ended_at", "is", null);

const upsertThread = prepared((db, at: Where & { user: string; expert: string; title: string }) =>
  db
    .insertInto("threads")
    .values({
      ...inThread(at),
      owner: at.user,
      expert: at.expert,
      title: at.title,
      created_at: at.time,
      updated_at: at.time,
    })
    .onConflict((conflict) =>
      conflict.columns(["tenant", "thread_id"]).doUpdateSet({
        expert: at.expert,
        title: sql`coalesce(nullif(threads.title, ''), excluded.title)`,
        updated_at: at.time,
      }),
    ),
);

const touchThread = prepared((db, at: Where) =>
  db
    .updateTable("threads")
    .set({ updated_at: at.time })
    .where((eb) => eb.and(inThread(at))),
);

const setStatus = prepared((db, at: Where & { status: RunStatus; replica?: string }) =>
  db.updateTable("runs").set({ status: at.status, replica: at.replica }).where(openRun(at)),
);

const endRun = prepared((db, at: Where & Usage & { status: RunStatus; ms: number }) =>
  db
    .updateTable("runs")
    .set({
      status: at.status,
      replica: sql`null`,
      last_seq: at.seq,
      ended_at: at.time,
      duration_ms: at.ms,
      input_tokens: at.inputTokens,
      output_tokens: at.outputTokens,
      cached_input_tokens: at.cachedInputTokens,
      reasoning_tokens: at.reasoningTokens,
      cost_usd: at.costUsd,
    })
    .where(openRun(at)),
);

const selectRun = prepared((db, at: Where) =>
  db.selectFrom("runs").select(["expert", "caller"]).where("tenant", "=", at.tenant).where("run_id", "=", at.runId),
);

const dropQuestions = prepared((db, at: Where) =>
  db.deleteFrom("interrupts").where((eb) => eb.and({ ...inThread(at), run_id: at.runId })),
);

/** Rounds a figure for the KPIs. A figure that a provider left out or garbled counts as 0, and never fails the write. */
const whole = (figure = 0): number => (Number.isFinite(figure) ? Math.round(figure) : 0);

function titleOf(input: StateUpdate): string {
  // The last user message is the question, since a client that keeps its own history sends that history first.
  const asked = [input.messages].flat().findLast((message) => isObject(message) && message.role === "user");
  if (!isObject(asked) || typeof asked.content !== "string") return "";
  const [file] = listOf(asked.attachments);
  return head(!asked.content.trim() && isObject(file) ? String(file.name) : asked.content, TITLE_LENGTH);
}

async function accepted(tx: Db, at: Where, entry: EntryOf<"run.accepted">): Promise<void> {
  const { user, expert, idempotency, input = {} } = entry;
  const { key: idempotency_key, fingerprint } = idempotency ?? {};
  const run = { ...inThread(at), run_id: at.runId, seq: at.seq, caller: user, expert, idempotency_key, fingerprint };
  if (!(await insert(tx, "runs", { ...run, status: "queued" }, { orSkip: true }))) {
    throw (await selectRun(tx, at)).rows.length > 0
      ? new BelayError("store_conflict", `There already is a run "${at.runId}". Give each run an id of its own.`)
      : new BelayError("idempotency_mismatch", "This idempotency key was used for another request. Send a new key.");
  }
  await upsertThread(tx, { ...at, user, expert, title: titleOf(input) });
}

async function finished(tx: Db, at: Where, { status, durationMs, usage }: EntryOf<"run.finished">): Promise<void> {
  if (status === "interrupted") {
    await setStatus(tx, { ...at, status });
  } else {
    await endRun(tx, {
      ...at,
      status,
      ms: whole(durationMs),
      inputTokens: whole(usage.inputTokens),
      outputTokens: whole(usage.outputTokens),
      cachedInputTokens: whole(usage.cachedInputTokens) || undefined,
      reasoningTokens: whole(usage.reasoningTokens) || undefined,
      costUsd: Number.isFinite(usage.costUsd) ? usage.costUsd : undefined,
    });
    await dropQuestions(tx, at);
  }
  await touchThread(tx, at);
}

async function called(tx: Db, at: Where, call: EntryOf<"tool.finished">): Promise<void> {
  const [run] = (await selectRun(tx, at)).rows;
  if (!run) return;
  await insert(tx, "tool_calls", {
    ...inThread(at),
    seq: at.seq,
    expert: run.expert,
    tool: call.name,
    server: call.server ?? NO_SERVER,
    outcome: call.outcome,
    retries: Math.max(0, whole(call.attempts) - 1),
    duration_ms: whole(call.durationMs),
    ended_at: at.time,
  });
}

async function asked(tx: Db, at: Where, { interrupt }: EntryOf<"interrupt">): Promise<void> {
  const [run] = (await selectRun(tx, at)).rows;
  if (!run) return;
  const question = {
    ...inThread(at),
    owner: run.caller,
    expert: run.expert,
    interrupt_id: interrupt.id,
    seq: at.seq,
    run_id: at.runId,
    role: interrupt.role ?? null,
    expires_at: interrupt.expiresAt === undefined ? null : storedTime(interrupt.expiresAt),
    created_at: at.time,
    body: encodeJson(interrupt),
  };
  await insert(tx, "interrupts", question, { orSkip: true });
}

async function answered(tx: Db, at: Where, { interruptId }: EntryOf<"answer">): Promise<void> {
  const drop = tx.deleteFrom("interrupts").where((eb) => eb.and({ ...inThread(at), interrupt_id: interruptId }));
  await execute(tx, drop);
  // The run has work to do again, and must be found if the process dies before it starts.
  const wake = tx.updateTable("runs").set({ status: "queued" }).where(openRun(at)).where("status", "=", "interrupted");
  await execute(tx, wake);
}

async function approved(tx: Db, at: Where, { interruptId, by }: EntryOf<"approval">): Promise<void> {
  const key = { ...inThread(at), interrupt_id: interruptId };
  const { rows } = await execute(
    tx,
    tx
      .selectFrom("interrupts")
      .select("body")
      .where((eb) => eb.and(key)),
  );
  for (const row of rows) {
    const question = decodeJson(row.body) as Interrupt;
    const body = encodeJson({ ...question, approvedBy: [...(question.approvedBy ?? []), by] });
    await execute(
      tx,
      tx
        .updateTable("interrupts")
        .set({ body })
        .where((eb) => eb.and(key)),
    );
  }
}

async function updated(tx: Db, at: Where, { title, shared }: EntryOf<"thread.updated">): Promise<void> {
  const changes = { title, shared: shared === false ? null : shared && storedNames(shared), updated_at: at.time };
  await execute(
    tx,
    tx
      .updateTable("threads")
      .set(changes)
      .where((eb) => eb.and(inThread(at))),
  );
}

async function spent(tx: Db, tenant: string, entry: EntryOf<"model.started" | "model.finished">): Promise<void> {
  await (await import("./spend.ts")).countSpend(tx, tenant, entry);
}

/** Updates the tables that are derived from the log (threads, runs, calls, questions, incidents, spend) with one more entry. */
export function project(tx: Db, { tenant, threadId }: ThreadKey, entry: LogEntry): Promise<unknown> | undefined {
  const at = (): Where => ({ tenant, threadId, runId: entry.runId, seq: entry.seq, time: storedTime(entry.time) });
  switch (entry.type) {
    case "run.accepted":
      return accepted(tx, at(), entry);
    case "run.started":
      return setStatus(tx, { ...at(), status: "running", replica: entry.replica });
    case "run.suspended":
      return setStatus(tx, { ...at(), status: "running" });
    case "run.finished":
      return finished(tx, at(), entry);
    case "model.started":
      return entry.day && spent(tx, tenant, entry);
    case "model.finished":
      return entry.correction && spent(tx, tenant, entry);
    case "tool.finished":
      return called(tx, at(), entry);
    case "interrupt":
      return asked(tx, at(), entry);
    case "answer":
      return answered(tx, at(), entry);
    case "approval":
      return approved(tx, at(), entry);
    case "thread.updated":
      return updated(tx, at(), entry);
    case "incident.opened":
      return upsertThread(tx, { ...at(), user: entry.user, expert: entry.expert, title: entry.title }).then(() =>
        openIncident(tx, at(), entry),
      );
    case "alerts":
      return applyAlerts(tx, at(), entry);
    case "note":
      return touchThread(tx, at());
    default:
      return undefined;
  }
}
