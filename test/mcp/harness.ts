import { expect, onTestFinished } from "vitest";
import { LOCAL_IDENTITY } from "../../src/core/context.ts";
import { Command, END, START } from "../../src/core/control.ts";
import type { Logger } from "../../src/core/logger.ts";
import { CREDENTIAL } from "../../src/core/ports.ts";
import type { ToolContext } from "../../src/core/tool.ts";
import { list } from "../../src/graph/channels.ts";
import { StateGraph } from "../../src/graph/state-graph.ts";
import type { ContextProvider } from "../../src/mcp/bind.ts";
import { McpPool, type McpPoolOptions } from "../../src/mcp/pool.ts";
import { MCPRuntime } from "../../src/mcp/runtime.ts";
import type { ServerEntry } from "../../src/mcp/settings.ts";
import { makeResilientToolsNode } from "../../src/tools/tools-node.ts";
import { newId } from "../../src/util/ids.ts";

/** A context for one bare attempt, outside any run. */
export function contextOf({ callerToken, ...overrides }: Partial<ToolContext> & { callerToken?: string } = {}) {
  const gaps = [];
  return {
    ...LOCAL_IDENTITY,
    context: {},
    threadId: "thread",
    callId: newId("call"),
    signal: new AbortController().signal,
    progress() {},
    gaps,
    reportGap: (gap) => gaps.push(gap),
    [CREDENTIAL.key]: () => callerToken,
    ...overrides,
  };
}

type Options = Partial<McpPoolOptions> & { contextProvider?: ContextProvider; store? };

/** A runtime on `entry`, which it calls "ops", and a graph of just the tools node. Both end with the test. */
export function connect(entry: ServerEntry, { servers: others, contextProvider, store, ...options }: Options = {}) {
  const logs = [];
  const write = (fields, message) => logs.push({ ...fields, message });
  const logger: Logger = { debug: write, info: write, warn: write, error: write, child: () => logger };
  const servers = { ops: entry, ...others };
  const pool = new McpPool({ servers, logger, ...options });
  onTestFinished(() => pool.close());
  const mcp = new MCPRuntime({ pool }, { servers: Object.keys(servers), contextProvider });
  const graph = new StateGraph({ messages: list() })
    .addNode("tools", makeResilientToolsNode(mcp))
    .addEdge(START, "tools")
    .addEdge("tools", END)
    .compile({ store });
  /** A run waits only 3 s for a first connection, which a busy machine may overrun. */
  async function started() {
    await pool.start(["ops"]);
    const isStarting = () => mcp.snapshot()[0]?.state === "connecting";
    if (isStarting()) await expect.poll(isStarting).toBe(false);
  }
  const tools = (ctx?) => started().then(() => mcp.getTools(ctx));
  const summary = (reply) => ({ ...reply, ...reply.toolCalls[0], text: reply.state.messages.at(-1).content });
  const tool = async (name: string, ctx?) => (await tools(ctx)).find((tool) => tool.name === `ops__${name}`);
  return {
    pool,
    mcp,
    logs,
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
      const toolCalls = [{ id: newId("call"), name: `ops__${name}`, arguments: args }];
      return summary(await graph.invoke({ messages: [{ role: "assistant", content: "", toolCalls }] }, invoke));
    },
    async answer({ threadId }, resume, invoke = {}) {
      return summary(await graph.invoke(Command({ resume }), { threadId, ...invoke }));
    },
  };
}
