import {
  agentTool,
  Command,
  defineTool,
  type Hooks,
  hooks,
  list,
  type Middleware,
  START,
  StateGraph,
  validator,
} from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it } from "vitest";
import { calls, collect, Disk, gate, hangAfter, loop, say } from "../harness.ts";
import { expertWith } from "../service.ts";

const t = { threadId: "t" };
const echo = defineTool({
  name: "echo",
  description: "",
  run: ({ text }) => (text ? text : Promise.reject(new Error("no text"))),
});

it("nests middleware in the order listed, around run, node, model and tool", async () => {
  const seen: string[] = [];
  const named = (name: string): Middleware => {
    const around =
      (point: string) =>
      async <T>(_input: unknown, _ctx: unknown, next: () => Promise<T>) => {
        seen.push(`${name}:${point}`);
        return next();
      };
    return {
      input: around("input"),
      run: around("run"),
      node: around("node"),
      model: around("model"),
      tool: around("tool"),
    };
  };
  await loop(scriptedModel([calls("echo"), "ok"]), echo, { middleware: [named("a"), named("b")] }).invoke(say("go"));
  expect(seen).toEqual(
    ["input", "run", "node", "model", "node", "tool", "node", "model"].flatMap((point) => [`a:${point}`, `b:${point}`]),
  );
});

it("applies a parent's tool middleware inside its sub-agents", async () => {
  const guard: Middleware = {
    tool: ({ call }, _ctx, next) => (call.name === "echo" ? { outcome: "denied", text: "not here" } : next()),
  };
  const helper = expertWith({ name: "helper", model: scriptedModel([calls("echo"), "ok"]), tools: [echo] });
  const graph = loop(scriptedModel([calls(["helper", { message: "hi" }]), "ok"]), agentTool(helper), {
    middleware: [guard],
  });
  expect((await graph.invoke(say("go"))).toolCalls).toMatchObject([
    { outcome: "ok" },
    { outcome: "denied", attempts: 0 },
  ]);
});

describe("call hooks", () => {
  it("replace a model's input and output, and take back the text that was streamed", async () => {
    const model = scriptedModel(["first words"]);
    const middleware = [
      hooks({
        beforeModel: (call) => ({ ...call, system: "replaced" }),
        afterModel: (response) => ({ ...response, message: { ...response.message, content: "other words" } }),
      }),
    ];
    const events = await collect(loop(model, [], { middleware }).stream(say("go")));
    expect(model.requests[0]?.system).toBe("replaced");
    expect(events.slice(-4)).toMatchObject([
      { type: "text.reset" },
      { text: "other words" },
      { message: { content: "other words" } },
      { answer: "other words" },
    ]);
  });

  it("recover from a model's failure", async () => {
    const onModelError: Hooks["onModelError"] = (error) => ({
      model: "none",
      usage: { inputTokens: 0, outputTokens: 0 },
      message: { role: "assistant", content: `${error}` },
    });
    const reply = await loop(scriptedModel([new Error("down")]), [], { middleware: [hooks({ onModelError })] }).invoke(
      say("go"),
    );
    expect(reply).toMatchObject({ status: "completed", answer: "Error: down" });
  });

  it.each([
    ["local", "Tool"],
    ["mcp", "Mcp"],
    ["skill", "Skill"],
  ] as const)("change, and recover, calls of the kind %s, and only those", async (kind, name) => {
    const ours = {
      [`before${name}`]: ({ call, tool }) => ({
        tool,
        call: { ...call, arguments: { text: call.arguments.text?.trim() } },
      }),
      [`after${name}`]: (result) => ({ ...result, text: `<${result.text}>` }),
      [`on${name}Error`]: () => ({ outcome: "ok", text: "recovered" }),
    };
    const tools = [{ ...echo, kind }, { ...echo, name: "other", kind: kind === "mcp" ? "local" : "mcp" } as const];
    const model = scriptedModel([calls(["echo", { text: " hi " }], "echo", "other"), "ok"]);
    const { toolCalls } = await loop(model, tools, { middleware: [hooks(ours)] }).invoke(say("go"));
    expect(toolCalls).toMatchObject([
      { data: "<hi>", arguments: { text: "hi" } },
      { data: "<recovered>" },
      { outcome: "error" },
    ]);
    expect(model.requests[1]?.messages.slice(2, 4)).toMatchObject([{ content: "<hi>" }, { content: "<recovered>" }]);
  });

  it("stand around the validators, wherever those are listed", async () => {
    const model = scriptedModel(({ messages }) => `${messages.at(-1)?.content}`);
    const around = hooks({
      beforeValidation: ({ messages }) => say(`${messages?.[0]?.content.trim()}`),
      afterValidation: ({ messages }) => say(`${messages?.[0]?.content}!`),
      onValidationError: () => say("withheld"),
    });
    const graph = loop(model, [], {
      middleware: [validator(({ content }) => (content === "bad" ? "no" : undefined)), around],
    });
    expect([(await graph.invoke(say(" fine "))).answer, (await graph.invoke(say(" bad "))).answer]).toEqual([
      "fine!",
      "withheld!",
    ]);
  });
});

