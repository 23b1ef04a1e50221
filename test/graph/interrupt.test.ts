import { Command, defineTool, END, list, type RunContext, START, StateGraph, value } from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it, vi } from "vitest";
import { z } from "zod";
import { calls, collect, Disk, expectWhole, loop, say } from "../harness.ts";

const t = { threadId: "t" };
const answers = () => new StateGraph({ answers: list<unknown>() });

describe("ctx.interrupt", () => {
  it("pauses across a restart, does not repeat finished work, and logs who answered", async () => {
    const disk = new Disk();
    const draft = vi.fn(() => "the report");
    const build = () =>
      new StateGraph({ report: value(""), signed: value(false), by: value("") })
        .addNode("review", async (_state, ctx) => ({
          report: await ctx.once("draft", draft),
          signed: await ctx.interrupt("sign", { text: "Sign?", schema: z.boolean() }),
          by: ctx.user,
        }))
        .addEdge(START, "review")
        .compile({ store: disk.mount() });
    const paused = await build().invoke({}, { ...t, user: "starter" });
    expect(paused).toMatchObject({
      status: "interrupted",
      interrupts: [{ text: "Sign?", schema: { type: "boolean" } }],
    });

    await expect(build().invoke(Command({ resume: "yes" }), t)).rejects.toMatchObject({ code: "invalid_answer" });
    expect((await build().invoke(null, t)).interrupts).toEqual(paused.interrupts);
    const done = await build().invoke(Command({ resume: true }), { ...t, user: "signer" });
    expect(done).toMatchObject({ runId: paused.runId, state: { report: "the report", signed: true, by: "starter" } });
    expect(draft).toHaveBeenCalledOnce();
    expect((await disk.entries()).filter(({ type }) => type === "answer")).toMatchObject([
      { by: "signer", answer: true },
    ]);
    await expect(build().invoke(Command({ resume: true }), t)).rejects.toMatchObject({ code: "already_settled" });
  });

  it("asks anew on each round of a loop", async () => {
    const graph = answers()
      .addNode("ask", async (_state, ctx) => ({ answers: [await ctx.interrupt("same", "Again?")] }))
      .addEdge(START, "ask")
      .addConditionalEdges("ask", (state) => (state.answers.length < 2 ? "ask" : END))
      .compile();
    await graph.invoke({}, t);
    expect((await graph.invoke(Command({ resume: 1 }), t)).status).toBe("interrupted");
    expect((await graph.invoke(Command({ resume: 2 }), t)).state.answers).toEqual([1, 2]);
  });

  it("asks anew on each round of a loop inside a node", async () => {
    const graph = answers()
      .addNode("ask", async (_state, ctx) => {
        for (const host of ["staging", "prod"])
          ctx.update({ answers: [await ctx.interrupt("ok", `Restart ${host}?`)] });
      })
      .addEdge(START, "ask")
      .compile();
    await graph.invoke({}, t);
    expect((await graph.invoke(Command({ resume: true }), t)).interrupts).toMatchObject([{ text: "Restart prod?" }]);
    expect((await graph.invoke(Command({ resume: false }), t)).state.answers).toEqual([true, false]);
  });

  const asking = (question: object) =>
    answers()
      .addNode("ask", async (_state, ctx) => ({ answers: [await ctx.interrupt("q", { text: "Well?", ...question })] }))
      .addEdge(START, "ask")
      .compile();

  it("keeps a question for its role, and lends a named user no roles", async () => {
    const graph = asking({ role: "admin" });
    await graph.invoke({}, t);
    await expect(graph.invoke(Command({ resume: 1 }), { ...t, user: "intern" })).rejects.toMatchObject({
      code: "forbidden",
    });
    expect(
      (await graph.invoke(Command({ resume: 2 }), { ...t, user: "lead", roles: ["admin"] })).state.answers,
    ).toEqual([2]);
  });

  it("streams a pause again on request, and refuses a resume that also steers", async () => {
    const graph = asking({});
    const { interrupts } = await graph.invoke({}, t);
    expect(await collect(graph.stream(null, t))).toMatchObject([{ type: "run.finished", interrupts }]);
    await expect(graph.invoke(Command({ resume: 1, update: { answers: [0] } }), t)).rejects.toThrow(/and nothing else/);
  });

  it("gives an expired question its default before a new input, and refuses a default that does not fit", async () => {
    const graph = asking({ expiry: { afterMs: 0, answer: "nobody came" } });
    await graph.invoke({}, t);
    expect((await graph.invoke({}, t)).state.answers).toEqual(["nobody came"]);
    await expect(
      asking({ schema: z.boolean(), expiry: { afterMs: 0, answer: "no" } }).invoke({}),
    ).rejects.toMatchObject({ code: "invalid_schema" });
  });

  it("takes the answers to parallel questions by id, one at a time", async () => {
    const ask = async (_state: unknown, ctx: RunContext) => ({ answers: [await ctx.interrupt("q", "Which?")] });
    const graph = answers().addNode("a", ask).addNode("b", ask).addEdge(START, "a").addEdge(START, "b").compile();
    const [a, b] = (await graph.invoke({}, t)).interrupts.map(({ id }) => id);
    await expect(graph.invoke(Command({ resume: "x" }), t)).rejects.toThrow(/several questions/);
    expect((await graph.invoke(Command({ resume: { [`${b}`]: "B" } }), t)).interrupts).toMatchObject([{ id: a }]);
    expect((await graph.invoke(Command({ resume: "A" }), t)).state.answers).toEqual(["A", "B"]);
  });

  it("pauses even if the node catches the error that unwinds it", async () => {
    const graph = answers()
      .addNode("ask", async (_state, ctx) => ({
        answers: [await ctx.interrupt("q", "Sure?").catch(() => "swallowed")],
      }))
      .addEdge(START, "ask")
      .compile();
    expect(await graph.invoke({}, t)).toMatchObject({ status: "interrupted", state: { answers: [] } });
    expect((await graph.invoke(Command({ resume: "sure" }), t)).state.answers).toEqual(["sure"]);
  });

  it("asks again when an answer breaks a rule that only zod knows", async () => {
    const schema = z.number().refine((n) => n % 2 === 0, "must be even");
    const graph = answers()
      .addNode("ask", async (_state, ctx) => ({ answers: [await ctx.interrupt("q", { text: "Number?", schema })] }))
      .addEdge(START, "ask")
      .compile();
    await graph.invoke({}, t);
    expect((await graph.invoke(Command({ resume: 3 }), t)).interrupts[0]?.text).toContain("must be even");
    expect((await graph.invoke(Command({ resume: 4 }), t)).state.answers).toEqual([4]);
  });

  it("enters a paused tool again, and does not run its sibling twice", async () => {
    const sibling = vi.fn(() => "done");
    const tools = [
      defineTool({
        name: "ask",
        description: "",
        run: async (_args, ctx) => `${await ctx.interrupt("q", "Region?")} ${ctx.resumed}`,
      }),
      defineTool({ name: "write", description: "", run: sibling }),
    ];
    const disk = new Disk();
    const model = scriptedModel([calls("ask", "write"), "ok"]);
    await loop(model, tools, { store: disk.mount() }).invoke(say("go"), t);
    const { toolCalls } = await loop(model, tools, { store: disk.mount() }).invoke(Command({ resume: "eu" }), t);
    expect(toolCalls).toMatchObject([{ outcome: "ok", data: "eu true", attempts: 1 }, { outcome: "ok" }]);
    expect(sibling).toHaveBeenCalledOnce();
  });

  it("closes the calls and fails with a code when the paused node is gone", async () => {
    const disk = new Disk();
    const tool = defineTool({ name: "drop", description: "", approval: true, run: () => "dropped" });
    await loop(scriptedModel([calls("drop")]), tool, { store: disk.mount() }).invoke(say("go"), t);
    const changed = new StateGraph({ messages: list() })
      .addNode("other", () => {})
      .addEdge(START, "other")
      .compile({ store: disk.mount() });
    await expect(changed.invoke(Command({ resume: { approved: true } }), t)).rejects.toMatchObject({
      code: "expert_changed",
    });
    expect((await changed.invoke(say("next"), t)).status).toBe("completed");
    expectWhole(await disk.entries());
  });
});

