import { afterAll, beforeAll, expect, it } from "vitest";
import type { Store } from "../../src/core/store.ts";
import { openStore } from "../../src/store/open-store.ts";
import { accepted, finished, key, log, toolCall } from "../store/entries.ts";
import { opsClient } from "./client.ts";

let store: Store;
const hoursAgo = (hours: number) => new Date(Date.now() - hours * 3_600_000).toISOString();
const connect = () => opsClient("kpi", { kpi: store.kpi });

beforeAll(async () => {
  store = await openStore({ file: ":memory:" });
  const local = key("t", "local");
  await log(store, local, "old", [accepted(), finished()], hoursAgo(50));
  await log(store, local, "r1", [accepted({ expert: "generalist" }), finished("failed", 40)], hoursAgo(3));
  await log(store, local, "r2", [accepted(), toolCall({ outcome: "unavailable" }), finished()], hoursAgo(0));
  await log(store, local, "r3", [accepted(), toolCall({ name: "add", server: "maths" }), finished()], hoursAgo(0));
  await log(store, key("t", "acme"), "r", [accepted(), finished()], hoursAgo(0));
});
afterAll(() => store.close());

it("reports the local tenant's last day, busiest expert first, when given no arguments", async () => {
  expect(await (await connect()).call("runs")).toMatchObject({
    runs: 3,
    errorPercent: 33.3,
    inputTokens: 21,
    latencyMs: { p50: 10, max: 40 },
    groups: [
      { expert: "sentinel", runs: 2 },
      { expert: "generalist", errorPercent: 100 },
    ],
  });
});

it("keeps to the tenant and the window", async () => {
  const { call } = await connect();
  expect(await call("runs", { tenant_id: "acme" })).toMatchObject({ runs: 1 });
  expect(await call("tool_calls", { tenant_id: "acme" })).toMatchObject({ calls: 0, groups: [] });
  expect(await call("runs", { window: "7d" })).toMatchObject({ runs: 4 });
  expect(await call("runs", { window: "90m", until: hoursAgo(2) })).toMatchObject({ runs: 1, failed: 1 });
  expect(await call("runs", { since: hoursAgo(51).slice(0, 10) })).toMatchObject({ runs: 4 });
});

it("keeps the latest periods when there are too many", async () => {
  const report = await (await connect()).call("runs", { until: hoursAgo(1), window: "7d", group_by: "hour", limit: 1 });
  expect(report).toMatchObject({ runs: 2, groupCount: 2, groups: [{ failed: 1 }] });
});

it("reports the calls to one server", async () => {
  expect(await (await connect()).call("tool_calls", { server: "logs" })).toMatchObject({
    calls: 1,
    groups: [{ tool: "logs__search", outcomes: { unavailable: 1 }, errorPercent: 100 }],
  });
});

it.each([
  [{ window: "yesterday" }, "window"],
  [{ since: "2026-01-01 10:00" }, "since"],
  [{ since: "2026-01-02", until: "2026-01-01" }, "before until"],
  [{ tenant: "acme" }, "tenant"],
])("refuses %j", async (input, named) => {
  expect(await (await connect()).failure("runs", input)).toContain(named);
});
