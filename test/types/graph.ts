import {
  AgentFlow,
  agentTool,
  Command,
  END,
  list,
  MCPRuntime,
  type Message,
  makeResilientToolsNode,
  reducer,
  Send,
  START,
  StateGraph,
  toolsCondition,
  value,
} from "belay";
import { expectTypeOf } from "vitest";
import { z } from "zod";

const graph = () =>
  new StateGraph({
    messages: list<Message>(),
    count: value(0),
    sum: reducer(0, (sum, text: string) => sum + text.length),
  })
    .addNode("a", ({ count }) => ({ count: count + 1, sum: "text" }))
    .addNode("b", () => {});

const { state } = await graph()
  .addEdge(START, "a")
  .compile()
  .invoke({ messages: [{ role: "user", content: "hi" }] });
expectTypeOf(state.count).toEqualTypeOf<number>();
expectTypeOf(state.sum).toEqualTypeOf<number>();

graph().addConditionalEdges("a", ({ count }) => (count > 1 ? "b" : END));
graph().addConditionalEdges("a", ({ count }) => (count > 1 ? "more" : "enough"), { more: "b", enough: END });
graph().addConditionalEdges("a", () => [Send("b", { n: 1 }), new Send("a", {})]);
graph().addConditionalEdges("a", toolsCondition, { tools: "b" });
graph()
  .addNode("c", () => Command({ goto: "later", update: { count: 1 } }))
  .addNode("later", () => Command({ goto: END }))
  .compile();
graph()
  .addNode("inner", graph().compile())
  .addEdge("inner", END)
  .compile({ interruptBefore: ["inner"] });

// @ts-expect-error: no such node
graph().addEdge("a", "c");
// @ts-expect-error: no such node
graph().addEdge("c", END);
// @ts-expect-error: the router names no node
graph().addConditionalEdges("a", () => "c");
// @ts-expect-error: there is no tools node, and no map to one
graph().addConditionalEdges("a", toolsCondition);
// @ts-expect-error: the map names no node
graph().addConditionalEdges("a", () => "more", { more: "c" });
// @ts-expect-error: a Send to no node
graph().addConditionalEdges("a", () => [Send("c", {})]);
const jumpsNowhere = graph().addNode("c", () => Command({ goto: "nowhere" }));
// @ts-expect-error: a Command to no node
jumpsNowhere.compile();
// @ts-expect-error: a breakpoint at no node
graph().compile({ interruptAfter: ["c"] });
// @ts-expect-error: the wrong type for a key
graph().addNode("c", () => ({ count: "one" }));
// @ts-expect-error: no such key
graph().addNode("c", () => ({ cuont: 1 }));
const compiled = graph().compile();
// @ts-expect-error: no such key
await compiled.invoke({ cuont: 1 });

export class Reviewer extends AgentFlow {
  name = "reviewer";
  description = "Has a graph of its own.";
  override mcp = new MCPRuntime(this.settings, {
    servers: ["kpi"],
    contextProvider: (ctx) => ({ tenant_id: ctx.tenant }),
  });
  override tools = [agentTool("sentinel")];
  prompt() {
    return "Review.";
  }
  override async build() {
    await this.mcp.init();
    return new StateGraph({ messages: list<Message>(), signed: value(false) })
      .addNode("reasoner", this.reasoner(this.mcp.getTools))
      .addNode("tools", makeResilientToolsNode({ getTools: this.mcp.getTools, refresh: this.mcp.refresh }))
      .addNode("review", async (_state, ctx) => ({
        signed: await ctx.interrupt("sign", { text: "Sign?", schema: z.boolean() }),
      }))
      .addEdge(START, "reasoner")
      .addConditionalEdges("reasoner", toolsCondition, { [END]: "review" })
      .addEdge("tools", "reasoner")
      .addEdge("review", END)
      .compile();
  }
}
