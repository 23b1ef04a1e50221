import { getModel } from "belay";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { LongInteger } from "../../../src/util/json-text.ts";
import { ask, result, user } from "../provider.ts";

const model = getModel({});
const NOTICE = /not a language model.*OPENAI_API_KEY/;
const tool = (name, description, properties = {}, required = [], readOnly = true) => ({
  name,
  description,
  readOnly,
  parameters: { type: "object", properties, required },
});
const typed = {
  index: { type: "string" },
  replicas: { type: "integer" },
  force: { type: "boolean" },
  tags: { type: "array", items: { type: "string" } },
  query: { type: "object" },
};
const tools = [
  tool("system__cpu", "CPU load of this machine."),
  tool("system__memory", "Memory and swap of this machine."),
  tool("system__disks", "Size and free space of each disk of this machine."),
  tool("system__processes", "The processes that use the most CPU or memory.", { limit: { type: "integer" } }),
  tool("search__os_health", "Cluster health: green, yellow or red, and unassigned shards."),
  tool("search__os_nodes", "The cluster's nodes, with heap memory and disk use."),
  tool("search__os_indices", "Lists indices."),
  tool("search__os_mapping", "Field mappings of an index.", typed, ["index"]),
  tool("search__os_set_replicas", "Sets the number of replicas.", typed, [], false),
  tool("kpi__runs", "Latency and error rates of runs.", { groupBy: { enum: ["expert", "day"] } }),
  tool("weather", "Forecast.", { city: { enum: ["York", "San José"] } }, ["city"]),
  tool("find_runbook", "Finds a runbook.", { query: { type: "string" } }, ["query"]),
];

const replyTo = async (question, offered = tools) =>
  (await ask(model, { messages: [user(question)], tools: offered })).message;
const callsFor = async (question) =>
  ((await replyTo(question)).toolCalls ?? []).map((call) => [call.name, call.arguments]);

describe("choosing tools", () => {
  test.each([
    ["How are the disks and memory on this machine?", { system__disks: {}, system__memory: {} }],
    ["How is this machine?", { system__cpu: {}, system__memory: {}, system__disks: {} }],
    ["why are replicas unassigned?", { search__os_health: {} }],
    ["Is the cluster healthy?", { search__os_health: {} }],
    ["which indexes do we have", { search__os_indices: {} }],
    ["top proceses limit=3", { system__processes: { limit: 3 } }],
    ["Show the mapping for index=logs", { search__os_mapping: { index: "logs" } }],
    ["latency by expert", { kpi__runs: { groupBy: "expert" } }],
    ["weather in San José", { weather: { city: "San José" } }],
    ["a runbook for outages", { find_runbook: { query: "a runbook for outages" } }],
    ["latency over the last day", { kpi__runs: {} }],
  ])("for %j", async (question, calls) => {
    expect(Object.fromEntries(await callsFor(question))).toEqual(calls);
  });

  test.each([
    ["Please set replicas=0", "`search__os_set_replicas`"],
    ["os_set_replicas sounds risky", "`search__os_set_replicas`"],
    ["field mappings", "`search__os_mapping index=…`"],
    ["Hello! What can you do?", "`kpi__runs`"],
  ])("only offers a menu for %j", async (question, entry) => {
    const { toolCalls, content } = await replyTo(question);
    expect(toolCalls).toBeUndefined();
    expect(content).toContain(entry);
    expect(content).toMatch(NOTICE);
  });

  test("says so if it has no tools, or may use none", async () => {
    const forbidden = await ask(model, { messages: [user("cpu")], tools, toolChoice: "none" });
    for (const { content } of [await replyTo("cpu", []), forbidden.message]) expect(content).toMatch(/^No tools/);
  });
});

describe("commands", () => {
  test.each([
    ["search__os_set_replicas index=2024 replicas=0 force=false", { index: "2024", replicas: 0, force: false }],
    ["os.set_replicas index='a b=c' tags=x,1", { index: "a b=c", tags: ["x", "1"] }],
    ['`search.os-set-replicas query={"a": ["} "]} index="x y"`', { query: { a: ["} "] }, index: "x y" }],
    ['os_set_replicas {\n"replicas": 1}', { replicas: 1 }],
    ["os_set_replicas replicas=many", { replicas: "many" }],
  ])("reads %j, also for a tool that writes", async (question, args) => {
    expect(await callsFor(question)).toEqual([["search__os_set_replicas", args]]);
    expect((await replyTo(question)).content).toBe("Offline mode is calling `search__os_set_replicas`.");
  });

  test("takes one command from each line", async () => {
    expect(Object.fromEntries(await callsFor("cpu\nprocesses limit=2"))).toEqual({
      system__cpu: {},
      system__processes: { limit: 2 },
    });
  });
});

test("lays out this turn's results, failures too, and calls nothing more", async () => {
  const asked = await replyTo("cpu\nprocesses limit=2");
  const [cpu, processes] = asked.toolCalls.map(({ id }) => id);
  const results = [result(cpu, '{"cores":2}'), result(processes, "The server is down.", { outcome: "unavailable" })];
  const messages = [user("cpu"), asked, ...results];
  const { message, events } = await ask(model, { messages, tools });
  expect(message.content.split("\n\n")).toEqual([
    "### `system__cpu`",
    "- Cores: 2",
    "### `system__processes limit=2`",
    "**Outcome: unavailable.** The server is down.",
    expect.stringMatching(NOTICE),
  ]);
  expect([events[0].text, message.toolCalls]).toEqual([message.content, undefined]);
  const next = await ask(model, { messages: [...messages, message, user("disks")], tools });
  expect(next.message.toolCalls).toMatchObject([{ name: "system__disks" }]);
});

test("never fails, and never picks a tool that writes, whatever the question", async () => {
  const word = fc.oneof(
    fc.string({ unit: "binary" }),
    fc.constantFrom("set", "replicas=1", 'index="', "query={", "__proto__=1"),
  );
  const property = fc.asyncProperty(fc.array(word), async (words) => {
    expect((await callsFor(words.join(" "))).flat()).not.toContain("search__os_set_replicas");
  });
  await fc.assert(property, { seed: 6, numRuns: 150 });
});

test("passes a long integer in a command on with its exact digits", async () => {
  const [[, { limit }]] = await callsFor("processes limit=9007199254740993");
  expect(limit).toEqual(new LongInteger("9007199254740993"));
});
