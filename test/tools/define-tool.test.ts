import {
  Command,
  createTools,
  defineTool,
  END,
  functionTool,
  list,
  type Message,
  makeReasonerNode,
  makeResilientToolsNode,
  type RunContext,
  START,
  StateGraph,
  toolResult,
  toolsCondition,
} from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { calls, collect, Disk, loop, say } from "../harness.ts";

const t = { threadId: "t" };
const results = (messages: readonly Message[]) => messages.filter((message) => message.role === "tool");
const constant = (name: string, result: unknown, description = "") =>
  defineTool({ name, description, readOnly: true, run: () => result });

describe("making tools", () => {
  it("takes zod and JSON Schema, sync and async functions, and names from functions and keys", async () => {
    const double = ({ n }: { n: number }) => n * 2;
    const tools = [
      functionTool(double, { description: "Doubles.", schema: z.object({ n: z.number().default(4) }), tags: ["math"] }),
      createTools({
        greet: {
          description: "Greets.",
          schema: { type: "object", required: ["who"] },
          run: async ({ who }) => `hello ${who}`,
        },
      }),
    ];
    const model = scriptedModel([calls("double", ["greet", { who: "ops" }], "greet"), "ok"]);
    const { toolCalls } = await loop(model, tools).invoke(say("go"));
    expect(toolCalls).toMatchObject([{ data: 8 }, { data: "hello ops" }, { outcome: "invalid" }]);
    expect(model.requests[0]?.tools).toMatchObject([
      { name: "double", tags: ["math"], parameters: { properties: { n: {} } } },
      { name: "greet" },
    ]);
  });

  it.each([
    [() => constant("os.health", 1), /"os.health" cannot be a tool's name/],
    [() => functionTool(() => 1, { description: "" }), /needs a function that has a name/],
    [() => defineTool({ name: "a", description: "", schema: z.string(), run: () => 1 }), /must describe an object/],
  ])("refuses a bad definition (%#)", (make, message) => expect(make).toThrow(message));

  it("gives the model text and the caller data, and says when there is nothing", async () => {
    const cyclic: Record<string, unknown> = {};
    cyclic.self = cyclic;
    const tools = [
      constant("a", { up: 3 }),
      constant("b", toolResult({ text: "three up", data: [1, 2, 3] })),
      constant("c", undefined),
      constant("d", cyclic),
    ];
    const { toolCalls, state } = await loop(scriptedModel([calls("a", "b", "c", "d"), "ok"]), tools).invoke(say("go"));
    expect(toolCalls).toMatchObject([{ data: { up: 3 } }, { data: [1, 2, 3] }, { outcome: "ok" }, { outcome: "ok" }]);
    expect(results(state.messages).map(({ content }) => content)).toEqual([
      '{"up":3}',
      "three up",
      "The call succeeded, and returned nothing.",
      expect.stringContaining("cannot be shown as JSON"),
    ]);
  });

  it("merges tools from the graph, from a factory over the run, and from one invoke", async () => {
    const forRun = (ctx: RunContext) => constant("restart", `restarted ${ctx.context.service}`);
    const model = scriptedModel([calls("own", "restart", "extra"), "ok", "ok"]);
    const graph = loop(model, [constant("own", "replaced"), forRun]);
    const { toolCalls } = await graph.invoke(say("go"), {
      context: { service: "api" },
      tools: [constant("extra", "extra"), constant("own", "mine")],
    });
    expect(toolCalls.map(({ data }) => data)).toEqual(["mine", "restarted api", "extra"]);
    await graph.invoke(say("go"));
    expect(model.requests[2]?.tools?.map(({ name }) => name)).toEqual(["own", "restart"]);
  });

  it("lets a tool read and write the state, emit, and steer, and keeps that across a crash", async () => {
    const tools = createTools({
      note: {
        description: "",
        run(_args, ctx) {
          ctx.emit("noting");
          ctx.update({ notes: [`after ${ctx.state.notes}`] });
          return Command({ goto: END, update: { notes: ["and stop"] } });
        },
      },
    });
    const disk = new Disk();
    const build = (store = disk.mount()) =>
      new StateGraph({ messages: list<Message>(), notes: list<string>() })
        .addNode("reasoner", makeReasonerNode({ model: scriptedModel([calls("note")]), tools }))
        .addNode("tools", makeResilientToolsNode({ getTools: tools }))
        .addEdge(START, "reasoner")
        .addConditionalEdges("reasoner", toolsCondition)
        .addEdge("tools", "reasoner")
        .compile({ store });
    const { store, died } = disk.mountUntil((entries) => entries.some(({ type }) => type === "tool.finished"));
    void build(store).invoke({ ...say("go"), notes: ["first"] }, t);
    await died;
    const { state, usage } = await build().invoke(null, t);
    expect(state.notes).toEqual(["first", "after first", "and stop"]);
    expect(usage.outputTokens).toBe(1);
    expect((await disk.entries()).filter(({ type }) => type === "custom")).toMatchObject([{ name: "noting" }]);
  });
});

describe("large results", () => {
  it("cuts a 5 MB result, keeps it whole, and lets the model page and search it in a later turn", async () => {
    const text = `${"log line 😀\n".repeat(450_000)}FATAL (disk) full\nthe end`;
    const disk = new Disk();
    const first = scriptedModel([calls("dump"), "ok"]);
    const events = await collect(loop(first, constant("dump", text), { store: disk.mount() }).stream(say("go"), t));
    const [cut] = results(first.requests[1]?.messages ?? []);
    expect(cut?.content.length).toBeLessThan(30_200);
    expect(cut?.content).toMatch(/^log line.*\[Cut after \d+ of 5400025 characters/s);
    expect(cut?.content.isWellFormed()).toBe(true);
    expect(first.requests.map(({ tools }) => tools?.length)).toEqual([1, 2]);
    expect(events.at(-1)).toMatchObject({ toolCalls: [{ dataOmitted: true }], gaps: [{ tool: "dump" }] });
    expect(JSON.stringify(events).length).toBeLessThan(100_000);

    const id = cut?.toolCallId;
    const reads = calls(
      ["read_result", { id, search: "fatal (DISK" }],
      ["read_result", { id, offset: text.length - 7 }],
      ["read_result", { id: "x" }],
    );
    const { toolCalls } = await loop(scriptedModel([reads, "ok"]), [], { store: disk.mount() }).invoke(
      say("what else?"),
      t,
    );
    expect(toolCalls).toMatchObject([
      { data: "at 5400000: FATAL (disk) full" },
      { data: "the end\n[That is the end, at 5400025 characters.]" },
      { outcome: "error" },
    ]);
  });

  it("caps a step whose results are each under the cap, leaving the short one whole", async () => {
    const tools = [constant("big", "x".repeat(29_000)), constant("small", "all of it")];
    const { state } = await loop(scriptedModel([calls(...Array(8).fill("big"), "small"), "ok"]), tools).invoke(
      say("go"),
    );
    const texts = results(state.messages).map(({ content }) => content);
    expect(texts.join("").length).toBeLessThan(82_000);
    expect(texts.slice(0, 8).every((text) => text.includes("[Cut after 9998 of 29000"))).toBe(true);
    expect(texts[8]).toBe("all of it");
  });
});

it("offers the most relevant of too many tools, and lets the model find the rest", async () => {
  const filler = Array.from({ length: 300 }, (_, n) => constant(`filler_${n}`, n, "Does something else."));
  const tools = [
    ...filler,
    constant("shardStatus", "green", "Lists shards."),
    constant("rotate_certs", "rotated", "Renews TLS certificates."),
  ];
  const model = scriptedModel([calls(["find_tools", { query: "certificate" }]), calls("rotate_certs"), "ok"]);
  const { toolCalls } = await loop(model, tools).invoke(say("What is the shard status?"));
  const [before, after] = model.requests.map((request) => request.tools?.map(({ name }) => name));
  expect(before).toHaveLength(128);
  expect(before).toEqual(expect.arrayContaining(["shardStatus", "find_tools"]));
  expect(before).not.toContain("rotate_certs");
  expect(after).toEqual(expect.arrayContaining(["shardStatus", "rotate_certs"]));
  expect(toolCalls).toMatchObject([{ data: "rotate_certs: Renews TLS certificates." }, { data: "rotated" }]);
});

it("lists each gap that a tool reports of one server, and tells the model", async () => {
  const reasons = ["only the last day was searched", "two shards did not answer"];
  const run = (_args, ctx) => reasons.map((reason) => ctx.reportGap({ server: "logs", reason })).length;
  const model = scriptedModel([calls("search"), "ok"]);
  const { gaps } = await loop(model, defineTool({ name: "search", description: "", run })).invoke(say("go"));
  expect(gaps.map(({ reason }) => reason)).toEqual(reasons);
  for (const reason of reasons) expect(model.requests[1]?.system).toContain(`Server logs: ${reason}`);
});
