import { once } from "node:events";
import { request, type ServerResponse } from "node:http";
import { setImmediate as nextTurn } from "node:timers/promises";
import { defineTool } from "belay";
import { scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import type { RunEvent } from "../../src/core/events.ts";
import { silentLogger } from "../../src/core/logger.ts";
import { Subscription } from "../../src/runs/subscription.ts";
import { nativeFraming, streamRun } from "../../src/server/event-stream.ts";
import { Completion } from "../../src/server/openai/completion.ts";
import { gate } from "../harness.ts";
import { listen } from "../listen.ts";
import { expertWith, startService } from "../service.ts";

const NOTE = "x".repeat(20_000);
/** Together these are many times what the kernel's buffers hold. */
const NOTES = 2500;

/** Sends a request, and gives its response unread. */
async function open(url: string, body: object, headers = {}) {
  const accept = "application/json, text/event-stream";
  const sent = request(url, { method: "POST", headers: { "content-type": "application/json", accept, ...headers } });
  const [response] = await once(sent.end(JSON.stringify(body)), "response");
  return { read: async () => (await response.setEncoding("utf8").toArray()).join("") };
}

it.each([
  ["native", () => nativeFraming(silentLogger)],
  ["OpenAI", () => new Completion("run", "probe", [], "").framing(false, silentLogger)],
])("writes no more to a %s stream that is not read, however many events are at hand", async (_face, framing) => {
  const delta = { type: "text.delta", branch: "main", text: NOTE } as RunEvent;
  const replay = async () => ({ events: Array(NOTES).fill(delta), hasStopped: true });
  const feed = { replay, textSoFar: () => [], detach() {} };
  let res: ServerResponse | undefined;
  const { url } = await listen((_req, response) => {
    res = response;
    void streamRun(response, new Subscription("thread", "run", feed, { after: 0, isBehind: true }), framing());
  });
  const { read } = await open(url, {});
  await expect.poll(() => res?.writableLength).toBeGreaterThan(0);
  expect(res?.writableLength).toBeLessThan(200_000);
  expect((await read()).length).toBeGreaterThan(NOTES * NOTE.length);
});

const MODERN = {
  headers: { "mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "probe" },
  meta: { "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} },
};

it.each([
  ["an older", { headers: {}, meta: {} }],
  ["a 2026", MODERN],
])("drops the progress that %s MCP client does not read, and still gives it the result", async (_era, era) => {
  const reported = gate();
  const build = defineTool({
    name: "build",
    description: "",
    async run(_args, ctx) {
      for (let note = 0; note < NOTES; note++) await nextTurn(ctx.progress({ message: NOTE }));
      reported.open();
    },
  });
  const model = scriptedModel([{ calls: [{ name: "build" }] }, "Built."]);
  const { url } = await startService({ experts: [expertWith({ model, tools: [build] })] });
  const params = { name: "probe", arguments: { message: "go" }, _meta: { ...era.meta, progressToken: 1 } };
  const { read } = await open(`${url}/mcp`, { jsonrpc: "2.0", id: 1, method: "tools/call", params }, era.headers);
  await reported.opened;
  const text = await read();
  expect(text.length).toBeLessThan(0.75 * NOTES * NOTE.length);
  expect(text.slice(-1000)).toContain('"answer":"Built."');
});
