import { randomUUID } from "node:crypto";
import {
  type BelayOptions,
  Command,
  END,
  type Logger,
  list,
  MCPRuntime,
  makeResilientToolsNode,
  openStore,
  type ServerEntry,
  type Settings,
  START,
  StateGraph,
  type Store,
  type ToolContext,
} from "belay";
import "./preload.ts";
import { scriptedModel } from "belay/testing";
import { expect, onTestFinished } from "vitest";
import { expertWith, startService } from "../service.ts";

/** A context for one attempt of a tool, outside any run. */
export function contextOf(overrides: Partial<ToolContext> = {}) {
  const gaps = [];
  return {
    tenant: "local",
    user: "local",
    roles: ["admin", "operator"],
    context: {},
    threadId: "thread",
    callId: randomUUID(),
    signal: new AbortController().signal,
    progress() {},
    gaps,
    reportGap: (gap) => gaps.push(gap),
    ...overrides,
  };
}

/** A store that outlasts the runtimes of one test, as a database outlasts a restart. */
export async function lastingStore() {
  const store = await openStore({ file: ":memory:" });
  onTestFinished(() => store.close());
  return store;
}

interface Options {
  /** More servers, after "ops". */
  servers?: Record<string, ServerEntry>;
  contextProvider?: ConstructorParameters<typeof MCPRuntime>[1]["contextProvider"];
  logger?: Logger;
  store?: Store;
}

/** An `MCPRuntime` on `entry`, which it calls "ops", and a graph of just the tools node. Both end with the test. */
export function connect(entry: ServerEntry, { servers, logger, ...options }: Options = {}) {
  const logs = [];
  const write = (fields, message) => logs.push({ ...fields, message });
  const recorder: Logger = { debug: write, info: write, warn: write, error: write, child: () => recorder };
  const mcpServers = { ops: entry, ...servers };
  return { logs, ...runtimeOn({ mcpServers, logger: logger ?? recorder }, Object.keys(mcpServers), options) };
}

/**
 * The same on the connections of a running service, for what only a service has: limits, bundled servers, reloads and
 * callers' tokens. The service's expert "probe" uses the same servers.
 */
export async function connectInService(
  entry: ServerEntry,
  { servers, ...options }: Pick<Options, "servers"> & BelayOptions = {},
) {
  const mcpServers = { ops: entry, ...servers };
  const names = Object.keys(mcpServers);
  let settings: Settings;
  const Probe = expertWith((expert) => {
    settings ??= expert.settings;
    // A reload may have removed some.
    const left = new MCPRuntime(expert.settings, { servers: names }).snapshot().map(({ name }) => name);
    return { mcp: new MCPRuntime(expert.settings, { servers: left }) };
  });
  const model = scriptedModel(() => "Done.");
  const files = { "mcp-config/servers.json": { mcpServers } };
  const service = await startService({ files, experts: [Probe], model, database: ":memory:", ...options });
  return { service, settings, model, ...runtimeOn(settings, names) };
}

function runtimeOn(settings: Settings, servers: string[], { contextProvider, store }: Options = {}) {
  const mcp = new MCPRuntime(settings, { servers, contextProvider });
  onTestFinished(() => mcp.close());
  const graph = new StateGraph({ messages: list() })
    .addNode("tools", makeResilientToolsNode(mcp))
    .addEdge(START, "tools")
    .addEdge("tools", END)
    .compile({ store });
  /** A run waits only 3 s for a first connection, which a busy machine may overrun. */
  async function started() {
    await mcp.init();
    const isStarting = () => mcp.snapshot()[0]?.state === "connecting";
    if (isStarting()) await expect.poll(isStarting).toBe(false);
  }
  const tools = (ctx?) => started().then(() => mcp.getTools(ctx));
  const summary = (reply) => ({ ...reply, ...reply.toolCalls[0], text: reply.state.messages.at(-1).content });
  const tool = async (name: string, ctx?) => (await tools(ctx)).find((tool) => tool.name === `ops__${name}`);
  return {
    mcp,
    graph,
    tool,
    names: async (ctx?) => (await tools(ctx)).map(({ name }) => name),
    status: () => mcp.snapshot()[0],
    /** One attempt, with no retry: its result, or what it threw. */
    attempt: async (name: string, args = {}, ctx = contextOf()) =>
      (await tool(name, ctx)).call(args, ctx).catch((error) => error),
    /** One call as a run makes it, with retries, refreshes and pauses. */
    async call(name: string, args = {}, invoke = {}) {
      await started();
      const toolCalls = [{ id: randomUUID(), name: `ops__${name}`, arguments: args }];
      return summary(await graph.invoke({ messages: [{ role: "assistant", content: "", toolCalls }] }, invoke));
    },
    async answer({ threadId }, resume, invoke = {}) {
      return summary(await graph.invoke(Command({ resume }), { threadId, ...invoke }));
    },
  };
}
