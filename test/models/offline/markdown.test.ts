import { decodeHTMLStrict } from "entities/decode";
import fc from "fast-check";
import { Lexer } from "marked";
import { expect, test } from "vitest";
import { renderResult } from "../../../src/models/offline/markdown.ts";

const render = (value) => renderResult(JSON.stringify(value), false);

test.each([
  [{ totalBytes: 8_589_934_592 }, "Total: 8 GiB"],
  [{ heap_used_in_bytes: "1536" }, "Heap used: 1.5 KiB"],
  [{ bytes: 0 }, "Bytes: 0 B"],
  [{ readBytesPerSecond: 2048 }, "Read per second: 2 KiB"],
  [{ cpuPercent: 12.345 }, "CPU %: 12.35%"],
  [{ errorRate: 0.25 }, "Error rate: 25%"],
  [{ uptimeSeconds: 93_784 }, "Uptime: 1 d 2 h"],
  [{ start_time_in_millis: 1_700_000_000_000 }, "Start time: 2023-11-14T22:13:20.000Z"],
  [{ size: 1_234_567 }, "Size: 1,234,567"],
  [{ pid: 12_345 }, "PID: 12345"],
  [{ version: "1.10", errorCode: "007" }, "Version: 1.10\n- Error code: 007"],
  [{ latencyMs: { p50: 12, max: 1500 } }, "Latency: p50 12 ms, max 1.5 s"],
  [{ total: 2, names: ["a", "b"] }, "Names: a, b"],
  [{ total: 9, names: ["a", "b"] }, "Total: 9\n- Names: a, b"],
  [{ timed_out: false }, "Timed out: no"],
  [{ load: [0.5, 1], "logs-1": null, tags: [] }, "Load: 0.5, 1\n- logs-1: –\n- Tags: none"],
])("writes %j for a person", (value, line) => {
  expect(render(value)).toBe(`- ${line}`);
});

test("makes a table of records, with nested figures in their parent's unit", () => {
  const rows = [
    { name: "a|b", latencyMs: { p50: 12 } },
    { name: "c", latencyMs: { p50: 1500 }, runs: 3 },
  ];
  expect(render({ status: "ok", rows }).split("\n")).toEqual([
    "- Status: ok",
    "",
    "**Rows**",
    "",
    "| Name | Latency p50 | Runs |",
    "| ---- | ----------- | ---- |",
    "| a\\|b | 12 ms       | –    |",
    "| c    | 1.5 s       | 3    |",
  ]);
});

test("makes a table of records that are keyed by name", () => {
  expect(render({ web: { up: true }, db: { up: false } })).toContain("| db  | no  |");
});

test("does not squeeze advice into a table cell", () => {
  const fix = "Add a node, or else lower the number of replicas. ".repeat(4).trim();
  expect(render([{ cause: "same_shard", fix }])).toBe(`- Cause: same_shard\n- Fix: ${fix}`);
});

test("says how many rows it left out", () => {
  expect(render(Array.from({ length: 50 }, (_, n) => ({ n })))).toMatch(/\| 19 +\|\n\n…and 30 more\.$/);
});

test("shows the whole values of JSON that was cut, and not the one that the cut ran through", () => {
  const shown = renderResult('[{"n":1},{"n":2},{"n":345\n[Cut, 9 more]', true);
  expect(shown).toBe("| N   |\n| --- |\n| 1   |\n| 2   |\n\n_This is only the start of the result._");
});

test("keeps every digit of an integer that is too long for a double", () => {
  const json = '{"traceId":12345678901234567891,"note":"a 12345678901234567891","share":0.12345678901234567891}';
  expect(renderResult(json, false)).toBe(
    "- Trace ID: 12345678901234567891\n- Note: a 12345678901234567891\n- Share: 0.123",
  );
  expect(renderResult("[-12345678901234567891, 3", true)).toContain("- -12345678901234567891\n");
});

test("says so when it shows only the start of long text", () => {
  expect(renderResult("a line\n".repeat(1000), false)).toMatch(/only the start of the result\._$/);
});

test("keeps the layout of plain text", () => {
  expect(renderResult("a  b\n```\nc", false)).toBe("````\na  b\n```\nc\n````");
});

test("renders any JSON, whole or cut, in bounded room", () => {
  const property = fc.property(fc.json({ stringUnit: "binary" }), fc.nat(200), (json, length) => {
    expect(renderResult(json, false)).toMatch(/\S/);
    expect(renderResult(json.slice(0, length), true)).toContain("only the start");
  });
  fc.assert(property, { seed: 7, numRuns: 400 });
  const deep = `${'{"a":['.repeat(20_000)}1,2${"]}".repeat(20_000)}`;
  for (const text of [deep, deep.slice(0, -9), "x".repeat(1e6)])
    expect(renderResult(text, true).length).toBeLessThan(7000);
});

/** The text that a reader of this Markdown sees. Anything that became emphasis, a link or HTML is named. */
function seen(tokens) {
  const one = (token) => {
    if (token.type === "table") return token.rows.flat().map(one).join("\n");
    if (token.type === "link" && token.raw === token.text) return token.text;
    if (![undefined, "list", "list_item", "paragraph", "text", "codespan", "escape"].includes(token.type))
      return `<${token.type}>`;
    if (token.tokens || token.items) return seen(token.tokens ?? token.items);
    return token.type === "text" ? decodeHTMLStrict(token.text) : token.text;
  };
  return tokens.map(one).join("");
}

test("shows a value as it is, whatever Markdown would make of it", () => {
  const parts = [..."*_`~[]()<>#-+=|\\!:. a1", "__", "&amp;", "<b>", "[a](b)", "[x] ", "1. ", "---", "http://a.b/"];
  const values = fc
    .string({ unit: fc.constantFrom(...parts), minLength: 1, maxLength: 8 })
    .filter((text) => text.trim());
  const property = fc.property(values, (value) => {
    const read = (result) => seen(Lexer.lex(render(result), { gfm: true }));
    expect(read({ path: value })).toBe(`Path: ${value}`);
    expect(read([value])).toBe(value);
    expect(read([{ a: value, b: "end" }])).toBe(`${value}\nend`);
  });
  fc.assert(property, { seed: 7, numRuns: 2000, examples: [["logs-*,metrics-*"], ["pkg/__init__.py"]] });
});

test("marks only the words that need it, so that a terminal shows them as they are too", () => {
  expect(renderResult("No index matches logs-* in my_cluster [eu].", false)).toBe(
    "No index matches `logs-*` in my_cluster [eu].",
  );
});
