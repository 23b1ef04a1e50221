import { afterAll, beforeAll, expect, it, vi } from "vitest";
import type { Store } from "../../../src/core/store.ts";
import type { Engine } from "../../../src/store/database.ts";
import { openPostgres } from "../../../src/store/postgres/engine.ts";
import { sqlStore } from "../../../src/store/sql-store.ts";
import { at } from "../../store/entries.ts";
import { query, startPostgres } from "./postgres-server.ts";

// Each table has 10,000 rows, few enough for ANALYZE to read them all. What a filter looks for is in the oldest 20.
const ROWS = `from (select n, n::text as id, n <= 20 as rare, '2026-01-01T00:00:00.000Z' as time
  from generate_series(1, 10000) as n) as made`;
const or = (rare: string, common: string) => `case when rare then '${rare}' else '${common}' end`;
const FILL = `
  insert into threads (tenant, thread_id, owner, expert, title, created_at, updated_at, shared, incident)
    select 'acme', lpad(id, 5, '0'), 'ann', 'x', '', time, time, 'true', ${or("firing", "resolved")} ${ROWS};
  insert into writes (tenant, id, thread_id, run_id, seq, call_id, expert, server, tool, arguments, caller, approved_by,
      outcome, started_at)
    select 'acme', id, id, id, n, id, 'x', ${or("rare", "ops")}, 'drop', '{}', ${or("rare", "ann")},
      ${or('[\n "bob"\n]', "[]")}, ${or("unknown", "ok")}, time ${ROWS};
  insert into write_readers select 'acme', ${or("user:bob", "role:sre")}, time, n, id ${ROWS};
  insert into receipts (tenant, trigger_name, id, received_at, outcome, count, is_told)
    select 'acme', 'alerts', lpad(id, 5, '0'), time, ${or("rate", "run")}, 1, 0 ${ROWS};
  insert into notices (tenant, thread_id, id, seq, notifier, recipient, type, created_at, status, attempts,
      next_attempt_at, claimed_until)
    select 'acme', id, id, n, ${or("rare", "hook")}, '{}', 'run.finished', time, ${or("failed", "pending")}, 0,
      nullif(${or("", at(0))}, ''), '' ${ROWS};
  analyze`;

let postgres: Awaited<ReturnType<typeof startPostgres>>;
let [url, engine, store]: [string?, Engine?, Store?] = [];
beforeAll(async () => {
  postgres = await startPostgres();
  url = await postgres.newDatabase();
  engine = await openPostgres(url);
  store = sqlStore(engine);
  await query(url, FILL);
});
afterAll(async () => {
  await store?.close();
  await postgres?.stop();
});

function rowsIn(step): number {
  const own = step["Relation Name"] ? step["Actual Rows"] + (step["Rows Removed by Filter"] ?? 0) : 0;
  return (step.Plans ?? []).reduce((sum, inner) => sum + rowsIn(inner), own * step["Actual Loops"]);
}

/** How many rows of tables the server reads for the queries of `work`. */
async function rowsReadBy(work: () => Promise<unknown>): Promise<number> {
  const spy = vi.spyOn(engine.db, "executeQuery");
  await work();
  const queries = spy.mock.calls.map(([compiled]) => compiled);
  spy.mockRestore();
  let rows = 0;
  for (const { sql, parameters } of queries) {
    const [result] = await query(url, `explain (analyze, format json) ${sql}`, parameters);
    rows += rowsIn(result["QUERY PLAN"][0].Plan);
  }
  return rows;
}

const page = { tenant: "acme", limit: 10 };
const reader = { user: "bob", roles: ["lead"], experts: ["x"] };

it.each([
  ["a user's writes", () => store.writes.list({ ...page, user: "rare" })],
  ["a server's writes", () => store.writes.list({ ...page, server: "rare" })],
  ["unknown writes", () => store.writes.list({ ...page, reader, outcome: "unknown" })],
  ["a call's write", () => store.writes.list({ ...page, reader, callId: "1" })],
  ["the writes of a member who sees few", () => store.writes.list({ ...page, reader })],
  ["firing incidents", () => store.threads({ ...page, incident: "firing" })],
  ["a member's firing incidents", () => store.threads({ ...page, reader, incident: "firing" })],
  ["receipts with one outcome", () => store.triggers.receipts({ ...page, outcome: "rate" })],
  ["failed notices", () => store.notices.list({ ...page, status: "failed" })],
  ["a notifier's notices", () => store.notices.list({ ...page, notifier: "rare" })],
  ["a thread's notices", () => store.notices.list({ ...page, threadId: "1" })],
  ["a notice that is due", () => store.notices.claim({ tenant: "acme", notifier: "hook" }, 1, at(1))],
])("finds %s without reading the other rows", async (_what, work) => {
  const rows = await rowsReadBy(work);
  expect(rows).toBeGreaterThan(0);
  expect(rows).toBeLessThan(200);
});
