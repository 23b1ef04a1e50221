import "./location.ts";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { inputOf, readForm } from "../../src/console/questions/input.ts";
import { placeRefusal } from "../../src/console/questions/refusal.ts";
import { formOf, nameOf } from "../../src/console/questions/shape.ts";
import { LongInteger } from "../../src/util/json-text.ts";
import { compileSchema } from "../../src/util/schema.ts";

const form = (schema) => formOf(compileSchema(schema).json);

describe("a question's form", () => {
  it("is only buttons for a boolean or a few choices", () => {
    expect(form(z.boolean())).toEqual({
      shortcuts: [
        { label: "Yes", value: true },
        { label: "No", value: false },
      ],
    });
    expect(form(z.enum(["a", "b"]).nullable()).shortcuts.map(({ value }) => value)).toEqual(["a", "b", null]);
  });

  it.each([
    ["text", {}],
    ["text", z.string()],
    ["number", z.int()],
    ["choice", z.enum([..."abcdefg"])],
    ["choices", z.array(z.enum(["a", "b"]))],
    ["list", z.array(z.object({ host: z.string() }))],
    ["json", z.tuple([z.string(), z.number()])],
    ["either", { type: ["string", "number"] }],
    ["json", z.record(z.string(), z.number())],
    ["json", { allOf: [{ type: "string" }] }],
  ])("has a %s control for schema %#", (kind, schema) => expect(form(schema).shape.kind).toBe(kind));

  it("starts from defaults and constants, and chooses nothing else", () => {
    const schema = z.object({
      kind: z.literal("a"),
      copies: z.int().default(2),
      sure: z.boolean(),
      more: z.object({}).optional(),
    });
    const { shape } = form(schema);
    expect(readForm(shape, inputOf(shape)).value).toEqual({ kind: "a", copies: 2 });
  });

  it("names the variants of a union by their tags", () => {
    const schema = z.discriminatedUnion("when", [
      z.object({ when: z.literal("now") }),
      z.object({ when: z.literal("later"), at: z.string() }),
    ]);
    expect(form(schema).shape.variants.map(nameOf)).toEqual(["now", "later"]);
  });

  it("makes a button of an MCP form's way to decline, and keeps its required fields", () => {
    const { shape, shortcuts } = form({
      type: "object",
      properties: { name: { type: "string" }, age: { type: "number" }, decline: { type: "boolean" } },
      anyOf: [{ required: ["name"] }, { required: ["decline"], properties: { decline: { const: true } } }],
    });
    expect(shortcuts).toEqual([{ label: "Decline", value: { decline: true } }]);
    expect(shape.fields).toMatchObject([
      { name: "name", isRequired: true },
      { name: "age", isRequired: false },
    ]);
  });

  it("follows references, and ends in JSON where a schema contains itself", () => {
    let { shape } = formOf({
      $ref: "#/$defs/link",
      $defs: { link: { properties: { next: { $ref: "#/$defs/link" } } } },
    });
    expect(shape.kind).toBe("object");
    while (shape.kind === "object") shape = shape.fields[0].shape;
    expect(shape.kind).toBe("json");
  });
});

describe("a form's input", () => {
  const plan = z.union([
    z.object({ when: z.literal("now") }),
    z.object({ when: z.literal("later"), at: z.iso.datetime() }),
  ]);
  const { shape } = form(
    z.object({
      id: z.number(),
      copies: z.int().min(1),
      hosts: z.array(z.object({ name: z.string().max(5) })).min(1),
      teams: z.array(z.enum(["db", "net"])).optional(),
      owner: z.email().nullable(),
      plan,
    }),
  );
  const whole = {
    id: new LongInteger("9007199254740993"),
    copies: 2,
    hosts: [{ name: "a" }, { name: "b" }],
    teams: ["net"],
    owner: null,
    plan: { when: "later", at: "2026-03-01T10:20:30Z" },
  };
  const problemsOf = (value) => [...readForm(shape, inputOf(shape, value)).problems].filter(([, problem]) => problem);

  it("gives back the value that it was made from, also after it has been stored", () => {
    expect(readForm(shape, JSON.parse(JSON.stringify(inputOf(shape, whole)))).value).toEqual(whole);
    expect(problemsOf(whole)).toEqual([]);
  });

  it("has a plain message for each field that is wrong", () => {
    expect(problemsOf({ copies: 0, hosts: [{ name: "too long" }], owner: "me", plan: { when: "now" } })).toEqual([
      ["id", "Fill this in."],
      ["copies", "Enter a number that is at least 1."],
      ["hosts.0.name", "Write at most 5 characters."],
      ["owner", "Enter an email address, such as ops@example.com."],
    ]);
    expect(problemsOf({ ...whole, copies: 1.5, hosts: [] })).toEqual([
      ["copies", "Enter a whole number."],
      ["hosts", "Give at least 1 item."],
    ]);
  });

  it("takes the service's refusal apart by field, and drops what is only about other forms", () => {
    const refusal = "hosts.0.name: must be > 3; hosts: too many; pick two; must match a schema in anyOf";
    expect([...placeRefusal(refusal, ["", "hosts", "hosts.0.name"])]).toEqual([
      ["hosts.0.name", "Must be more than 3."],
      ["hosts", "Too many; pick two."],
    ]);
  });
});
