import {
  Command,
  defineTool,
  type END,
  exitLoopTool,
  handoffTool,
  list,
  type Message,
  redact,
  START,
  StateGraph,
  transferTool,
  validator,
  value,
} from "belay";
import { scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import { calls, Disk, expectWhole, loop, say } from "../harness.ts";
import { expertWith } from "../service.ts";

const t = { threadId: "t" };

it("hands the whole conversation to another expert, who answers the user", async () => {
  const billing = scriptedModel(["refund sent"]);
  const model = scriptedModel([calls("transfer_to_billing")]);
  const desk = new (expertWith({
    model,
    tools: [handoffTool(expertWith({ name: "billing", description: "Refunds.", model: billing }))],
  }))();
  const { answer, state } = await (await desk.compile()).invoke(say("I want a refund"));
  expect(model.requests[0]?.tools?.[0]?.description).toContain("Refunds.");
  expect(billing.requests[0]?.messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool"]);
  expect([answer, state.messages.length]).toEqual(["refund sent", 4]);
});

it("transfers along a chain of unregistered classes, and finds its way back to the last after a restart", async () => {
  const drop = defineTool({ name: "drop", description: "", approval: true, run: () => "dropped" });
  const dba = expertWith({ name: "dba", model: scriptedModel([calls("drop"), "dropped it"]), tools: [drop] });
  const ops = expertWith({ name: "ops", model: scriptedModel([calls("transfer_to_dba")]), tools: [handoffTool(dba)] });
  const transfer = (agent_name: string) => calls(["transfer_to_agent", { agent_name }]);
  const Desk = expertWith({
    model: scriptedModel([transfer("nobody"), transfer("ops")]),
    tools: [transferTool([ops])],
  });
  const disk = new Disk();
  const restart = () => new Desk().compile({ store: disk.mount() as never });

  expect((await (await restart()).invoke(say("drop it"), t)).status).toBe("interrupted");
  const reply = await (await restart()).invoke(Command({ resume: { approved: true } }), t);
  expect(reply.answer).toBe("dropped it");
  expect(reply.toolCalls.map(({ outcome }) => outcome)).toEqual(["invalid", "ok", "ok", "ok"]);
  expectWhole(await disk.entries());
});

it("has the expert that takes over judge the user's message, and passes its output on", async () => {
  const build = () =>
    new StateGraph({ messages: list<Message>(), output: value("") })
      .addNode("echo", ({ messages }) => ({ output: messages[0]?.content }))
      .addEdge(START, "echo")
      .compile();
  const middleware = [redact(), validator(({ content }) => (content.includes("DROP") ? "no drops" : undefined))];
  const tools = [handoffTool(expertWith({ name: "dba", build, middleware }))];
  const desk = await new (expertWith({ model: scriptedModel(() => calls("transfer_to_dba")), tools }))().compile();
  expect((await desk.invoke(say("password=hunter2"))).output).toBe("password=[redacted]");
  await expect(desk.invoke(say("DROP TABLE"))).rejects.toMatchObject({ code: "input_refused" });
});

it("goes to a node of that name in a graph around it", async () => {
  const graph = new StateGraph({ messages: list<Message>() })
    .addNode("desk", loop(scriptedModel([calls("transfer_to_night_shift")]), handoffTool("night_shift")), {
      ends: ["night_shift"],
    })
    .addNode("night_shift", () => ({ messages: [{ role: "assistant", content: "on it" } as const] }))
    .addEdge(START, "desk")
    .compile();
  expect((await graph.invoke(say("help"))).answer).toBe("on it");
});

it("leaves a loop from inside the graph that it repeats", async () => {
  const model = scriptedModel(["draft 1", "draft 2", calls("exit_loop")]);
  const graph = new StateGraph({ messages: list<Message>() })
    .addNode("writer", loop(model, exitLoopTool()))
    .addEdge(START, "writer")
    .addConditionalEdges("writer", (): "writer" | typeof END => "writer")
    .compile();
  expect(await graph.invoke(say("write"))).toMatchObject({ status: "completed", answer: "draft 2" });
  model.assertDone();
});

it("offers no hand-off to a name that is neither an expert nor a node, and states the gap", async () => {
  const model = scriptedModel(["I cannot pass this on."]);
  const { gaps } = await loop(model, [handoffTool("ghost"), handoffTool("tools")]).invoke(say("help"));
  expect(model.requests[0]?.tools?.map(({ name }) => name)).toEqual(["transfer_to_tools"]);
  expect(gaps).toEqual([
    { kind: "expert_missing", reason: 'the expert "ghost" is not loaded, so it cannot take over' },
  ]);
});

it("follows the first of two hand-offs in one step, and states that the other had no effect", async () => {
  const tools = ["a", "b"].map((name) => handoffTool(expertWith({ name, model: scriptedModel([`I am ${name}`]) })));
  const desk = new (expertWith({ model: scriptedModel([calls("transfer_to_a", "transfer_to_b")]), tools }))();
  const { answer, gaps } = await (await desk.compile()).invoke(say("help"));
  expect([answer, gaps]).toMatchObject([
    "I am a",
    [{ tool: "transfer_to_b", reason: expect.stringContaining("no effect") }],
  ]);
});
