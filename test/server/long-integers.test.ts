import { defineTool } from "belay";
import { scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import type { Reply } from "../../src/core/events.ts";
import { answerOf } from "../../src/server/reply-text.ts";
import { LongInteger } from "../../src/util/json-text.ts";
import { expertWith, startService } from "../service.ts";

const CHAT = "/api/v1/experts/probe/chat";
const ID = "9007199254740993";

/** The expert calls the tool that the message names, and then says nothing. */
function start() {
  const tools = [
    defineTool({ name: "echo", description: "", run: (_args, ctx) => ctx.context }),
    defineTool({
      name: "ask",
      description: "",
      run: (_args, ctx) => ctx.interrupt("which", { text: "?", schema: {} }),
    }),
    defineTool({ name: "find", description: "", run: () => ({ id: new LongInteger(ID) }) }),
  ];
  const model = scriptedModel(({ messages }) => {
    const { role, content = "" } = messages.at(-1) ?? {};
    return role === "user" ? { calls: [{ name: content }] } : "Done.";
  });
  return startService({ experts: [expertWith({ model, tools })] });
}

it.each([false, true])("keeps the digits from a context to the reply (stream: %s)", async (stream) => {
  const { request } = await start();
  const body = `{"message": "echo", "stream": ${stream}, "context": {"id": ${ID}, "text": "${ID}"}}`;
  expect((await request("POST", CHAT, body)).text).toContain(`"data":{"id":${ID},"text":"${ID}"}`);
});

it("keeps the digits in a run that is read back from the store", async () => {
  const { chat, get } = await start();
  const { runId, toolCalls } = (await chat("find")).body;
  for (const path of ["", "/events", `/tool-calls/${toolCalls[0].id}`]) {
    expect((await get(`/runs/${runId}${path}`)).text).toContain(`"data":{"id":${ID}}`);
  }
});

it("keeps the digits of an answer", async () => {
  const { chat, post } = await start();
  const { threadId, interrupts } = (await chat("ask")).body;
  const { text } = await post(`/threads/${threadId}/resume`, `{"answers": {"${interrupts[0].id}": {"id": ${ID}}}}`);
  expect(text).toContain(`"answer":{"id":${ID}}`);
});

it("keeps the digits in each result of an MCP batch", async () => {
  const { request } = await start();
  const params = { name: "probe", arguments: { message: "find" } };
  const batch = [1, 2].map((id) => ({ jsonrpc: "2.0", id, method: "tools/call", params }));
  const { text } = await request("POST", "/mcp", batch, { headers: { accept: "application/json, text/event-stream" } });
  expect(text.split(`"data":{"id":${ID}}`)).toHaveLength(3);
});

it("keeps the digits of an output that is given as text, as OpenAI and MCP clients get it", () => {
  expect(answerOf({ answer: "", output: { id: new LongInteger(ID) } } as Reply)).toBe(`{"id":${ID}}`);
});
