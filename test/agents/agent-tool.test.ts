import { agentTool, Command, defineTool, list, type RunContext, START, StateGraph, value } from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it, vi } from "vitest";
import { calls, collect, Disk, expectWhole, hangAfter, loop, say } from "../harness.ts";
import { expertWith, startService } from "../service.ts";

const t = { threadId: "t" };
const ask = (message = "look into it") => calls(["helper", { message }]);
const helperWith = (fields: object) => expertWith({ name: "helper", description: "Looks into things.", ...fields });
const tool = (options: object) => defineTool({ name: "act", description: "", run: () => "acted", ...options });

describe("agentTool", () => {
  it("gives a sub-agent a clean history and the same user, and streams its events on a branch", async () => {
    const inner = scriptedModel([calls("act"), "all is well"]);
    const outer = scriptedModel([ask(), "summary"]);
    const whoami = tool({ run: (_args: unknown, ctx: RunContext) => `${ctx.expert} for ${ctx.tenant}/${ctx.user}` });
    const graph = loop(outer, agentTool(helperWith({ model: inner, tools: [whoami] })));
    const events = await collect(graph.stream(say("a private aside"), { ...t, tenant: "acme", user: "ops" }));

    expect(outer.requests[0]?.tools).toMatchObject([{ name: "helper", description: "Looks into things." }]);
    expect(inner.requests[0]?.messages).toMatchObject([{ role: "user", content: "look into it" }]);
    const textOn = (isMain: boolean) =>
      events.flatMap((e) => (e.type === "text.delta" && (e.branch === "main") === isMain ? [e.text] : []));
    expect([textOn(false).join(""), textOn(true).join("")]).toEqual(["all is well", "summary"]);
    expect(events.at(-1)).toMatchObject({
      answer: "summary",
      toolCalls: [
        { name: "helper", data: "all is well" },
        { name: "act", data: "helper for acme/ops", branch: expect.stringMatching(/^main\/@helper\./) },
      ],
    });
    expect((await graph.getState({ ...t, tenant: "acme" })).messages).toHaveLength(4);
  });

  it("lets before cut it short, and after change its answer", async () => {
    const run = vi.fn();
    const eager = helperWith({ model: scriptedModel([calls("act")]), tools: [tool({ run })] });
    const before = agentTool(eager, {
      before: (event) =>
        event.type === "message" && event.message.role === "assistant" ? "it wanted a tool" : undefined,
    });
    const disk = new Disk();
    const cut = await loop(scriptedModel([ask(), "ok"]), before, { store: disk.mount() }).invoke(say("go"), t);
    expect(cut.toolCalls).toMatchObject([{ data: "it wanted a tool" }, { name: "act", outcome: "cancelled" }]);
    expect(run).not.toHaveBeenCalled();
    expectWhole(await disk.entries());

    const after = agentTool(helperWith({ model: scriptedModel(["quiet"]) }), {
      after: (answer) => answer.toUpperCase(),
    });
    expect((await loop(scriptedModel([ask(), "ok"]), after).invoke(say("go"))).toolCalls).toMatchObject([
      { data: "QUIET" },
    ]);
  });

  it("finds an expert by its registered name, and stops one that calls itself at the depth limit", async () => {
    const model = scriptedModel(({ messages }) => (messages.length === 1 ? ask() : `${messages.at(-1)?.content}`));
    const { belay } = await startService({
      experts: [helperWith({ model, tools: [agentTool("helper", { maxDepth: 2 })] })],
    });
    const reply = await belay.chat("helper", "go");
    expect(reply.answer).toContain("sub-agents may be only 2 deep");
    expect(reply.toolCalls.map(({ outcome }) => outcome)).toEqual(["ok", "ok", "error"]);
  });

  it("is not offered to a caller who may not use the expert, and is a gap if there is no such expert", async () => {
    const model = scriptedModel(["ok"]);
    const experts = [
      expertWith({ model, tools: [agentTool("helper"), agentTool("gone")] }),
      helperWith({ tenants: ["acme"] }),
    ];
    const reply = await (await startService({ experts })).belay.chat("probe", "go");
    expect(model.requests[0]?.tools).toBeUndefined();
    expect(reply.gaps).toEqual([{ kind: "expert_missing", reason: expect.stringContaining('"gone" is not loaded') }]);
  });

  it("pauses its parent for an approval, and goes on after a restart", async () => {
    const [disk, run] = [new Disk(), vi.fn(() => "dropped")];
    const inner = scriptedModel([calls("act"), "it is dropped"]);
    const outer = scriptedModel([ask(), "done"]);
    const restart = () =>
      loop(outer, agentTool(helperWith({ model: inner, tools: [tool({ run, approval: true })] })), {
        store: disk.mount(),
      });
    expect((await restart().invoke(say("go"), t)).interrupts).toMatchObject([{ toolCall: { name: "act" } }]);
    const reply = await restart().invoke(Command({ resume: { approved: true } }), t);
    expect(reply).toMatchObject({
      answer: "done",
      toolCalls: [{ data: "it is dropped", attempts: 1 }, { outcome: "ok" }],
    });
    expect(run).toHaveBeenCalledOnce();
    inner.assertDone();
  });

  it.each([
    [true, "cancelled"],
    [false, "unknown"],
  ])("passes a cancel on, and says whether anything may have changed (read-only: %s)", async (readOnly, outcome) => {
    const stop = new AbortController();
    const run = vi.fn<(args: unknown, ctx: RunContext) => unknown>(hangAfter(() => stop.abort()));
    const helper = helperWith({ model: scriptedModel([calls("act")]), tools: [tool({ run, readOnly })] });
    const reply = await loop(scriptedModel([ask()]), agentTool(helper)).invoke(say("go"), { signal: stop.signal });
    expect(reply).toMatchObject({ status: "cancelled", toolCalls: [{ outcome }, { outcome }] });
    expect(run.mock.calls[0]?.[1].signal.aborted).toBe(true);
  });

  it.each([
    [true, "error"],
    [false, "unknown"],
  ])("reports a sub-agent's failure to the parent's model (it only read: %s)", async (readOnly, outcome) => {
    const helper = helperWith({
      model: scriptedModel([calls("act"), new Error("model is down")]),
      tools: [tool({ readOnly })],
    });
    const reply = await loop(scriptedModel([ask(), "sorry"]), agentTool(helper)).invoke(say("go"));
    expect(reply).toMatchObject({
      answer: "sorry",
      toolCalls: [{ outcome, data: expect.stringContaining("model is down") }, {}],
    });
  });
});

it("gives the model the output of a sub-agent that says nothing", async () => {
  const build = () =>
    new StateGraph({ messages: list(), output: value() })
      .addNode("count", () => ({ output: { red: 2 } }))
      .addEdge(START, "count")
      .compile();
  const { state } = await loop(scriptedModel([ask(), "ok"]), agentTool(helperWith({ build }))).invoke(say("go"));
  expect(state.messages[2]?.content).toBe('{"red":2}');
});

it("keeps apart the once keys of two sub-agents that answer one call", async () => {
  const drafting = (name: string) => {
    const draft = async (_state, ctx) => ({ output: await ctx.once("draft", () => `draft of ${name}`) });
    const build = () =>
      new StateGraph({ messages: list(), output: value() }).addNode("draft", draft).addEdge(START, "draft").compile();
    return agentTool(helperWith({ name, build }));
  };
  const second = drafting("second");
  const fallBack = {
    tool: async ({ call }, ctx, next) => next().then(async () => next({ call, tool: await second(ctx) })),
  };
  const graph = loop(scriptedModel([ask(), "ok"]), drafting("helper"), { middleware: [fallBack] });
  expect((await graph.invoke(say("go"))).toolCalls).toMatchObject([{ data: "draft of second" }]);
});
