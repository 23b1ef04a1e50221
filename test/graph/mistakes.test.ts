import { agentTool, defineTool, hooks, MCPRuntime, openStore, redact, START, StateGraph, value } from "belay";
import { scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import { z } from "zod";
import { loop, say } from "../harness.ts";
import { expertWith } from "../service.ts";

const tool = { name: "drop", description: "", run: () => "" };
const graph = (node = () => {}) => new StateGraph({ seen: value() }).addNode("a", node).addEdge(START, "a");
const compiled = (fields: object) => new (expertWith({ model: scriptedModel([]), ...fields }))().compile();

// Experts have no build step, so none of these meets a type checker.
it.each([
  [() => defineTool({ ...tool, requiresApproval: true }), /no option "requiresApproval"; did you mean "approval"/],
  [() => defineTool({ ...tool, schema: { index: z.string() } }), /wrap it in z.object/],
  [() => hooks({ beforeToolCall() {} }), /did you mean "beforeTool"/],
  [() => agentTool("a", { maxdepth: 1 }), /did you mean "maxDepth"/],
  [() => compiled({ middleware: [redact] }), /call the function that makes it/],
  [() => compiled({ middleware: [{ beforeTool() {} }] }), /give named callbacks to hooks/],
  [() => compiled({ mcpServers: ["system"] }), /mcpServers is for YAML/],
  [() => compiled({ tools: ["calculator"] }), /"calculator" is not a tool/],
  [
    () =>
      loop(scriptedModel([]), function add(a, b) {
        return a + b;
      }).invoke(say("go")),
    /use functionTool/,
  ],
  [() => new MCPRuntime({ servers: ["a"] }), /write it as new MCPRuntime\(this.settings/],
  [
    () =>
      new StateGraph({ a: 0 })
        .addNode("a", () => {})
        .addEdge(START, "a")
        .compile(),
    /"a" must be made with value/,
  ],
  [() => graph().compile({ interrupt_before: ["a"] }), /did you mean "interruptBefore"/],
  [() => graph().compile({ store: Promise.resolve() }), /await openStore/],
  [
    () =>
      graph()
        .compile()
        .invoke({}, { configurable: { thread_id: "1" } }),
    /no option "configurable"; it takes "threadId"/,
  ],
  [
    () =>
      graph(() => ({ seen: new Set([1]) }))
        .compile()
        .invoke({}),
    /a Map or a Set for "seen"/,
  ],
  [() => openStore("belay.db"), /takes \{ file \}/],
])("refuses a slip that would otherwise pass unnoticed (%#)", async (slip, message) => {
  await expect(async () => slip()).rejects.toThrow(message);
});
