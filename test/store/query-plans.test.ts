import { CompiledQuery } from "kysely";
import { afterAll, beforeAll, expect, it, vi } from "vitest";
import type { Store } from "../../src/core/store.ts";
import type { Engine } from "../../src/store/database.ts";
import { sqlStore } from "../../src/store/sql-store.ts";
import { openSqlite } from "../../src/store/sqlite/open.ts";
import { accepted, answer, at, finished, key, log, question, started, toolCall } from "./entries.ts";

// Belay never runs ANALYZE, so SQLite plans a query the same way for two threads as for a million.
let engine: Engine;
let store: Store;
const t = key("t");
const page = { tenant: "acme", limit: 1 };
const trigger = { tenant: "acme", trigger: "alerts" };
const notifier = { tenant: "acme", notifier: "hook" };
const window = { tenant: "acme", since: at(0), until: at(9) };

beforeAll(async () => {
  engine = await openSqlite(":memory:");
  store = sqlStore(engine);
  for (const id of ["t", "u"]) await log(store, key(id), id, [accepted(), question("q")]);
});
afterAll(() => store.close());

/** The steps of the plans of all queries that `work` runs. */
async function planOf(work: () => Promise<unknown>): Promise<string> {
  const writer = await engine.write(undefined, async (tx) => tx);
  const spies = [engine.db, writer].map((db) => vi.spyOn(db, "executeQuery"));
  await work();
  const queries = spies.flatMap((spy) => spy.mock.calls.map(([query]) => query as CompiledQuery));
  vi.restoreAllMocks();
  const plans = await Promise.all(
    queries.map(({ sql, parameters }) =>
      engine.db.executeQuery(CompiledQuery.raw(`explain query plan ${sql}`, [...parameters])),
    ),
  );
  return plans.flatMap(({ rows }) => rows.map((row) => row.detail)).join("\n");
}

const nextPage = async (list, query) => list({ ...query, cursor: (await list(query)).nextCursor });

it.each([
  ["a run's entries", () => store.read(t, { runId: "t", after: 1 }), "(thread=? AND seq>? AND seq<?)"],
  ["a whole run", () => store.read(t, { runId: "t" }), "(thread=? AND seq>? AND seq<?)"],
  ["a thread's tail", () => store.read(t, { after: 1 }), "(thread=? AND seq>?)"],
  ["a thread's status", () => store.thread(t), "runs_open (tenant=? AND thread_id=?)"],
  ["threads", () => nextPage(store.threads, page), "threads_by_tenant (tenant=? AND (updated_at,thread_id)<(?,?))"],
  ["a user's threads", () => nextPage(store.threads, { ...page, user: "ann" }), "owner=? AND (updated_at,thread_id)<"],
  ["an expert's threads", () => store.threads({ ...page, expert: "x" }), "threads_by_expert (tenant=? AND expert=?)"],
  ["a user's threads with an expert", () => store.threads({ ...page, user: "a", expert: "x" }), "threads_by_owner"],
  ["shared threads", () => store.threads({ ...page, shared: true }), "threads_shared (tenant=?)"],
  ["writes", () => store.writes.list({ ...page, since: at(0) }), "writes_by_tenant (tenant=? AND started_at>?)"],
  ["a user's writes", () => store.writes.list({ ...page, user: "ann" }), "writes_by_caller"],
  ["writes by outcome", () => store.writes.list({ ...page, outcome: "unknown" }), "writes_by_outcome"],
  ["a server's writes", () => store.writes.list({ ...page, server: "ops" }), "writes_by_server"],
  ["a call's write", () => store.writes.list({ ...page, callId: "c", outcome: "unknown" }), "writes_by_call "],
  ["a write", () => store.writes.list({ ...page, id: "w" }), "(tenant=? AND id=?)"],
  ["a run", () => store.run("acme", "t"), "(tenant=? AND run_id=?)"],
  ["a run by its key", () => store.runByIdempotencyKey("acme", "ann", "k"), "caller=? AND idempotency_key=?)"],
  ["questions", () => nextPage(store.interrupts, page), "(tenant=? AND (created_at,thread_id,seq)>(?,?,?))"],
  ["expired questions", () => store.threadsWithExpiredQuestions(at(1)), "interrupts_by_expiry (expires_at<?)"],
  ["idle threads", () => store.idleThreads(at(1), 9), "threads_by_age (updated_at<?)"],
  [
    "a trigger's threads",
    () => store.threads({ ...page, trigger: "x" }),
    "threads_by_trigger (tenant=? AND trigger_name=?)",
  ],
  ["incidents", () => store.threads({ ...page, incident: "any" }), "threads_incidents (tenant=?)"],
  ["firing incidents", () => store.threads({ ...page, incident: "firing" }), "threads_by_incident"],
  ["a group's incident", () => store.triggers.latestIncident(trigger, "g"), "trigger_name=? AND group_key=?)"],
  ["its firing incidents", () => store.triggers.firingIncidents(trigger, "g"), "trigger_name=? AND group_key=?)"],
  ["early recoveries", () => store.triggers.keepRecoveries(trigger, []), "thread_id=? AND is_firing=?)"],
  ["alerts", () => store.triggers.knownAlerts(trigger, ["a", "b"]), "trigger_name=? AND key=?)"],
  ["firing alerts", () => store.triggers.firingAmong(t, ["a", "b"]), "is_firing=? AND subject=?)"],
  ["the next run's number", () => store.triggers.nextRunNumber(trigger, 0, at(0)), "receipts_by_run"],
  ["when the team was told", () => store.triggers.lastTold(trigger, "rate"), "receipts_told"],
  ["receipts", () => store.triggers.receipts(page), "receipts_by_tenant"],
  ["a trigger's receipts", () => store.triggers.receipts({ ...page, ...trigger }), "receipts_by_trigger"],
  ["receipts by outcome", () => store.triggers.receipts({ ...page, outcome: "rate" }), "receipts_by_outcome"],
  ["failed notices", () => store.notices.list({ ...page, status: "failed" }), "notices_by_status"],
  ["a notifier's notices", () => store.notices.list({ ...page, ...notifier }), "notices_by_notifier"],
  ["a thread's notices", () => store.notices.list({ ...page, threadId: "t" }), "notices_by_thread"],
  ["notices that hold up others", () => store.notices.claim(notifier, 1, at(1)), "notices_unsent"],
  ["notices", () => store.notices.list(page), "notices_by_tenant"],
  [
    "due notices",
    () => store.notices.claim(notifier, 1, at(1)),
    "notices_due (tenant=? AND notifier=? AND next_attempt_at<?)",
  ],
  ["waiting notices", () => store.notices.backlog(notifier), "COVERING INDEX notices_due"],
  ["claimed threads", () => store.claims(), "INDEX runs_open"],
  ["unfinished threads", () => store.unfinishedThreads(), "INDEX runs_open"],
])("finds %s through an index, without sorting", async (_what, work, step) => {
  const plan = await planOf(work);
  expect(plan).toContain(step);
  expect(plan).not.toMatch(/TEMP B-TREE|SCAN (?!.*runs_open)/);
});

