import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { WebSocketServer } from "ws";
import { listen } from "../listen.ts";

const PIPE = `const socket = require("net").connect(process.argv[1], "127.0.0.1");
  process.stdin.pipe(socket).pipe(process.stdout);`;

export const result = (id, json: string) => `{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":${json}}`;
export const said = (id, words: string) => result(id, JSON.stringify({ content: [{ type: "text", text: words }] }));

/**
 * A server that deals in raw text, on any transport, for what no SDK would write. It has the tools `write` and `read`.
 * `onCall` gets each call, and each answer to a question. It gives the reply's text, or an HTTP status with a body.
 */
export async function textServer(kind: string, onCall, { schema = "{}" } = {}) {
  const isModern = kind.startsWith("modern");
  /** The text of each call and answer. */
  const received: string[] = [];
  const tools = ["write", "read"].map(
    (name) =>
      `{"name":"${name}","inputSchema":${schema},"annotations":{"destructiveHint":false,"readOnlyHint":${name === "read"}}}`,
  );
  const cache = `"resultType":"complete","ttlMs":0,"cacheScope":"public"`;
  const results = {
    ping: "{}",
    "tools/list": `{"tools":[${tools}],${cache}}`,
    ...(isModern
      ? { "server/discover": `{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},${cache}}` }
      : {
          initialize: `{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}`,
        }),
  };
  async function answer(line: string, send) {
    const message = JSON.parse(line);
    const { id, method = "tools/call" } = message;
    if (id === undefined) return undefined;
    if (results[method]) return result(id, results[method]);
    if (method !== "tools/call") return JSON.stringify({ jsonrpc: "2.0", id, error: { code: -32601, message: "no" } });
    received.push(line);
    return onCall(message, send);
  }
  const talk = (send) => async (line) => {
    const reply = await answer(String(line), send);
    if (reply) send(reply);
  };

  let stream: ServerResponse;
  const server = await listen(async (request, response) => {
    const open = () => response.writeHead(200, { "content-type": "text/event-stream" });
    if (request.url === "/sse") {
      stream = open();
      return stream.write("event: endpoint\ndata: /messages\n\n");
    }
    if (request.method !== "POST") return response.writeHead(405).end();
    const isSse = request.url === "/messages";
    // A stream stays open after its reply, so that only the reply itself can end a call.
    const send = (line) => (isSse ? stream : response.headersSent ? response : open()).write(`data: ${line}\n\n`);
    const reply = await answer(await text(request), send);
    if (reply?.status) return response.writeHead(reply.status).end(reply.body);
    if (reply && isModern) return response.writeHead(200, { "content-type": "application/json" }).end(reply);
    if (reply) send(reply);
    if (!response.headersSent) response.writeHead(202).end();
  });
  new WebSocketServer({ server: server.http }).on("connection", (socket) => {
    socket.on(
      "message",
      talk((line) => socket.send(line)),
    );
  });
  const pipe = createServer((socket) => {
    createInterface({ input: socket })
      .on("error", () => {})
      .on(
        "line",
        talk((line) => socket.write(`${line}\n`)),
      );
  });
  await once(pipe.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void pipe.close());
  const entry = {
    http: { type: "http", url: `${server.url}/mcp` },
    sse: { type: "sse", url: `${server.url}/sse` },
    websocket: { url: server.url.replace("http", "ws") },
    stdio: { command: process.execPath, args: ["-e", PIPE, String(pipe.address().port)] },
  }[kind.replace("modern ", "")];
  return { entry, received };
}
