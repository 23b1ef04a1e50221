import { describe, expect, it } from "vitest";
import { z } from "zod";
import { formOf, initialOf, nameOf } from "../../src/console/questions/shape.ts";
import { compileSchema } from "../../src/core/schema.ts";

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
    expect(initialOf(form(schema).shape)).toEqual({ kind: "a", copies: 2 });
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