describe("life-cycle hooks", () => {
  const NAMES = ["onRunStart", "onRunEnd", "onRunError", "onStateUpdate", "onCheckpoint", "onInterrupt", "onResume"];
  const recording = hooks(Object.fromEntries(NAMES.map((name) => [name, () => ({ trail: [name] })])));
  const graphOf = (disk: Disk, middleware = recording) =>
    new StateGraph({ trail: list<string>() })
      .addNode("ask", async (_state, ctx) => ({
        trail: [(await ctx.interrupt("q", "?")) ? "node" : await Promise.reject(new Error("no"))],
      }))
      .addEdge(START, "ask")
      .compile({ store: disk.mount(), middleware: [middleware] });

  it.each([
    [true, ["onCheckpoint", "node", "onStateUpdate", "onCheckpoint", "onRunEnd"]],
    [false, ["onRunError"]],
  ])("each log the update that they return (the run succeeds: %s)", async (resume, after) => {
    const disk = new Disk();
    await graphOf(disk).invoke({}, t);
    await graphOf(disk)
      .invoke(Command({ resume }), t)
      .catch(() => {});
    expect((await graphOf(disk).getState(t)).trail).toEqual(["onRunStart", "onInterrupt", "onResume", ...after]);
  });

  it("hear of a cancel", async () => {
    const [stop, ended] = [new AbortController(), gate<string>()];
    const graph = loop(scriptedModel([hangAfter(() => stop.abort())]), [], {
      middleware: [hooks({ onRunEnd: ({ status }) => ended.open(status) })],
    });
    await graph.invoke(say("go"), { signal: stop.signal });
    expect(await ended.opened).toBe("cancelled");
  });
});

it.each([
  ["afterTool", hooks({ afterTool: ({ text }) => ({ text: text.trim() }) }), "unknown"],
  ["onToolError", hooks({ onToolError: () => ({ text: "Try again." }) }), "unknown"],
  ["tool middleware", { tool: async (_call, _ctx, next) => ({ text: (await next()).text }) }, "unknown"],
  ["a hook that has checked", hooks({ onToolError: () => ({ text: "It went through.", outcome: "ok" }) }), "ok"],
])("takes a write in doubt for done only if told so: %s", async (_who, middleware, outcome) => {
  const pay = defineTool({ name: "pay", description: "", timeoutMs: 1, run: hangAfter(() => {}) });
  const reply = await loop(scriptedModel([calls("pay"), "ok"]), pay, { middleware: [middleware] }).invoke(say("go"));
  expect(reply.toolCalls).toMatchObject([{ outcome }]);
});

it("runs the model's calls although onStateUpdate adds a message", async () => {
  const note = { role: "user", content: "noted" } as const;
  const noting = hooks({ onStateUpdate: ({ messages }) => (messages[0].toolCalls ? { messages: [note] } : undefined) });
  const graph = loop(scriptedModel([calls(["echo", { text: "hi" }]), "ok"]), echo, { middleware: [noting] });
  const { state } = await graph.invoke(say("go"));
  expect(state.messages.map(({ content }) => content)).toEqual(["go", "noted", "", "hi", "ok"]);
});
