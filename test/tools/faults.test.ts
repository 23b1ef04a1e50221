import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { type Belay, createBelay } from "belay";
import { scriptedModel } from "belay/testing";
import { afterAll, beforeAll, expect, it } from "vitest";
import { serviceLog } from "../../src/service-log.ts";
import { write } from "../config/folder.ts";

/** Types, an enum and parameter properties stand before the faults, because compiling them could move the lines. */
const FILES = {
  "lib/faults.ts": `import { readFile } from "node:fs/promises";
interface Unused {
  field: string;
}
enum Kind { A, B }
class Client {
  constructor(private readonly a = Kind.A, private readonly b = Kind.B) {}
}
export const faults: Record<string, () => unknown> = {
  typo: () => (new Client() as any).missing.field, // typo
  cause() {
    throw new Error("paging failed", { cause: new RangeError("no such team", { cause: "code 7" }) }); // cause
  },
  async file() {
    await readFile("/no/such/folder/teams.json"); // file
  },
  stack() {
    throw new Error("wrapped " + new Error("inner").stack); // stack
  },
  text: () => Promise.reject("only a text"),
  object: () => Promise.reject(Object.assign(Object.create(null), { status: 418 })),
  nothing: () => Promise.reject(),
};`,
  "experts/probe.ts": `import { AgentFlow, agentTool, defineTool, END, list, START, StateGraph, toolsCondition } from "belay";
import { calculatorTool } from "belay/tools";
import { faults } from "../lib/faults.ts";
export const at = async (place: string, { context }: any) => void (context.place === place && (await faults[context.fault]()));
export default class extends AgentFlow {
  name = "probe";
  description = "Fails where it is told to.";
  tools = [
    defineTool({ name: "page", description: "", approval: (_, ctx) => at("approval", ctx), run: (_, ctx) => at("tool", ctx) }),
    agentTool("helper"),
    calculatorTool(),
    async (ctx: any) => (await at("tool factory", ctx), []),
  ];
  middleware = ["input", "run", "node", "model", "tool"].map((layer) => ({
    [layer]: async (_: unknown, ctx: any, next: any) => (await at(layer + " middleware", ctx), next()),
  }));
  prompt = async (ctx: any) => (await at("prompt", ctx), "Help.");
  build() {
    return new StateGraph({ messages: list() })
      .addNode("own", (_, ctx) => at("node", ctx))
      .addNode("reasoner", this.reasoner())
      .addNode("tools", this.toolsNode())
      .addEdge(START, "own")
      .addConditionalEdges("own", async (_, ctx) => (await at("router", ctx), "reasoner"), ["reasoner"])
      .addConditionalEdges("reasoner", toolsCondition)
      .addEdge("tools", END)
      .compile();
  }
}`,
  "experts/helper.ts": `import { AgentFlow } from "belay";
import { at } from "./probe.ts";
export default class extends AgentFlow {
  name = "helper";
  description = "Is asked by another.";
  prompt = async (ctx: any) => (await at("sub-agent", ctx), "Help.");
}`,
  "experts/rag.ts": `import { RagExpert } from "belay";
import { at } from "./probe.ts";
export default class extends RagExpert {
  name = "rag";
  description = "Searches.";
  pattern = { retriever: { retrieve: async (_: unknown, ctx: any) => (await at("retriever", ctx), []) } };
  prompt = () => "Help.";
}`,
  "experts/own-model.ts": `import { AgentFlow, defineModel } from "belay";
import { faults } from "../lib/faults.ts";
export default class extends AgentFlow {
  name = "own-model";
  description = "Has its own model.";
  model = defineModel({ name: "own", async *stream() { faults.typo(); } });
  prompt = () => "Help.";
}`,
  "experts/broken.ts": `import { AgentFlow } from "belay";
import { faults } from "../lib/faults.ts";
export default class extends AgentFlow {
  client = faults.cause();
}`,
};