describe("breakpoints", () => {
  const write = () => {
    const run = vi.fn(() => "written");
    return { run, tool: defineTool({ name: "write", description: "", run }) };
  };

  it("stops before and after a node, with the state that it has by then", async () => {
    const { run, tool } = write();
    const graph = loop(scriptedModel([calls("write"), "ok"]), tool, {
      interruptBefore: ["tools"],
      interruptAfter: ["tools"],
    });
    expect((await graph.invoke(say("go"), t)).interrupts).toMatchObject([{ text: 'Paused before "tools". Go on?' }]);
    expect(run).not.toHaveBeenCalled();
    const after = await graph.invoke(Command({ resume: true }), t);
    expect(after.interrupts).toMatchObject([{ text: 'Paused after "tools". Go on?' }]);
    expect(after.state.messages.at(-1)?.content).toBe("written");
    expect((await graph.invoke(Command({ resume: { approved: true } }), t)).answer).toBe("ok");
  });

  it("does not take a no for a yes", async () => {
    const { run, tool } = write();
    const graph = loop(scriptedModel([calls("write")]), tool, { interruptBefore: ["tools"] });
    await graph.invoke(say("go"), t);
    expect(await graph.invoke(Command({ resume: { approved: false } }), t)).toMatchObject({
      status: "cancelled",
      toolCalls: [{ outcome: "denied" }],
    });
    expect(run).not.toHaveBeenCalled();
  });
});

