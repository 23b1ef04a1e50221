import { join } from "node:path";
import { json } from "node:stream/consumers";
import { scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import { rowsOf } from "../fixtures/format-1.ts";
import { listen } from "../listen.ts";
import { startService } from "../service.ts";

const ANSWER = Array.from({ length: 100 }, (_, n) => `word${n}`).join(" ");

/** The bytes that one turn adds to the database, indexes included, if its one MCP call gives `result`. */
async function bytesPerTurn(result: object, turns: number) {
  const results = {
    initialize: {
      protocolVersion: "2025-11-25",
      capabilities: { tools: {} },
      serverInfo: { name: "ops", version: "1" },
    },
    "tools/list": { tools: [{ name: "read", inputSchema: { type: "object" }, annotations: { readOnlyHint: true } }] },
    "tools/call": result,
  };
  const { url } = await listen(async (req, res) => {
    const { id, method } = await json(req).catch(() => ({}));
    if (!results[method]) return res.writeHead(method?.startsWith("notifications/") ? 202 : 405).end();
    res
      .setHeader("content-type", "application/json")
      .end(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] }));
  });
  const files = {
    "mcp-config/ops.json": { mcpServers: { ops: { type: "http", url } } },
    "experts/probe.yaml": { name: "probe", prompt: "Look.", mcpServers: ["ops"] },
  };
  const model = scriptedModel(({ messages }) => (messages.length > 1 ? ANSWER : { calls: [{ name: "ops__read" }] }));
  const { chat, dir } = await startService({ files, model });
  const inUse = async () => {
    const query = "select (page_count - freelist_count) * page_size as bytes";
    const from = "from pragma_page_count, pragma_freelist_count, pragma_page_size";
    return (await rowsOf(join(dir, ".belay/belay.db"), `${query} ${from}`))[0].bytes;
  };
  const before = await inUse();
  for (let n = 0; n < turns; n++)
    expect((await chat("How is web-1?")).body.toolCalls).toMatchObject([{ outcome: "ok" }]);
  return ((await inUse()) - before) / turns;
}

const text = (text: string) => ({ content: [{ type: "text", text }] });

it("stores a turn with one call in at most 4,500 bytes", async () => {
  expect(await bytesPerTurn(text("green"), 300)).toBeLessThan(4500);
});

const rows = (count: number) => ({ rows: Array.from({ length: count }, (_, n) => ({ host: `web-${n}`, load: n })) });

it.each([
  ["text", text('a "quoted" line\n'.repeat(1250))],
  ["text that is too long for the model", text("a line\n".repeat(30_000))],
  ["data", { content: [], structuredContent: rows(700) }],
  ["data, and the same as text", { ...text(JSON.stringify(rows(700))), structuredContent: rows(700) }],
  [
    "data, and the same as indented text",
    { ...text(JSON.stringify(rows(400), null, 2)), structuredContent: rows(400) },
  ],
  ["large data, and the same as text", { ...text(JSON.stringify(rows(7000))), structuredContent: rows(7000) }],
])("stores a result once, if it is %s", async (_what, result) => {
  const size = (result.content[0]?.text ?? JSON.stringify(result.structuredContent)).length;
  expect(size).toBeGreaterThanOrEqual(20_000);
  expect((await bytesPerTurn(result, 20)) - 4500).toBeLessThan(1.25 * size);
});