const placeOf = (fault: string) =>
  `lib/faults.ts:${FILES["lib/faults.ts"].split("\n").findIndex((line) => line.endsWith(`// ${fault}`)) + 1}`;

const dir = mkdtempSync(join(tmpdir(), "belay-faults-"));
const lines = [];
let belay: Belay;
beforeAll(async () => {
  write(dir, FILES);
  mkdirSync(join(dir, "mcp-config"));
  const stream = Object.assign(new PassThrough(), { write: (line) => lines.push(JSON.parse(line)) });
  const model = scriptedModel(({ messages, tools = [] }) => {
    const [name, args] = JSON.parse(/\[".*\]/.exec(messages.at(-1).content)?.[0] ?? "[]");
    return tools.some((tool) => tool.name === name) ? { calls: [{ name, arguments: args }] } : "done";
  });
  belay = await createBelay({ dir, env: {}, database: ":memory:", model, logger: serviceLog("info", stream) });
});
afterAll(async () => {
  await belay.close();
  rmSync(dir, { recursive: true });
});

/** Gives the log's lines that have an error, and all that the caller was told. */
async function fail(place: string, fault: string, expert = "probe", call: unknown[] = ["page", {}]) {
  const from = lines.length;
  const reply = await belay
    .chat(expert, JSON.stringify(call), { context: { place, fault } })
    .catch(({ message }) => message);
  return { faults: lines.slice(from).filter(({ err }) => err), told: JSON.stringify(reply) };
}

it.each([
  ...["tool", "approval", "tool factory", "node", "router", "prompt"].map((place) => [place]),
  ...["input", "run", "node", "model", "tool"].map((layer) => [`${layer} middleware`]),
  ["sub-agent", "probe", ["helper", { message: "hi" }]],
  ["retriever", "rag"],
  ["model", "own-model"],
])("%s: logs a fault once, with its file and line, and tells the caller neither", async (place, expert, call) => {
  const { faults, told } = await fail(place, "typo", expert, call);
  expect(faults).toMatchObject([{ at: placeOf("typo"), err: { type: "TypeError" }, tenant: "local" }]);
  expect(told).toContain("reading 'field'");
  expect(told).not.toContain("faults.ts");
});

it("logs every cause", async () => {
  const [{ at, err }] = (await fail("tool", "cause")).faults;
  expect([at, err.message]).toEqual([placeOf("cause"), "paging failed; caused by: no such team; caused by: code 7"]);
  expect(err.stack).toContain("caused by: RangeError: no such team\n    at ");
});

it.each([
  ["file", "open 'teams.json'", "/no/such/folder"],
  ["stack", "wrapped Error: inner", "faults.ts"],
])("keeps the path in a message (%s) for the log", async (fault, said, path) => {
  const { faults, told } = await fail("tool", fault);
  expect(faults).toMatchObject([{ at: placeOf(fault), err: { message: expect.stringContaining(path) } }]);
  expect(told).toContain(said);
  expect(told).not.toContain(path);
});

it.each([
  ["text", "only a text"],
  ["object", "status: 418"],
  ["nothing", "undefined"],
])("logs a thrown %s that is no Error", async (fault, shown) => {
  for (const place of ["tool", "node"])
    expect((await fail(place, fault)).faults).toMatchObject([{ err: { message: expect.stringContaining(shown) } }]);
});

it("does not log a ready-made tool's refusal, which quotes what the model wrote", async () => {
  const { faults, told } = await fail("none", "", "probe", ["calculator", { expression: "salary + 1" }]);
  expect(told).toContain("is unknown");
  expect(faults).toEqual([]);
});

it("logs a constructor's fault once, with its causes and the helper's line", () => {
  expect(lines.map(({ msg }) => msg).filter((msg) => msg.startsWith("experts/"))).toEqual([
    `experts/broken.ts:4: paging failed; caused by: no such team; caused by: code 7 (thrown at ${placeOf("cause")})`,
  ]);
});
