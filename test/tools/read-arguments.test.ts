import { agentTool, BelayError, Command, defineTool, hooks } from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it, vi } from "vitest";
import { z } from "zod";
import { LongInteger } from "../../src/util/json-text.ts";
import { calls, loop, say } from "../harness.ts";
import { expertWith } from "../service.ts";

const t = { threadId: "t" };
const [string, integer, boolean] = ["string", "integer", "boolean"].map((type) => ({ type }));
const object = (properties, required = []) => ({ type: "object", properties, required });
const pod = object({ name: string, port: integer }, ["name"]);

function scale(schema, { result = () => "done", ...options } = {}) {
  const run = vi.fn(result);
  return { run, tool: defineTool({ name: "scale", description: "", schema, run, ...options }) };
}

/** What the tool gets when the model writes `value` for a parameter with this schema. */
async function received(schema, value, required = []) {
  const { run, tool } = scale({ ...object({ value: schema }, required), $defs: { pod } });
  const reply = await loop(scriptedModel([calls(["scale", { value }]), "ok"]), tool).invoke(say("go"));
  return run.mock.calls[0]?.[0] ?? reply.toolCalls[0].outcome;
}

describe("arguments that do not fit", () => {
  const byKind = [object({ kind: { const: "id" }, at: integer }), object({ kind: { const: "name" }, at: string })];

  it.each([
    [integer, "20", 20],
    [integer, "7340032118845512193", new LongInteger("7340032118845512193")],
    [{ type: "number" }, " -0.5 ", -0.5],
    [boolean, "False", false],
    [{ enum: [1, 2] }, "2", 2],
    [{ anyOf: [integer, { type: "null" }] }, "null", null],
    [{ type: "array", items: integer }, '[1, "2"]', [1, 2]],
    [{ type: "array", prefixItems: [string, integer] }, ["1", "2"], ["1", 2]],
    [{ $ref: "#/$defs/pod" }, '{"name": "007", "port": "80"}', { name: "007", port: 80 }],
    [{ allOf: [{ $ref: "#/$defs/pod" }] }, { name: "a", port: null }, { name: "a" }],
    [{ type: "object", additionalProperties: boolean }, { a: "true" }, { a: true }],
    [{ oneOf: byKind }, { kind: "id", at: "7" }, { kind: "id", at: 7 }],
  ])("are read by the schema %j: %j", async (schema, written, meant) => {
    expect(await received(schema, written)).toEqual({ value: meant });
  });

  it("lose a null only where the parameter is optional", async () => {
    expect([await received(string, null), await received(string, null, ["value"])]).toEqual([{}, "invalid"]);
  });

  it.each([
    [integer, "007"],
    [integer, "30.000"],
    [integer, "2.5"],
    [integer, ""],
    [{ type: "number" }, "1e999"],
    [boolean, "yes"],
    [boolean, "1"],
    [string, 1.1],
    [{ type: "array", items: string }, "a, b"],
    [{ type: "object", additionalProperties: string }, { label: null }],
    [{ type: "array" }, `${"[".repeat(600)}${"]".repeat(600)}`],
  ])("stay invalid where they could mean several things (%#)", async (schema, written) => {
    expect(await received(schema, written)).toBe("invalid");
  });
});

it.each([
  [{ type: ["string", "integer"] }, "20"],
  [{ type: ["string", "null"] }, null],
  [{}, "[1]"],
  [{ anyOf: [object({ a: integer }), object({ b: string })] }, { a: "1" }],
])("leaves arguments that fit %j as they are", async (schema, value) => {
  expect(await received(schema, value)).toEqual({ value });
});

it("shows middleware, the approver and the record what the tool then gets", async () => {
  const schema = z.object({ replicas: z.number(), zone: z.string().optional(), force: z.boolean().default(true) });
  const { run, tool } = scale(schema, { approval: true });
  const beforeTool = vi.fn();
  const model = scriptedModel([calls(["scale", { replicas: "0", zone: null, dryRun: true }]), "ok"]);
  const graph = loop(model, tool, { middleware: [hooks({ beforeTool })] });
  const sent = { replicas: 0, force: true };
  const [question] = (await graph.invoke(say("go"), t)).interrupts;
  expect([question.toolCall.arguments, beforeTool.mock.calls[0][0].call.arguments]).toEqual([sent, sent]);
  const reply = await graph.invoke(Command({ resume: { approved: true } }), t);
  expect([run.mock.calls[0][0], reply.toolCalls[0].arguments]).toEqual([sent, sent]);
});

it("does not apply a schema's transform twice", async () => {
  const { run, tool } = scale(z.object({ n: z.number().transform((n) => n * 2) }), { approval: true });
  const graph = loop(scriptedModel([calls(["scale", { n: 2 }]), "ok"]), tool);
  await graph.invoke(say("go"), t);
  await graph.invoke(Command({ resume: { approved: true } }), t);
  expect(run.mock.calls[0][0]).toEqual({ n: 4 });
});

describe("one write in two spellings", () => {
  const [asText, asNumber] = [
    ["scale", { n: "7" }],
    ["scale", { n: 7 }],
  ];

  it("runs once in a step", async () => {
    const { run, tool } = scale(object({ n: integer }));
    await loop(scriptedModel([calls(asText, asNumber), "ok"]), tool).invoke(say("go"));
    expect(run).toHaveBeenCalledOnce();
  });

  it.each([
    [asText, asNumber],
    [asNumber, asText],
    [asText, asText],
  ])("needs approval after an unknown outcome: %j, then %j", async (first, second) => {
    const result = () => Promise.reject(new BelayError("tool_may_have_run", "the reply was lost"));
    const { run, tool } = scale(object({ n: integer }), { result });
    const reply = await loop(scriptedModel([calls(first), calls(second)]), tool).invoke(say("go"));
    expect([reply.status, run.mock.calls.length]).toEqual(["interrupted", 1]);
  });

  it("needs approval if it was a sub-agent's call whose outcome is unknown", async () => {
    const result = () => Promise.reject(new BelayError("tool_may_have_run", "the reply was lost"));
    const { run, tool } = scale(object({ n: integer }), { result });
    const helper = new (expertWith({ name: "helper", model: scriptedModel([calls(asText), "lost"]), tools: [tool] }))();
    const model = scriptedModel([calls(["helper", { message: "go" }]), calls(asNumber)]);
    const reply = await loop(model, [tool, agentTool(helper)]).invoke(say("go"));
    expect([reply.status, run.mock.calls.length]).toEqual(["interrupted", 1]);
  });
});

it("names the closest tool to a model that calls one that does not exist", async () => {
  const reply = await loop(scriptedModel([calls("k8s.scale"), "ok"]), scale(object({})).tool).invoke(say("go"));
  expect(reply.toolCalls[0]).toMatchObject({ outcome: "invalid", data: expect.stringContaining('name is "scale"') });
});
