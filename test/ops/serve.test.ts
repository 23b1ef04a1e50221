import { once } from "node:events";
import { request } from "node:http";
import { totalmem } from "node:os";
import { fileURLToPath } from "node:url";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as OlderClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as OlderStdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as OlderHttp } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { createOpsServer, serveOps } from "../../src/ops/index.ts";

const info = { name: "test", version: "1" };
const command = { command: process.execPath, args: [fileURLToPath(new URL("stdio-server.mjs", import.meta.url))] };
const current = () => new Client(info, { versionNegotiation: { mode: { pin: "2026-07-28" } } });

let serving: Awaited<ReturnType<typeof serveOps>>;
beforeAll(async () => {
  serving = await serveOps("system", { env: {}, http: { port: 0 } });
});
afterAll(() => serving.close());

it.each([
  ["a 2026 client over HTTP", current, () => new StreamableHTTPClientTransport(new URL(serving.url))],
  ["an older client over HTTP", () => new OlderClient(info), () => new OlderHttp(new URL(serving.url))],
  ["a 2026 client over stdio", current, () => new StdioClientTransport(command)],
  ["an older client over stdio", () => new OlderClient(info), () => new OlderStdio(command)],
])("serves %s", async (_who, newClient, newTransport) => {
  const client = newClient();
  await client.connect(newTransport());
  onTestFinished(() => client.close());
  expect((await client.listTools()).tools.map((tool) => tool.name)).toEqual(["cpu", "memory", "disks", "processes"]);
  expect((await client.callTool({ name: "memory" })).structuredContent).toMatchObject({ totalBytes: totalmem() });
});

it.each([
  [200, {}],
  [403, { host: "rebound.example" }],
  [403, { origin: "https://page.example" }],
])("listens on loopback, and answers %i given the headers %j", async (status, more) => {
  expect(serving.url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/mcp$/);
  const headers = { "content-type": "application/json", accept: "application/json, text/event-stream", ...more };
  const ping = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "ping" });
  const [response] = await once(request(serving.url, { method: "POST", headers }).end(ping), "response");
  expect(response.resume().statusCode).toBe(status);
});

it("says what is wrong with a taken port, an unknown name or a missing store", async () => {
  const http = { port: Number(new URL(serving.url).port) };
  await expect(serveOps("system", { env: {}, http })).rejects.toThrow(/Cannot listen on .*EADDRINUSE/);
  await expect(createOpsServer("sytem", { env: {} })).rejects.toThrow('"opensearch", "kpi", "system"');
  await expect(serveOps("kpi", { env: {} })).rejects.toMatchObject({ code: "invalid_config" });
});