it("begins with the few threads that can match, and not with all of a tenant's", async () => {
  const reader = { user: "bob", roles: ["sre"], experts: ["sentinel"] };
  for (const [filter, step] of [
    [{ reader }, /threads_by_owner.*threads_shared/s],
    [{ q: "rare" }, /SEARCH threads USING INTEGER PRIMARY KEY/],
    [{ q: "rare", reader }, /SEARCH threads USING INTEGER PRIMARY KEY/],
    [{ status: "interrupted" }, /threads_by_name \(tenant=\? AND thread_id=\?\)/],
  ]) {
    const plan = await planOf(() => store.threads({ ...page, ...filter }));
    expect(plan).toMatch(step);
    expect(plan).not.toContain("threads_by_tenant");
  }
});

it("begins with the writes that a member may be able to see, and the incidents that are firing", async () => {
  const reader = { user: "bob", roles: ["sre"], experts: ["sentinel"] };
  const write = { type: "tool.started", callId: "c", name: "drop", arguments: {}, safe: false, approvedBy: ["bob"] };
  await log(store, key("written"), "w", [accepted(), write]);
  const plan = await planOf(() => store.writes.list({ ...page, reader }));
  expect(plan).toMatch(/writes_by_caller.*SEARCH r .*\(tenant=\? AND reader=\?\)/s);
  expect(plan).not.toContain("writes_by_tenant");
  expect(await planOf(() => store.threads({ ...page, reader, incident: "firing" }))).toContain("threads_by_incident");
});

it("reads only the window's rows for KPIs", async () => {
  for (const groupBy of [undefined, "expert", "hour"] as const) {
    for (const kpi of [store.kpi.runs, store.kpi.tools]) {
      const plan = await planOf(() => kpi({ ...window, expert: "sentinel", groupBy }));
      expect(plan).toContain("_by_end (tenant=? AND ended_at>? AND ended_at<?)");
    }
  }
});

it("touches only one thread's or one run's rows in order to append or delete", async () => {
  const facts = [accepted(), started, toolCall(), question("q"), finished("interrupted"), answer("q"), finished()];
  const steps = await planOf(() => log(store, key("new"), "r", facts).then(() => store.deleteThread(key("new"))));
  for (const step of steps.split("\n").filter((step) => !step.includes("SUBQUERY"))) {
    // The search index is read between two row ids.
    expect(step).toMatch(/^SEARCH .*\((thread=\?|tenant=\? AND (thread|run)_id=\?)|^SCAN search .*:><$/);
  }
});
