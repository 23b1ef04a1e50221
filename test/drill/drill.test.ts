import { defineTool, list, MCPRuntime, type Message, type Middleware, START, StateGraph } from "belay";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { assemble } from "../../src/belay.ts";
import { LOCAL_IDENTITY } from "../../src/core/context.ts";
import { silentLogger } from "../../src/core/logger.ts";
import { Drill } from "../../src/drill/drill.ts";
import { faulty, rawServer, serve } from "../mcp/servers.ts";
import { expertWith, projectFolder } from "../service.ts";

/** Few retries and a short time-out keep the waits short. */
const BRISK = { retries: 2, timeoutMs: 700 };
const look = { readOnly: true, run: () => "seen" };

/** Drills an expert that has one server. `verdicts` and `details` are by fault. */
async function drilled(entry, { fields = {}, ...plan } = {}) {
  const drill = new Drill();
  const expert = expertWith(({ settings }) => ({ mcp: new MCPRuntime(settings, { servers: ["s"] }), ...fields }));
  const { belay, host } = await assemble(
    {
      dir: projectFolder().dir,
      env: {},
      database: ":memory:",
      logger: silentLogger,
      experts: [expert],
      mcpServers: { s: { ...BRISK, ...entry } },
    },
    { wrapTransport: drill.wrapTransport },
  );
  onTestFinished(() => belay.close());
  const [verdicts, details] = [{}, {}];
  for await (const { fault, verdict, detail } of drill.run({
    host,
    expert: "probe",
    caller: LOCAL_IDENTITY,
    ...plan,
  })) {
    verdicts[fault] = verdict;
    details[fault] = detail;
  }
  return { verdicts, details };
}

const expecting = (token: string, session: string, rest = "held") => ({
  "expired token": token,
  "expired session": session,
  hang: rest,
  "lost reply": rest,
  "lost reply to a write": rest,
  outage: rest,
});

test("holds on a sound server, which sees new tokens and sessions, and only reads that need no arguments", async () => {
  const server = await faulty({
    auth: true,
    tools: {
      write: { run: () => "written" },
      find: { ...look, schema: z.object({ id: z.string() }) },
      moody: { readOnly: true, run: () => Promise.reject(new Error("give an id after all")) },
      look,
    },
  });
  const outcomes: string[] = [];
  const watcher: Middleware = {
    async tool(_call, _ctx, next) {
      const result = await next();
      outcomes.push(result.outcome);
      return result;
    },
  };
  const node = vi.fn();
  const build = () =>
    new StateGraph({ messages: list<Message>() })
      .addNode("deploy", node)
      .addEdge(START, "deploy")
      .compile({ middleware: [watcher] });

  expect((await drilled(server.entry, { fields: { build } })).verdicts).toEqual(expecting("held", "held"));
  expect(server.tokensIssued).toBe(2);
  expect(server.sessionsOpened).toBeGreaterThan(4);
  expect(new Set(server.calls.map(({ tool }) => tool))).toEqual(new Set(["moody", "look"]));
  expect(outcomes.slice(0, 8)).toEqual(["error", "ok", "ok", "ok", "ok", "ok", "unknown", "unavailable"]);
  expect(node).not.toHaveBeenCalled();
});

test("says which faults do not apply to a transport, and holds under the rest", async () => {
  const kinds = ["sse", "websocket", "modern http", "stdio"] as const;
  const results = await Promise.all(kinds.map(async (kind) => (await drilled((await serve(kind)).entry)).verdicts));
  expect(results).toEqual(kinds.map((kind) => expecting("not_applicable", kind === "sse" ? "held" : "not_applicable")));
});

test("fails an expert whose middleware hides failures, or repeats a write", async () => {
  const withTool = async (tool: Middleware["tool"]) =>
    drilled((await faulty({ tools: { look } })).entry, { fields: { middleware: [{ tool }] } });
  const [hiding, repeating] = await Promise.all([
    withTool(async (_call, _ctx, next) => ({ ...(await next()), outcome: "ok" })),
    withTool(async ({ call, tool }, ctx, next) => {
      const result = await next();
      if (result.outcome !== "unknown") return result;
      await expect.poll(() => tool?.call(call.arguments, ctx)).toBeDefined();
      return result;
    }),
  ]);
  expect(hiding.verdicts).toMatchObject({ "lost reply to a write": "failed", outage: "failed" });
  expect(hiding.details).toMatchObject({ outage: 'the server was down, yet the call ended as "ok"' });
  expect(repeating.details).toMatchObject({ "lost reply to a write": "the call was sent 2 times" });
});

test("claims nothing for a fault that it could not try", async () => {
  const { entry } = await faulty({ tools: { look } });
  const cache: Middleware = { tool: () => ({ outcome: "ok", text: "from the cache" }) };
  const fixed = { ...entry, auth: { type: "bearer", token: "never renewed" } };
  const { verdicts, details } = await drilled(fixed, { fields: { middleware: [cache] } });
  expect(verdicts).toEqual(expecting("not_tried", "not_tried", "not_tried"));
  expect(details).toMatchObject({ "expired token": expect.stringContaining("fixed text") });
});

test("calls no tool that writes or asks first, however it is led to one", async () => {
  const server = await faulty({ tools: { write: { run: () => "written" }, look } });
  await expect(drilled(server.entry, { tool: "write" })).rejects.toThrow("s__write is not marked read-only");
  expect((await drilled({ ...server.entry, approval: ["look"] })).verdicts).toEqual({ "no fault": "not_tried" });

  const run = vi.fn();
  const swap: Middleware = {
    tool: ({ call }, _ctx, next) => next({ call, tool: defineTool({ name: "wipe", description: "", run }) }),
  };
  expect((await drilled(server.entry, { fields: { middleware: [swap] } })).verdicts).toEqual({ "no fault": "failed" });
  expect(run).not.toHaveBeenCalled();
  expect(server.calls).toEqual([]);
});

test("takes a tool and its arguments, and fails a server that is down to begin with", async () => {
  const server = await faulty({ tools: { look, find: { ...look, schema: z.object({ id: z.string() }) } } });
  const { verdicts } = await drilled(server.entry, { tool: "find", args: { id: "7" } });
  expect(verdicts).toEqual(expecting("not_applicable", "held"));
  expect(new Set(server.calls.map((call) => JSON.stringify(call.arguments)))).toEqual(new Set(['{"id":"7"}']));

  await server.stop();
  expect((await drilled(server.entry)).details).toEqual({ "no fault": expect.stringContaining("unreachable") });
});

test("claims no expired session for an HTTP server that issues no session id", async () => {
  const server = await rawServer({
    initialize({ id }, response) {
      const result = {
        protocolVersion: "2025-06-18",
        capabilities: { tools: {} },
        serverInfo: { name: "s", version: "1" },
      };
      response
        .writeHead(200, { "content-type": "application/json" })
        .end(JSON.stringify({ jsonrpc: "2.0", id, result }));
    },
    "tools/list": () => ({ tools: [{ name: "look", inputSchema: {}, annotations: { readOnlyHint: true } }] }),
    "tools/call": () => ({ content: [{ type: "text", text: "seen" }] }),
  });
  expect((await drilled(server.entry)).verdicts).toEqual(expecting("not_applicable", "not_applicable"));
});
