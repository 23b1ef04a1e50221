import { randomUUID } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createMcpHandler } from "@modelcontextprotocol/server";
import type { ServerEntry } from "belay";
import { testMcpServer } from "belay/testing";
import { onTestFinished } from "vitest";
import { WebSocketServer } from "ws";
import { listen } from "../listen.ts";
import { legacyServer, modernServer, newWorld } from "./fixtures/tools.mjs";

export const STDIO = fileURLToPath(new URL("fixtures/stdio.mjs", import.meta.url));

export const stdioEntry = (...flags: string[]): ServerEntry => ({ command: process.execPath, args: [STDIO, ...flags] });

export async function faulty(options: Parameters<typeof testMcpServer>[0]) {
  const server = await testMcpServer(options);
  onTestFinished(() => server.stop());
  return server;
}

export const NETWORK = ["http", "sse", "websocket", "modern http"] as const;
export const KINDS = [...NETWORK, "stdio", "modern stdio"] as const;
export type Kind = (typeof KINDS)[number];

/** The fixture's tools over one transport. The "modern" kinds speak only revision 2026-07-28. */
export async function serve(kind: Kind, admit = (_request: IncomingMessage) => true) {
  const world = newWorld(() => server.cut());
  const sessions = new Map();
  const modern = createMcpHandler(() => modernServer(world, () => modern.notify.toolsChanged()), { legacy: "reject" });
  const server = await listen(async (request, response) => {
    if (!admit(request)) return response.writeHead(401).end("Who?");
    const { pathname, searchParams } = new URL(request.url ?? "", server.url);
    if (pathname === "/modern") return toNodeHandler(modern)(request, response);
    if (pathname === "/sse") {
      if (request.method !== "GET") return response.writeHead(405).end();
      const transport = new SSEServerTransport("/messages", response);
      sessions.set(transport.sessionId, transport);
      return legacyServer(world).connect(transport);
    }
    const session = sessions.get(searchParams.get("sessionId") ?? request.headers["mcp-session-id"]);
    if (session) return session[pathname === "/messages" ? "handlePostMessage" : "handleRequest"](request, response);
    if (request.headers["mcp-session-id"] || pathname === "/messages") return response.writeHead(404).end();
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, transport),
      onsessionclosed: (id) => void sessions.delete(id),
    });
    await legacyServer(world).connect(transport);
    await transport.handleRequest(request, response);
  });
  new WebSocketServer({ server: server.http, verifyClient: ({ req }) => admit(req) }).on("connection", (socket) => {
    const transport = {
      start: async () => void socket.on("message", (data) => transport.onmessage(JSON.parse(String(data)))),
      send: async (message) => socket.send(JSON.stringify(message)),
      close: async () => socket.close(),
      onmessage: (_message) => {},
    };
    legacyServer(world).connect(transport);
  });
  const entries: Record<Kind, ServerEntry> = {
    http: { type: "http", url: `${server.url}/mcp` },
    "modern http": { url: `${server.url}/modern` },
    sse: { type: "sse", url: `${server.url}/sse` },
    websocket: { url: server.url.replace("http", "ws") },
    stdio: stdioEntry(),
    "modern stdio": stdioEntry("modern"),
  };
  const restart = async () => {
    await server.stop();
    sessions.clear();
    await server.start();
  };
  return { ...server, entry: entries[kind], ran: world.ran as string[], sessions, restart };
}

/** For `rawServer`: the handlers of a server of revision 2026-07-28. */
export const modern = (discovered = {}) => ({
  "server/discover": () => ({
    resultType: "complete",
    supportedVersions: ["2026-07-28"],
    capabilities: { tools: {} },
    ttlMs: 0,
    cacheScope: "public",
    ...discovered,
  }),
});

/** For `rawServer`: a handler that answers with a JSON-RPC error. */
export const refusing =
  (code: number, message: string, data?: unknown) =>
  ({ id }, response) =>
    response.end(JSON.stringify({ jsonrpc: "2.0", id, error: { code, message, data } }));

/** A hand-made server, for what no SDK would send. A handler returns a result, or answers by itself. */
export async function rawServer(handlers: Record<string, (message, response, request) => unknown>) {
  const all = {
    initialize: () => ({
      protocolVersion: "2025-06-18",
      capabilities: { tools: {} },
      serverInfo: { name: "raw", version: "1" },
    }),
    "tools/list": () => ({ tools: [{ name: "write", inputSchema: {}, annotations: { destructiveHint: false } }] }),
    ...handlers,
  };
  const server = await listen(async (request, response) => {
    const message = request.method === "POST" ? await json(request) : { method: request.method };
    const handler = all[message.method];
    if (!handler) return response.writeHead(message.method.startsWith("notifications/") ? 202 : 405).end();
    const result = await handler(message, response, request);
    if (response.headersSent || response.destroyed) return;
    response.writeHead(200, { "content-type": "application/json", "mcp-session-id": "session" });
    response.end(JSON.stringify({ jsonrpc: "2.0", id: message.id, result }));
  });
  return { ...server, entry: { type: "http", url: `${server.url}/mcp` } satisfies ServerEntry };
}
