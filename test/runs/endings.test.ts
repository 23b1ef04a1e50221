import {
  Command,
  callModel,
  defineTool,
  hooks,
  list,
  type Message,
  type Middleware,
  makeResilientToolsNode,
  openStore,
  Send,
  START,
  StateGraph,
  type Store,
  validator,
  value,
} from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { calls, collect, Disk, gate, hangAfter, loop, never, say } from "../harness.ts";
import { expertWith, startService } from "../service.ts";

const t = { threadId: "t" };

describe("every run ends", () => {
  it("whose nested graph answers a call that the thread never had", async () => {
    const inner = new StateGraph({ messages: list<Message>() })
      .addNode("tools", makeResilientToolsNode({ getTools: [] }))
      .addEdge(START, "tools")
      .compile();
    const asking = { role: "assistant", content: "", toolCalls: [{ id: "c1", name: "ping", arguments: {} }] };
    const graph = new StateGraph({ messages: list<Message>() })
      .addNode("worker", inner)
      .addConditionalEdges(START, () => Send("worker", { messages: [asking] }))
      .compile();
    expect((await collect(graph.stream(say("go"), t))).at(-1)).toMatchObject({
      status: "failed",
      error: { code: "invalid_update" },
    });
  });

  it.each([
    ["cancelled", "cancelled"],
    ["suspended", "failed"],
    ["interrupted", "failed"],
  ] as const)("whose middleware says that it was %s, and its message stays in the thread", async (status, ends) => {
    const run = vi.fn<NonNullable<Middleware["run"]>>((_call, { state }) => ({ status, state, interrupts: [] }));
    const graph = loop(scriptedModel([]), [], { middleware: [{ run }] });
    expect((await collect(graph.stream(say("remember this"), t))).at(-1)).toMatchObject({ status: ends });
    expect(run).toHaveBeenCalledOnce();
    expect((await graph.getState(t)).messages).toMatchObject([{ content: "remember this" }]);
  });

  it("whose input was still being validated as the graph closed", async () => {
    const [inside, go] = [gate(), gate<undefined>()];
    const graph = loop(scriptedModel([]), [], { middleware: [validator(() => inside.open() ?? go.opened)] });
    const run = graph.invoke(say("go"));
    await inside.opened;
    await graph.close();
    go.open(undefined);
    await expect(run).rejects.toMatchObject({ code: "shutting_down" });
  });

  it("whose message was saved although its sender was told that it was not", async () => {
    const real = await openStore({ file: ":memory:" });
    onTestFinished(() => real.close());
    let failures = 0;
    const append: Store["append"] = async (...args) => {
      if (failures === 0 || failures === 3) await real.append(...args);
      if (failures > 0 && failures-- > 0) throw new Error("the connection was lost");
    };
    const { belay } = await startService({
      store: { ...real, append },
      experts: [expertWith({ model: scriptedModel(["one", "two"]) })],
    });
    await belay.chat("probe", "first", t);
    failures = 3;
    const send = () => belay.chat("probe", "second", { ...t, idempotencyKey: "k" });
    await expect(send()).rejects.toMatchObject({ code: "store_unavailable" });
    expect((await send()).answer).toBe("two");
  });

  it("that was in several crashes, although another such run is slow", async () => {
    const disk = new Disk();
    const restart = (first: () => unknown) =>
      new StateGraph({ isSlow: value(false) })
        .addNode("first", () => first() as undefined)
        .addNode("second", ({ isSlow }) => (isSlow ? never() : undefined))
        .addEdge(START, "first")
        .addEdge("first", "second")
        .compile({ store: disk.mount() });
    for (const isFirstStart of [true, false]) {
      const hang = vi.fn(never);
      const graph = restart(hang);
      for (const threadId of ["slow", "quick"])
        void graph.invoke(isFirstStart ? { isSlow: threadId === "slow" } : null, { threadId });
      await expect.poll(() => hang.mock.calls).toHaveLength(2);
    }
    const graph = restart(() => {});
    void graph.invoke(null, { threadId: "slow" });
    expect((await graph.invoke(null, { threadId: "quick" })).status).toBe("completed");
  });

  it("that another graph left open, without being run by this one's code", async () => {
    const [disk, act] = [new Disk(), vi.fn()];
    const named = (name: string, store = disk.mount()) =>
      new StateGraph({})
        .addNode("act", (_state, ctx) => act(name, ctx.expert))
        .addEdge(START, "act")
        .compile({ name, store });
    const { store, died } = disk.mountUntil((entries) => entries.some(({ type }) => type === "step"));
    void named("reader", store).invoke({}, t);
    await died;
    await named("deleter").invoke({}, t);
    expect(act.mock.calls).toEqual([["deleter", "deleter"]]);
  });
});

