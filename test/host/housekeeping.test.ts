import { openStore } from "belay";
import { expect, it, onTestFinished } from "vitest";
import { silentLogger } from "../../src/core/logger.ts";
import { startService } from "../service.ts";
import { accepted, finished, key, log, toolCall } from "../store/entries.ts";

it("says once that the store is down, and once that it is back", async () => {
  const working = await openStore({ file: ":memory:" });
  onTestFinished(() => working.close());
  let attempts = 0;
  const store = {
    ...working,
    async threadsWithExpiredQuestions(now: string) {
      if (++attempts <= 3) throw new Error("the store is down");
      return working.threadsWithExpiredQuestions(now);
    },
  };
  const lines: string[] = [];
  const record = (level: string) => (_fields: object, message: string) => void lines.push(`${level} ${message}`);
  await startService({ store, logger: { ...silentLogger, warn: record("warn"), info: record("info") } });

  await expect.poll(() => attempts).toBeGreaterThan(5);
  expect(lines.filter((line) => line.includes("housekeeping"))).toEqual([
    "warn housekeeping cannot expire questions, and keeps trying: the store is down",
    "info housekeeping can expire questions again",
  ]);
});

it("removes writes and the figures of deleted threads only when each has reached its own age", async () => {
  const store = await openStore({ file: ":memory:" });
  onTestFinished(() => store.close());
  const sent = { type: "tool.started", callId: "call", name: "drop", arguments: {}, safe: false };
  for (const days of [5, 20, 40, 100]) {
    const time = new Date(Date.now() - days * 86_400_000).toISOString();
    await log(store, key(`t${days}`, "local"), `r${days}`, [accepted(), sent, toolCall(), finished()], time);
  }
  const { get } = await startService({ store, retention: { days: 10, writesDays: 30, kpiDays: 60 } });
  await expect.poll(async () => (await get("/threads")).body.threads).toMatchObject([{ id: "t5" }]);
  await expect
    .poll(async () => (await get("/writes")).body.writes)
    .toMatchObject([{ threadId: "t5" }, { threadId: "t20" }]);
  await expect
    .poll(async () => (await get("/kpi?since=2000-01-01T00:00:00Z")).body)
    .toMatchObject({ total: { runs: 3 }, byTool: [{ calls: 3 }] });
});
