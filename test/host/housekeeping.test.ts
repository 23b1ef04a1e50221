import { openStore } from "belay";
import { expect, it, onTestFinished } from "vitest";
import { silentLogger } from "../../src/core/logger.ts";
import { startService } from "../service.ts";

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
