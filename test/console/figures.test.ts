import { END, list, START, StateGraph } from "belay";
import { describe, expect, it } from "vitest";
import { drawFlowchart } from "../../src/console/experts/flowchart.ts";
import { axisTop, slotsOf, windowStart } from "../../src/console/kpi/periods.ts";
import { formatDuration, formatPercent, showJson } from "../../src/console/ui/format.ts";
import { expertWith, startService } from "../service.ts";

describe("an expert's flowchart", () => {
  it("has every node and edge that the service wrote, with odd names and loops", async () => {
    const odd = 'say "hi" [#1] 検査';
    const graph = new StateGraph({ messages: list() })
      .addNode(odd, () => {})
      .addNode("again", () => {})
      .addEdge(START, odd)
      .addEdge(odd, "again")
      .addConditionalEdges("again", () => END, ["again", odd, END])
      .compile();
    const service = await startService({ experts: [expertWith({ build: async () => graph })] });
    const { boxes, arrows, width } = drawFlowchart((await service.get("/experts/probe")).body.outline);
    expect(arrows.map(({ from, to, conditional }) => [from, to, conditional])).toEqual([
      ["start", odd, false],
      [odd, "again", false],
      ["again", "again", true],
      ["again", odd, true],
      ["again", "end", true],
    ]);
    expect(boxes.map(({ y }) => y)).toEqual([...new Set(boxes.map(({ y }) => y))].sort((a, b) => a - b));
    for (const box of boxes) expect(box.x + box.width / 2).toBeLessThanOrEqual(width);
    for (const { path } of arrows) expect(path).toMatch(/^M[\d.,\sQL-]+$/);
  });
});

describe("the KPI charts", () => {
  it("have a slot for each period, also a quiet one", () => {
    const until = "2026-03-01T10:20:00.000Z";
    const row = { group: "2026-03-01T09:00:00.000Z" };
    const since = windowStart("hour", 3, Date.parse(until));
    expect(slotsOf({ since, until, period: "hour", byPeriod: [row] }).map((slot) => slot.row)).toEqual([
      undefined,
      row,
      undefined,
    ]);
  });

  it("end their axes on round numbers", () => {
    expect([0, 1, 3, 10, 81, 100, 4200].map(axisTop)).toEqual([2, 2, 4, 10, 100, 100, 6000]);
  });
});

describe("formats", () => {
  it("never round a duration up into the next unit's range", () => {
    expect([0, 999.6, 1250, 59_990, 125_000].map(formatDuration)).toEqual([
      "0 ms",
      "1 s",
      "1.3 s",
      "1 min",
      "2 min 5 s",
    ]);
  });

  it("give 0% only for none, and 100% only for all", () => {
    expect([0, 1 / 2149, 1e-7, 0.25, 1 - 1 / 2149, 1].map(formatPercent)).toEqual([
      "0%",
      "0.047%",
      "0.00001%",
      "25%",
      "99.953%",
      "100%",
    ]);
  });

  it("show the characters that would hide or reorder an argument", () => {
    const value = { index: "a\u202eb\u200b\u{e0041}é" };
    expect(showJson(value, 0)).toBe('{"index":"a\\u202eb\\u200b\\udb40\\udc41é"}');
    expect(JSON.parse(showJson(value))).toEqual(value);
  });
});
