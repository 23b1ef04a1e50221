// A model that speaks Chat Completions and an MCP server, on one loopback port. Neither does any work.
import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const TOOL = "service_health";
const FILLER = Array.from({ length: 98 }, (_, at) => ` word${at}`);

export const questionOn = (service) => `What is the service health of ${service}`;
const readingOf = (service) => `${service}=green`;

/** An answer's 100 words. Only a runtime that called the tool and sent the whole thread gets the first two right. */
export const answerOn = (service, messagesSent) => [readingOf(service), ` ${messagesSent}`, ...FILLER].join("");

function toolAt(index) {
  return {
    name: index === 0 ? TOOL : `metric_${index}`,
    description: index === 0 ? "Reports the health of one service." : `Reads metric ${index} over a span of time.`,
    inputSchema: {
      type: "object",
      properties: { service: { type: "string", description: "Its name." }, minutes: { type: "integer", minimum: 1 } },
      required: ["service"],
    },
    annotations: { readOnlyHint: true },
  };
}

/** Set `gate` to a function, and each answer waits for it after its first word. */
export async function startMock({ tools = 10, wordMs = 0, resultKb = 0 } = {}) {
  let sequence = 0;
  const padding = "\n123456789".repeat(resultKb * 100);
  const textOf = ({ content }) => (typeof content === "string" ? content : content.map(({ text }) => text).join(""));

  async function model({ messages, tools: offered = [] }, res) {
    const head = { id: `chatcmpl-${++sequence}`, object: "chat.completion.chunk", created: 1, model: "mock" };
    const send = (chunk) => res.write(`data: ${JSON.stringify({ ...head, ...chunk })}\n\n`);
    const delta = (change, reason = null) => send({ choices: [{ index: 0, delta: change, finish_reason: reason }] });
    const last = messages.at(-1);
    res.writeHead(200, { "content-type": "text/event-stream" });
    if (last.role === "user") {
      const name = offered.find((tool) => tool.function.name.endsWith(TOOL))?.function.name;
      const call = { index: 0, id: `call_${sequence}`, type: "function", function: { name, arguments: "" } };
      const args = JSON.stringify({ service: textOf(last).split(" ").at(-1) });
      delta({ role: "assistant", tool_calls: [call] });
      delta({ tool_calls: [{ index: 0, function: { arguments: args } }] });
      delta({}, "tool_calls");
    } else {
      const sent = messages.filter(({ role }) => role !== "system" && role !== "developer").length;
      delta({ role: "assistant", content: textOf(last).match(/[\w-]+=green/)?.[0] ?? textOf(last) });
      if (mock.gate) await mock.gate();
      for (const content of [` ${sent}`, ...FILLER]) {
        if (wordMs) await sleep(wordMs);
        delta({ content });
      }
      delta({}, "stop");
    }
    send({ choices: [], usage: { prompt_tokens: 100, completion_tokens: 100, total_tokens: 200 } });
    res.end("data: [DONE]\n\n");
  }

  const methods = {
    initialize: () => ({
      protocolVersion: "2025-11-25",
      capabilities: { tools: {} },
      serverInfo: { name: "mock", version: "1" },
    }),
    ping: () => ({}),
    "tools/list": () => ({ tools: Array.from({ length: tools }, (_, index) => toolAt(index)) }),
    "tools/call": (params) => ({ content: [{ type: "text", text: readingOf(params.arguments.service) + padding }] }),
  };

  function mcp({ id, method, params }, res) {
    if (id === undefined) return res.writeHead(202).end();
    const reply = methods[method]
      ? { result: methods[method](params) }
      : { error: { code: -32601, message: "Method not found" } };
    // The OpenAI Agents SDK caches a server's tools only within a session.
    if (method === "initialize") res.setHeader("mcp-session-id", "bench");
    res.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
  }

  const server = http.createServer({ keepAliveTimeout: 60_000 }, async (req, res) => {
    if (req.method !== "POST") return res.writeHead(405).end();
    await (req.url === "/mcp" ? mcp : model)(await json(req), res);
  });
  await once(server.listen({ host: "127.0.0.1", port: 0, backlog: 4096 }), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  const mock = { modelUrl: `${url}/v1`, mcpUrl: `${url}/mcp`, close: () => server.close().closeAllConnections() };
  return mock;
}
