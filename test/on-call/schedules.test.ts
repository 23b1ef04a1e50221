import { openStore } from "belay";
import { afterEach, expect, it, onTestFinished, vi } from "vitest";
import { assemble } from "../../src/belay.ts";
import { silentLogger } from "../../src/core/logger.ts";
import { Intake } from "../../src/triggers/intake.ts";
import { Receipts } from "../../src/triggers/receipts.ts";
import { Schedules } from "../../src/triggers/schedules.ts";
import { projectFolder } from "../service.ts";
import { call } from "../teams/team.ts";
import { onCallOptions, startAlone, startOnCall } from "./harness.ts";

const MINUTE = 60_000;
const schedule = (cron: string, rest = {}) => ({ type: "schedule", expert: "probe", cron, prompt: "Check.", ...rest });

afterEach(() => void vi.useRealTimers());

/** Stops the clock at `time`. Gives a function that starts a replica, which looks at the clock only when the test says so. */
async function stopClockAt(time: string) {
  vi.setSystemTime(time);
  const store = await openStore({ file: ":memory:" });
  onTestFinished(() => store.close());
  return async (triggers: object) => {
    const { options, model } = await onCallOptions({ triggers });
    const place = { store, dir: projectFolder().dir, env: {}, logger: silentLogger };
    const { belay, host } = await assemble({ ...options, ...place }, { briefly: true });
    onTestFinished(() => belay.close());
    const receipts = new Receipts(host);
    const schedules = new Schedules(host, new Intake(host, receipts), receipts);
    await schedules.tick();
    return {
      model,
      host,
      async tickAt(time: string | number) {
        vi.setSystemTime(time);
        await host.runs.expire(new AbortController().signal);
        await host.runs.settled();
        await schedules.tick();
        await host.runs.settled();
      },
      receipts: async () => (await store.triggers.receipts({ tenant: "acme", limit: 1000 })).items.reverse(),
    };
  };
}

it.each([
  ["2026-03-28T12:00:00Z", ["2026-03-29T01:00:00.000Z", "2026-03-30T00:30:00.000Z"]],
  ["2026-10-24T12:00:00Z", ["2026-10-25T00:30:00.000Z", "2026-10-26T01:30:00.000Z"]],
])("runs 02:30 in Oslo once on the night after %s, when the clocks change", async (from, times) => {
  const { tickAt, receipts } = await (await stopClockAt(from))({
    night: schedule("30 2 * * *", { timezone: "Europe/Oslo" }),
  });
  for (let minutes = 0; minutes < 48 * 60; minutes += 10) await tickAt(Date.parse(from) + minutes * MINUTE);
  expect(await receipts()).toMatchObject(times.map((receivedAt) => ({ outcome: "run", receivedAt })));
});

it("runs nothing until a slot that is 40 days away", async () => {
  const { tickAt, receipts } = await (await stopClockAt("2026-03-01T00:00:00Z"))({ rare: schedule("0 0 10 4 *") });
  for (const time of ["2026-03-01T00:00:01Z", "2026-03-27T00:00:00Z", "2026-04-09T23:59:59.999Z"]) await tickAt(time);
  expect(await receipts()).toEqual([]);
  await tickAt("2026-04-10T00:00:00Z");
  expect(await receipts()).toMatchObject([{ outcome: "run", title: "rare, 2026-04-10 00:00 UTC" }]);
});

it("runs each slot once among replicas, also if its thread is deleted", async () => {
  const start = await stopClockAt("2026-03-01T07:59:00Z");
  const replicas = [await start({ s: schedule("0 * * * *") }), await start({ s: schedule("0 * * * *") })];
  const [{ receipts, host }] = replicas;
  for (const time of ["08:00:00", "08:00:01", "09:00:00", "09:00:01"]) {
    await Promise.all(replicas.map(({ tickAt }) => tickAt(`2026-03-01T${time}Z`)));
    await host.store.deleteThread({ tenant: "acme", threadId: (await receipts()).at(-1).threadId });
  }
  expect((await receipts()).map(({ outcome }) => outcome)).toEqual(["run", "run"]);
});

it("leaves a slot to the replica that has the edited text, unless that one is gone", async () => {
  const start = await stopClockAt("2026-03-01T07:59:00Z");
  const old = await start({ s: schedule("0 * * * *", { prompt: "Old." }) });
  const edited = await start({ s: schedule("0 * * * *", { prompt: "New." }) });
  for (const { tickAt } of [old, edited, old]) await tickAt("2026-03-01T08:00:00Z");
  await old.tickAt("2026-03-01T08:01:00Z");
  expect([old.model.requests, edited.model.requests]).toMatchObject([[], [{ messages: [{ content: "New." }] }]]);
  await old.tickAt("2026-03-01T09:00:25Z");
  expect(old.model.requests).toHaveLength(1);
});

