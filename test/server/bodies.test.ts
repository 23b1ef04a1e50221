import { defineTool } from "belay";
import { expect, it } from "vitest";
import { z } from "zod";
import { parsed } from "../../src/server/body.ts";
import { plan, planningModel } from "../harness.ts";
import { expertWith, startService } from "../service.ts";

const CHAT = "/api/v1/experts/probe/chat";
const COMPLETIONS = "/v1/chat/completions";
const headers = { accept: "application/json, text/event-stream" };
const wipe = defineTool({ name: "wipe", description: "", approval: true, run: () => "wiped" });
const start = () => startService({ experts: [expertWith({ model: planningModel(), tools: [wipe] })] });
const keys = (count: number) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`k${n}`, 1]));

it("checks nothing after the first fault, also inside a union", () => {
  let checked = 0;
  const item = z.preprocess((value) => ++checked && value, z.string());
  const schema = z.object({ list: z.union([z.string(), z.array(item)]), later: item });
  expect(() => parsed(schema, { list: ["a", ...Array(1000).fill(1)], later: "b" })).toThrow(/^list:/);
  expect(checked).toBe(2);
});

it("refuses a large invalid body with one short reason on every route, and starts nothing", async () => {
  const { request, chat, get } = await start();
  const { threadId, interrupts } = (await chat(plan([{ name: "wipe" }]))).body;
  const completion = (messages: unknown[]) => ({ model: "probe", messages });
  const rpc = (method: string, params: object) => ({ jsonrpc: "2.0", id: 1, method, params });
  const many = Array(100_001).fill(1);
  const cases: [string, unknown, string][] = [
    [CHAT, { message: "hi", ...keys(20_000) }, "and 19999 more"],
    [COMPLETIONS, completion([{ role: "user", content: many.slice(50_000) }]), "messages.0.content:"],
    [COMPLETIONS, completion(many.slice(-5000)), "messages.0:"],
    [COMPLETIONS, completion([{ role: "user", content: many }]), "100000 JSON values at most"],
    [COMPLETIONS, completion(Array(10_001).fill({ role: "user", content: "a" })), "messages: may be 10000 at most"],
    [`/api/v1/threads/${threadId}/resume`, { answers: { [interrupts[0].id]: many } }, "100000 JSON values at most"],
    ["/mcp", rpc("tools/call", { name: "probe", arguments: keys(2000) }), "2000 JSON values at most"],
    ["/mcp", rpc("initialize", { clientInfo: { icons: many } }), "2000 JSON values at most"],
  ];
  for (const [path, body, reason] of cases) {
    const { status, text } = await request("POST", path, body, { headers });
    expect([status, text]).toEqual([400, expect.stringContaining(reason)]);
    expect(text.length).toBeLessThan(300);
  }
  expect((await get("/threads")).body.threads).toMatchObject([{ status: "interrupted" }]);
});

it("counts neither the values of a context nor the commas in a text", async () => {
  const { chat, request } = await start();
  expect((await chat("hi", { context: { samples: Array(100_001).fill(1) } })).body.status).toBe("completed");
  const messages = [{ role: "user", content: `"${",".repeat(100_001)}` }];
  expect((await request("POST", COMPLETIONS, { model: "probe", messages })).status).toBe(200);
});

it.each([
  [CHAT, '{"message": "hi", "threadId": LONG}', "threadId: cannot be the long integer"],
  [CHAT, '{"message": "hi", "context": LONG}', "context: cannot be the long integer"],
  [COMPLETIONS, '{"model": "probe", "messages": [{"role": "user", "content": LONG}]}', "messages.0.content:"],
  ["/mcp", '{"jsonrpc": "2.0", "id": LONG, "method": "ping"}', "id: cannot be the long integer"],
  [
    "/mcp",
    '[{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": {"_meta": {"progressToken": LONG}}}]',
    "progressToken:",
  ],
])("refuses a long integer where none can be: %s %s", async (path, body, reason) => {
  const { request } = await start();
  const { status, text } = await request("POST", path, body.replace("LONG", "9007199254740993"), { headers });
  expect([status, text]).toEqual([400, expect.stringContaining(reason)]);
});