it("does not apply a yes to a question that has changed since it was asked", async () => {
  const hosts = ["staging", "prod"];
  const graph = answers()
    .addNode("restart", async (_state, ctx) => {
      const restarted = [];
      for (const host of hosts) if (await ctx.interrupt("restart", `Restart ${host}?`)) restarted.push(host);
      return { answers: restarted };
    })
    .addEdge(START, "restart")
    .compile();
  await graph.invoke({}, t);
  hosts.shift();
  expect((await graph.invoke(Command({ resume: true }), t)).interrupts).toMatchObject([{ text: "Restart prod?" }]);
  expect((await graph.invoke(Command({ resume: false }), t)).state.answers).toEqual([]);
});

it("asks the holder of a role too, if that role has been demanded since a call was put to a person", async () => {
  const run = vi.fn();
  let approval = {};
  const drop = defineTool({ name: "drop", description: "", approval: () => approval, run });
  const graph = loop(scriptedModel([calls("drop"), "done"]), drop);
  const yes = Command({ resume: { approved: true } });
  await graph.invoke(say("go"), t);
  approval = { role: "dba" };
  expect((await graph.invoke(yes, t)).interrupts).toMatchObject([{ role: "dba" }]);
  expect(run).not.toHaveBeenCalled();
  await graph.invoke(yes, { ...t, user: "dana", roles: ["dba"] });
  expect(run).toHaveBeenCalledOnce();
});

it("does not lend the answer that went into one finished once to the next", async () => {
  const graph = answers()
    .addNode("restart", async (_state, ctx) => {
      const said = [];
      for (const host of "abc") said.push(await ctx.once(host, () => ctx.interrupt("go", "Restart the next host?")));
      return { answers: said };
    })
    .addEdge(START, "restart")
    .compile();
  await graph.invoke({}, t);
  for (const resume of ["yes", "no"]) await graph.invoke(Command({ resume }), t);
  expect((await graph.invoke(Command({ resume: "later" }), t)).state.answers).toEqual(["yes", "no", "later"]);
});

it("fails a run whose question has changed each time that it has expired", async () => {
  let waited = 0;
  const ask = (ctx) =>
    ctx.interrupt("go", { text: `Waited ${waited++} times.`, expiry: { afterMs: 0, answer: false } });
  const graph = answers()
    .addNode("ask", async (_state, ctx) => ({ answers: [await ask(ctx)] }))
    .addEdge(START, "ask")
    .compile();
  await graph.invoke({}, t);
  for (let round = 1; round < 10; round++) await graph.invoke(null, t);
  await expect(graph.invoke(null, t)).rejects.toThrow("keep what it quotes in ctx.once");
});