it("has missed nothing from before its times were changed", async () => {
  const start = await stopClockAt("2026-03-01T00:30:00Z");
  await start({ s: schedule("0 0 * * *") });
  vi.setSystemTime("2026-03-01T15:30:00Z");
  const { tickAt, receipts } = await start({ s: schedule("0 * * * *") });
  await tickAt("2026-03-01T16:00:00Z");
  expect(await receipts()).toMatchObject([{ outcome: "run", receivedAt: "2026-03-01T16:00:00.000Z" }]);
});

it("after six hours away, records each missed slot and makes one late run of each schedule, one after another", async () => {
  const hourly = Object.fromEntries(Array.from({ length: 10 }, (_, n) => [`s${n}`, schedule("0 * * * *")]));
  const start = await stopClockAt("2026-03-01T00:30:00Z");
  await start(hourly);
  vi.setSystemTime("2026-03-01T06:30:00Z");
  const { tickAt, receipts } = await start(hourly);
  for (let step = 1; step <= 40; step++) await tickAt(Date.now() + 4000);
  const [missed, runs] = await Promise.all(
    ["missed", "run"].map(async (wanted) => (await receipts()).filter(({ outcome }) => outcome === wanted)),
  );
  const detail = "Belay was down or behind for the 5 slots from 2026-03-01 01:00 UTC to 2026-03-01 05:00 UTC.";
  expect(missed).toMatchObject(Array(10).fill({ count: 5, detail }));
  expect(runs).toMatchObject(Array(10).fill({ detail: "This run was due at 2026-03-01 06:00 UTC." }));
  expect(new Set(runs.map(({ receivedAt }) => receivedAt)).size).toBe(10);
});

it("counts every slot of a long absence", async () => {
  const { tickAt, receipts } = await (await stopClockAt("2026-03-01T00:00:30Z"))({ s: schedule("* * * * *") });
  for (let round = 0; round < 5; round++) await tickAt("2026-03-01T10:00:01Z");
  const counts = (await receipts()).map(({ outcome, count }) => (outcome === "run" ? 0 : count));
  expect([counts.reduce((sum, count) => sum + count), counts.filter((count) => count === 0).length]).toEqual([599, 1]);
});

it.each([
  ["an approval", "restart", "completed"],
  ["a question with no time limit", "ask", "cancelled"],
])(
  "tells the team of %s, skips slots while it waits, and goes on when the wait has expired",
  async (_what, tool, ending) => {
    const settings = { prompt: call(tool), approvalTimeoutMs: 12 * MINUTE, notify: ["hook"] };
    const { tickAt, receipts, host } = await (await stopClockAt("2026-03-01T07:59:00Z"))({
      s: schedule("*/5 * * * *", settings),
    });
    for (const minute of ["00", "05", "10", "15"]) await tickAt(`2026-03-01T08:${minute}:00Z`);
    const all = await receipts();
    expect(all.map(({ outcome }) => outcome)).toEqual(["run", "busy", "busy", "run"]);
    expect(await host.store.run("acme", all[0].runId)).toMatchObject({ status: ending });
    const { items } = await host.store.notices.list({ tenant: "acme", threadId: all[0].threadId, limit: 10 });
    expect(items.map(({ type }) => type)).toEqual(["run.finished", "run.interrupted"]);
  },
);

it("is run by the service, which lists its next slot and takes no alerts for it", async () => {
  vi.setSystemTime("2026-03-02T06:59:00Z");
  const morning = schedule("0 8 * * 1-5", { timezone: "Europe/Oslo", notify: ["hook"] });
  const team = await startOnCall(startAlone, { triggers: { morning } });
  const listed = async () => (await team.root.get("/triggers")).body.triggers[1];
  await expect.poll(listed).toMatchObject({ name: "morning", nextRunAt: "2026-03-02T07:00:00.000Z" });
  expect((await team.post({}, { trigger: "morning" })).status).toBe(404);
  vi.setSystemTime("2026-03-02T07:00:00Z");
  expect(await team.receiver.has(1)).toMatchObject([
    { type: "run.finished", data: { trigger: "morning", status: "completed" } },
  ]);
  const [thread] = (await team.ann.get("/threads?trigger=morning")).body.threads;
  expect([thread.title, await team.ann.threadIds("?incident=any")]).toEqual([
    "morning, 2026-03-02 08:00 Europe/Oslo",
    [],
  ]);
});