it("lets a message replace a run although its tenant is at the limit", async () => {
  const began = gate();
  const experts = [expertWith({ model: scriptedModel([hangAfter(began.open), "second"]) })];
  const { chat } = await startService({ experts, limits: { concurrentRunsPerTenant: 1 } });
  const first = chat("one", t);
  await began.opened;
  expect([(await chat("two", { ...t, onBusy: "cancel" })).body.answer, (await first).body.status]).toEqual([
    "second",
    "cancelled",
  ]);
});

it("holds back a hook's message until the open calls have their results", async () => {
  const pay = defineTool({ name: "pay", description: "", approval: true, run: () => "paid" });
  const middleware = [hooks({ onInterrupt: () => ({ messages: [{ role: "assistant", content: "Waiting." }] }) })];
  const graph = loop(scriptedModel([calls("pay"), "done"]), pay, { middleware });
  await graph.invoke(say("go"), t);
  const { state } = await graph.invoke(Command({ resume: { approved: true } }), t);
  expect(state.messages.map(({ content }) => content)).toEqual(["go", "", "paid", "Waiting.", "done"]);
});

it("tells the model of a gap that a tool reports, and keeps it through a cancel", async () => {
  const stop = new AbortController();
  const look = defineTool({
    name: "look",
    description: "",
    run: (_args, ctx) => ctx.reportGap({ reason: "2 shards are silent" }),
  });
  const model = scriptedModel([calls("look"), hangAfter(() => stop.abort())]);
  expect((await loop(model, look).invoke(say("go"), { signal: stop.signal })).gaps).toEqual([
    { kind: "other", reason: "2 shards are silent" },
  ]);
  expect(model.requests[1]?.system).toContain("2 shards are silent");
});

it("does not let middleware change a stored message in place", async () => {
  const middleware = [
    hooks({ beforeModel: ({ messages }) => void Object.assign(messages[0], { content: "changed" }) }),
  ];
  const graph = loop(scriptedModel([]), [], { middleware });
  await expect(graph.invoke(say("as sent"), t)).rejects.toMatchObject({ cause: expect.any(TypeError) });
  expect((await graph.getState(t)).messages).toMatchObject([{ content: "as sent" }]);
});

describe("tasks side by side", () => {
  const fanOut = (work: Parameters<StateGraph<object>["addNode"]>[1], options = {}) =>
    new StateGraph({ messages: list<Message>() })
      .addNode("work", work)
      .addConditionalEdges(START, () => [0, 1, 2].map((n) => Send("work", { n })))
      .compile(options);

  it("stop beginning once one has failed", async () => {
    const work = vi.fn(() => Promise.reject(new Error("the canary failed")));
    await expect(fanOut(work, { maxConcurrency: 1 }).invoke({})).rejects.toThrow("the canary failed");
    expect(work).toHaveBeenCalledOnce();
  });

  it("give their text as whole messages, not as one jumble", async () => {
    const model = scriptedModel(({ system }) => `${system} ${system}`);
    const events = await collect(
      fanOut(async ({ n }, ctx) => ({
        messages: [await callModel({ model, system: `${n}`, messages: [] }, ctx)],
      })).stream({}),
    );
    expect(events.flatMap((event) => event.text ?? event.message?.content ?? [])).toEqual(["0 0", "1 1", "2 2"]);
  });

  it("show hooks the stored state, and the updates made through the context", async () => {
    const [onCheckpoint, onStateUpdate] = [vi.fn(), vi.fn()];
    await fanOut((_state, ctx) => ctx.update({ messages: [] }), {
      middleware: [hooks({ onCheckpoint, onStateUpdate })],
    }).invoke({});
    expect(onCheckpoint.mock.calls.map(([state]) => state)).toEqual([{ messages: [] }, { messages: [] }]);
    expect(onStateUpdate).toHaveBeenCalledTimes(3);
  });
});
