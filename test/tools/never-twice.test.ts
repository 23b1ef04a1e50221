import {
  agentTool,
  BelayError,
  Command,
  defineTool,
  hooks,
  list,
  type Message,
  type Middleware,
  makeReasonerNode,
  makeResilientToolsNode,
  START,
  StateGraph,
  type ToolContext,
} from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it, vi } from "vitest";
import { calls, Disk, expectWhole, gate, loop, never, say } from "../harness.ts";
import { expertWith } from "../service.ts";

const t = { threadId: "t" };
const lose = () => Promise.reject(new BelayError("tool_may_have_run", "the reply was lost", { retryable: true }));

function payment(then: (ctx: ToolContext) => unknown = () => "paid", options = {}) {
  const run = vi.fn((_args: unknown, ctx: ToolContext) => then(ctx));
  return { run, pay: defineTool({ name: "pay", description: "", run, ...options }) };
}

describe("middleware cannot have a write sent twice", () => {
  it.each([
    ["the same process", "ok"],
    ["a new one", "unknown"],
  ])("by asking a person after the call, and going on in %s", async (where, outcome) => {
    const [disk, { run, pay }] = [new Disk(), payment()];
    const middleware = [hooks({ afterTool: async (_result, ctx) => void (await ctx.interrupt("show", "Show this?")) })];
    const model = scriptedModel([calls("pay"), "done"]);
    const start = () => loop(model, pay, { store: disk.mount(), middleware });
    const first = start();
    await first.invoke(say("go"), t);
    const reply = await (where === "a new one" ? start() : first).invoke(Command({ resume: true }), t);
    expect(reply.toolCalls).toMatchObject([{ outcome }]);
    expect(run).toHaveBeenCalledOnce();
  });

  let stamp = 0;
  it.each([
    [
      "rewording an unknown outcome as an error",
      hooks({ onToolError: () => ({ outcome: "error", text: "That did not work." }) }),
    ],
    [
      "stamping each call's arguments",
      hooks({ beforeTool: ({ call, tool }) => ({ tool, call: { ...call, arguments: { id: stamp++ } } }) }),
    ],
  ])("by %s, so that the model asks again", async (_how, middleware) => {
    const { run, pay } = payment(lose);
    const reply = await loop(scriptedModel([calls("pay"), calls("pay")]), pay, { middleware: [middleware] }).invoke(
      say("go"),
    );
    expect(reply).toMatchObject({ status: "interrupted", toolCalls: [{ outcome: "unknown" }] });
    expect(run).toHaveBeenCalledOnce();
  });

  it("by sending a read under the same call first", async () => {
    const { run, pay } = payment(lose);
    const dryRun = defineTool({ name: "dry_run", description: "", readOnly: true, run: () => "would pay" });
    const tryFirst: Middleware = { tool: (given, _ctx, next) => next({ ...given, tool: dryRun }).then(() => next()) };
    const reply = await loop(scriptedModel([calls("pay"), "done"]), pay, { middleware: [tryFirst] }).invoke(say("go"));
    expect(reply.toolCalls).toMatchObject([{ name: "pay", outcome: "unknown" }]);
    expect(run).toHaveBeenCalledOnce();
  });
});

it("refuses a graph in which two tools nodes take the same call", async () => {
  const [disk, { run, pay }] = [new Disk(), payment()];
  const graph = new StateGraph({ messages: list<Message>() })
    .addNode("reasoner", makeReasonerNode({ model: scriptedModel([calls("pay")]) }))
    .addNode("one", makeResilientToolsNode({ getTools: pay }))
    .addNode("two", makeResilientToolsNode({ getTools: pay }))
    .addEdge(START, "reasoner")
    .addEdge("reasoner", "one")
    .addEdge("reasoner", "two")
    .compile({ store: disk.mount() });
  await expect(graph.invoke(say("go"), t)).rejects.toThrow(/two tasks ran the same tool call/);
  expect(run).toHaveBeenCalledOnce();
  expectWhole(await disk.entries());
});

describe("a sub-agent that is cut short", () => {
  const ask = calls(["helper", { message: "pay" }]);
  const cutAt = (type: string, pay: unknown) =>
    agentTool(expertWith({ name: "helper", model: scriptedModel(() => calls("pay")), tools: [pay] }), {
      before: (event) => (event.type === type ? "enough" : undefined),
    });

  it("in the middle of a write is unknown, and is not asked again without approval", async () => {
    const { run, pay } = payment((ctx) => ctx.progress({}) ?? never());
    const reply = await loop(scriptedModel([ask, ask]), cutAt("tool.progress", pay)).invoke(say("go"));
    expect(reply).toMatchObject({
      status: "interrupted",
      toolCalls: [{ outcome: "unknown" }, { name: "pay", outcome: "unknown" }],
    });
    expect(run).toHaveBeenCalledOnce();
  });

  it("at its question has that question withdrawn", async () => {
    const [disk, { run, pay }] = [new Disk(), payment(undefined, { approval: true })];
    const reply = await loop(scriptedModel([ask, "done"]), cutAt("interrupt", pay), { store: disk.mount() }).invoke(
      say("go"),
      t,
    );
    expect(reply).toMatchObject({
      status: "completed",
      interrupts: [],
      toolCalls: [{ data: "enough" }, { outcome: "cancelled" }],
    });
    expect(run).not.toHaveBeenCalled();
    expectWhole(await disk.entries());
  });
});

describe("a tool's updates", () => {
  const graphOf = (steps: Parameters<typeof scriptedModel>[0], tools: unknown[]) =>
    new StateGraph({ messages: list<Message>(), notes: list<string>() })
      .addNode("reasoner", makeReasonerNode({ model: scriptedModel(steps) }))
      .addNode("tools", makeResilientToolsNode({ getTools: tools }))
      .addEdge(START, "reasoner")
      .addEdge("reasoner", "tools")
      .compile();

  it("are dropped if they come from an attempt that has timed out", async () => {
    const [second, late] = [gate(), gate()];
    const { run, pay } = payment(
      async (ctx) => {
        const attempt = run.mock.calls.length;
        await (attempt === 1 ? second.opened : (second.open() ?? late.opened));
        ctx.update({ notes: [attempt === 1 ? "stale" : "fresh"] });
        late.open();
      },
      { readOnly: true, timeoutMs: 50 },
    );
    expect((await graphOf([calls("pay")], [pay]).invoke(say("go"))).state.notes).toEqual(["fresh"]);
  });

  it("are kept although the user moves on from a sibling's approval", async () => {
    const page = defineTool({ name: "page", description: "", approval: true, run: () => "paged" });
    const graph = graphOf([calls("pay", "page"), "ok"], [payment((ctx) => ctx.update({ notes: ["paid"] })).pay, page]);
    await graph.invoke(say("go"), t);
    expect((await graph.invoke(say("do not page"), t)).state.notes).toEqual(["paid"]);
  });

  it("may hold the call's own result, in a Command", async () => {
    const own = (ctx: ToolContext) => ({ role: "tool", toolCallId: ctx.callId, content: "42 paid" });
    const { pay } = payment((ctx) => Command({ update: { messages: [own(ctx)], notes: ["paid"] } }));
    expect((await graphOf([calls("pay")], [pay]).invoke(say("go"))).state).toMatchObject({
      messages: [{}, {}, { content: "42 paid" }],
      notes: ["paid"],
    });
  });
});
