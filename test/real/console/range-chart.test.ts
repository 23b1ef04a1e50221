import axe from "axe-core";
import { expect, it } from "vitest";
import { listen } from "../../listen.ts";
import { startService } from "../../service.ts";
import { PHONE, textOf, withBrowser } from "./browser.ts";

const open = withBrowser();
const START = Date.parse("2025-03-01T10:00:00Z") / 1000;

/** An hour, minute by minute. A minute with no value is missing. */
const series = (pod, value) => ({
  metric: { __name__: "queue_depth", pod },
  values: Array.from({ length: 61 }, (_, minute) => [START + minute * 60, `${value(minute)}`]).filter(
    ([, text]) => text !== "undefined",
  ),
});

it("draws a range query's result, with its holes, and reads its values out by keyboard", async () => {
  const result = [
    series("<b>a</b>", (minute) => (minute < 30 ? 100 : 4000)),
    series("b".repeat(80), (minute) => (minute > 20 && minute < 40 ? undefined : 1500 + minute)),
  ];
  const reply = { status: "success", data: { resultType: "matrix", result }, warnings: ["a store is down"] };
  const backend = await listen((_request, response) => response.end(JSON.stringify(reply)));
  const { url, chat } = await startService({
    env: { PROMETHEUS_URL: backend.url },
    files: {
      "mcp-config/own.json": { mcpServers: { prometheus: { builtin: "prometheus" } } },
      "experts/probe.yaml": { name: "probe", prompt: "Look.", mcpServers: ["prometheus"] },
    },
  });
  await chat("prom.query_range query=queue_depth start=2025-03-01T10:00Z end=2025-03-01T11:00Z step=1m", {
    threadId: "t",
  });
  const { page } = await open(`${url}/#/threads/t`, { ...PHONE, timezoneId: "UTC", locale: "en-GB" });
  const chart = page.getByRole("figure", { name: "Chart of the range query" });
  await textOf(chart).toMatch(/10:00 11:00 Last value · The data is partial 4K queue_depth\{pod="<b>a<\/b>"\} 1\.56K/);
  const stretches = await chart
    .locator("path")
    .evaluateAll((paths) => paths.map((path) => path.getAttribute("d").split("M").length - 1));
  expect(stretches).toEqual([1, 2]);

  await chart.getByLabel("Time").press("Home");
  await textOf(chart).toMatch(/Near 10:00 .* 100 queue_depth.* 1\.5K queue_depth/);
  await chart.getByLabel("Time").fill("60");
  await textOf(chart).toMatch(/Near 10:30 .* 4K queue_depth.* – queue_depth/);
  expect(await chart.evaluate(({ scrollWidth, clientWidth }) => scrollWidth - clientWidth)).toBe(0);
  await page.evaluate(axe.source);
  expect((await page.evaluate(() => window.axe.run(".range-chart", { preload: false }))).violations).toEqual([]);
});
