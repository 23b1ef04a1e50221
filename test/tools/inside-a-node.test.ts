import { Command, defineTool, list, makeReasonerNode, makeResilientToolsNode, START, StateGraph } from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it, vi } from "vitest";
import { calls, Disk, loop, say } from "../harness.ts";

const t = { threadId: "t" };
const isIntent = (entries) => entries.some(({ type }) => type === "tool.started");
const isResult = (entries) => entries.some(({ type }) => type === "tool.finished");

/** One node that asks the model and runs its calls. `keep` is how it logs the model's message before it does. */
function worker(steps, tools, store?, keep = (ctx, ask) => ctx.once("ask", ask)) {
  const reasoner = makeReasonerNode({ model: scriptedModel(steps), tools });
  const toolsNode = makeResilientToolsNode({ getTools: tools });
  return new StateGraph({ messages: list() })
    .addNode("work", async (state, ctx) => {
      const asked = await keep(ctx, () => reasoner(state, ctx));
      const { options } = await toolsNode({ messages: [...state.messages, ...asked.messages] }, ctx);
      return Command({ update: [asked, ...options.update] });
    })
    .addEdge(START, "work")
    .compile({ store });
}

const write = (name, options = {}) => {
  const run = vi.fn(() => "done");
  return Object.assign(defineTool({ name, description: "", run, ...options }), { run });
};
const outcomes = ({ toolCalls }) => toolCalls.map(({ name, outcome }) => `${name}:${outcome}`);

async function crash(isFatal, tools) {
  const disk = new Disk();
  const { store, died } = disk.mountUntil(isFatal);
  void worker([calls("pay")], tools, store).invoke(say("go"), t);
  await died;
  return disk.mount();
}

describe("a node that runs the calls that it has just asked for", () => {
  it("is refused before anything is sent, unless it has logged them", async () => {
    const pay = write("pay");
    const graph = worker([calls("pay")], pay, undefined, (_ctx, ask) => ask());
    await expect(graph.invoke(say("go"))).rejects.toThrow("ask the model in a node of its own, or inside ctx.once");
    expect(pay.run).not.toHaveBeenCalled();
  });

  it.each([
    ["its intent", isIntent, "pay:unknown", 0],
    ["its result", isResult, "pay:ok", 1],
  ])("does not send a write again after a crash that followed %s", async (_what, isFatal, outcome, sent) => {
    const pay = write("pay");
    const reply = await worker([], pay, await crash(isFatal, pay)).invoke(null, t);
    expect([outcomes(reply), pay.run.mock.calls.length]).toEqual([[outcome], sent]);
  });

  it("reports a write that it does not come back to", async () => {
    const pay = write("pay");
    const reply = await worker([], pay, await crash(isIntent, pay), () => say("changed since")).invoke(null, t);
    expect(outcomes(reply)).toEqual(["pay:unknown"]);
    expect(reply.gaps).toMatchObject([{ tool: "pay" }]);
  });

  it("acts on an approval, and does not repeat the write beside it", async () => {
    const [pay, drop] = [write("pay"), write("drop", { approval: true })];
    const graph = worker([calls("pay", "drop")], [pay, drop]);
    await graph.invoke(say("go"), t);
    const reply = await graph.invoke(Command({ resume: { approved: true } }), t);
    expect([reply.status, ...outcomes(reply)]).toEqual(["completed", "pay:ok", "drop:ok"]);
    expect([pay, drop].map(({ run }) => run.mock.calls.length)).toEqual([1, 1]);
  });
});

it("sends no write twice for middleware that runs the tools node twice at once", async () => {
  const pay = write("pay");
  const twice = {
    node: async ({ node }, _ctx, next) => (node === "tools" ? (await Promise.all([next(), next()]))[0] : next()),
  };
  const graph = loop(scriptedModel([calls("pay"), "ok"]), pay, { middleware: [twice] });
  await expect(graph.invoke(say("go"))).rejects.toMatchObject({ code: "invalid_graph" });
  expect(pay.run.mock.calls.length).toBeLessThan(2);
});

it("gives ids of their own to the calls of an answer that middleware has cached", async () => {
  let cached: unknown;
  const cache = {
    async model({ messages }, _ctx, next) {
      cached ??= await next();
      return messages.length > 1 ? next() : cached;
    },
  };
  const graph = loop(scriptedModel([calls("pay"), "ok", "ok"]), write("pay"), { middleware: [cache] });
  const replies = [await graph.invoke(say("go")), await graph.invoke(say("go"))];
  expect(new Set(replies.map(({ toolCalls }) => toolCalls[0].id)).size).toBe(2);
});

describe("calls that are not the model's own objects", () => {
  it("are refused if they are copies of a model's calls that the log does not hold", async () => {
    const pay = write("pay");
    const graph = worker([calls("pay")], pay, undefined, async (_ctx, ask) => structuredClone(await ask()));
    await expect(graph.invoke(say("go"))).rejects.toMatchObject({ code: "invalid_graph" });
    expect(pay.run).not.toHaveBeenCalled();
  });

  it.each([
    ["its intent", isIntent, "unknown", 0],
    ["its result", isResult, "ok", 1],
  ])(
    "are not sent again after %s, although their node makes up a new id each time",
    async (_what, isFatal, outcome, sent) => {
      const [disk, pay] = [new Disk(), write("pay")];
      const madeUp = () => ({
        messages: [
          { role: "assistant", content: "", toolCalls: [{ id: crypto.randomUUID(), name: "pay", arguments: {} }] },
        ],
      });
      const { store, died } = disk.mountUntil(isFatal);
      void worker([], pay, store, madeUp).invoke(say("go"), t);
      await died;
      const { state } = await worker([], pay, disk.mount(), madeUp).invoke(null, t);
      expect([state.messages.at(-1).outcome, pay.run.mock.calls.length]).toEqual([outcome, sent]);
    },
  );
});

it("runs the work of two ctx.once with one key once, also at the same time", async () => {
  const work = vi.fn(async () => ({ messages: [] }));
  await new StateGraph({ messages: list() })
    .addNode("both", async (_state, ctx) => (await Promise.all([ctx.once("k", work), ctx.once("k", work)]))[1])
    .addEdge(START, "both")
    .compile()
    .invoke({});
  expect(work).toHaveBeenCalledOnce();
});
