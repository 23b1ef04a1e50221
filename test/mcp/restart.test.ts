import { Command, END, list, MCPRuntime, makeResilientToolsNode, START, StateGraph } from "belay";
import { testMcpServer } from "belay/testing";
import { expect, it, onTestFinished, vi } from "vitest";
import { Connection } from "../../src/mcp/connection.ts";
import { lastingStore } from "./harness.ts";

/**
 * Pauses a run that has one call, and ends its process and its server. The call waits for an approval if its tool is
 * `destructive`. Otherwise the run pauses before the tools node has seen the call.
 */
async function pausedCall({ name = "ops", rename = "", destructive = true }) {
  const server = await testMcpServer({ tools: { drop: { destructive, run: () => "dropped" } } });
  onTestFinished(() => server.stop());
  const store = await lastingStore();
  function start(others = {}) {
    const mcpServers = { [name]: server.entry, ...others };
    const mcp = new MCPRuntime({ mcpServers }, { servers: Object.keys(mcpServers) });
    onTestFinished(() => mcp.close());
    const getTools = async (ctx?) => (await mcp.getTools(ctx)).map((tool) => ({ ...tool, name: rename || tool.name }));
    const graph = new StateGraph({ messages: list() })
      .addNode("wait", async (_state, ctx) => void (destructive || (await ctx.interrupt("Now?"))))
      .addNode("tools", makeResilientToolsNode({ getTools }))
      .addEdge(START, "wait")
      .addEdge("wait", "tools")
      .addEdge("tools", END)
      .compile({ store });
    return { mcp, graph, getTools };
  }

  const before = start();
  await expect.poll(() => before.getTools()).toHaveLength(1);
  const toolCalls = [{ id: "call", name: (await before.getTools())[0].name, arguments: {} }];
  const { threadId, status } = await before.graph.invoke({ messages: [{ role: "assistant", content: "", toolCalls }] });
  expect(status).toBe("interrupted");
  await before.graph.close();
  await before.mcp.close();
  await server.stop();

  /** Resumes the run in a new process, and starts the server once that process has found it down. */
  return async function resume(others = {}) {
    const { mcp, graph } = start(others);
    const reply = graph.invoke(Command({ resume: { approved: true } }), { threadId });
    await expect.poll(() => mcp.snapshot()[0].state).toBe("down");
    await server.start();
    return { ...(await reply), received: server.calls };
  };
}

it.each([
  ["was approved", {}],
  ["is for a server with a dot in its name", { name: "ops.eu" }],
  ["is for a tool whose name was shortened", { name: "o".repeat(60) }],
  ["is for a renamed tool", { rename: "remove" }],
  ["is for a renamed tool, and had not been looked at", { rename: "remove", destructive: false }],
])("sends a call that %s after a restart, although its server is not back at once", async (_what, settings) => {
  const resume = await pausedCall(settings);
  expect(await resume()).toMatchObject({ toolCalls: [{ outcome: "ok" }], gaps: [], received: [{}] });
});

it("does not wait for another server that is down, although the tool's name begins with that server's", async () => {
  const resume = await pausedCall({ name: "ops__eu" });
  const other = await testMcpServer({ tools: {} });
  await other.stop();
  const waitForTools = vi.spyOn(Connection.prototype, "waitForTools");
  onTestFinished(() => waitForTools.mockRestore());
  expect((await resume({ ops: other.entry })).toolCalls).toMatchObject([{ outcome: "ok" }]);
  expect(waitForTools.mock.contexts.filter(({ listing }) => !listing)).toEqual([]);
});
