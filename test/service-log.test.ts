import { PassThrough } from "node:stream";
import { expect, it } from "vitest";
import { serviceLog } from "../src/service-log.ts";

it("holds a bounded amount for a reader that is behind, and then says how many lines it dropped", async () => {
  const stream = new PassThrough();
  const logger = serviceLog("info", stream);
  for (let n = 0; n < 200; n++) logger.info({}, "x".repeat(100_000));
  expect(stream.writableLength).toBeLessThan(5_000_000);
  let text = "";
  stream.on("data", (chunk) => (text += chunk));
  await expect.poll(() => text.slice(-200)).toContain("were dropped");
  const lines = text.trim().split("\n");
  expect(lines.length - 1 + JSON.parse(lines.at(-1) ?? "").lines).toBe(200);
});
