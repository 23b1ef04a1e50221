import fc from "fast-check";
import { expect, test } from "vitest";
import { repairSchema } from "../../src/models/repair-schema.ts";

const object = (properties, more = {}) => ({ type: "object", properties, ...more });
const string = { type: "string" };

test("leaves a sound schema as it is, and repairs each schema once", () => {
  const schema = object(
    {
      name: { ...string, pattern: "^[a-z]+$", maxLength: 9 },
      type: { enum: ["a"], default: "a", description: "Kind" },
    },
    { required: ["name"], additionalProperties: false },
  );
  expect(repairSchema(schema)).toEqual(schema);
  expect(repairSchema(schema)).toBe(repairSchema(schema));
});

test.each([
  ["an array with no items", { type: ["array", "null"] }, { type: ["array", "null"], items: {} }],
  ["a tuple", { type: "array", prefixItems: [string, string], items: false }, { type: "array", items: string }],
  ["a free-form object", { type: "object" }, object({}, { additionalProperties: true })],
  ["an undeclared requirement", object({}, { required: ["a"] }), object({ a: {} }, { required: ["a"] })],
  ["a boolean schema", true, {}],
  ["a made-up type", { type: "any", enum: [], "x-order": 1 }, {}],
  ["draft 4 flags", { type: "Number", exclusiveMinimum: true, required: true }, { type: "number" }],
  ["OpenAPI's nullable", { ...string, nullable: true }, { type: ["string", "null"] }],
  ["a hard pattern", { ...string, pattern: "\\d+" }, { ...string, description: "(pattern: \\d+)" }],
  ["a long repetition", { ...string, maxLength: 9000 }, { ...string, description: "(maxLength: 9000)" }],
  ["a reference", { $ref: "#/$defs/a~1b", description: "Mine" }, { ...string, description: "Mine" }],
  ["a dead reference", { $ref: "#/$defs/none" }, {}],
  ["a reference to another file", { $ref: "other.json#/a" }, {}],
])("repairs %s", (_name, broken, repaired) => {
  expect(repairSchema({ properties: { p: broken }, $defs: { "a/b": string } })).toEqual(object({ p: repaired }));
});

test("flattens a union at the root, requiring only what every choice does", () => {
  const choice = (kind, field) => object({ kind: { const: kind }, [field]: string }, { required: ["kind", field] });
  const description = "Give one of these sets of fields: {kind, id} or {kind, name}.";
  expect(repairSchema({ oneOf: [choice("a", "id"), choice("b", "name")] })).toEqual(
    object(
      { kind: { anyOf: [{ const: "a" }, { const: "b" }] }, id: string, name: string },
      { required: ["kind"], description },
    ),
  );
});

test("merges an intersection at the root", () => {
  const parts = ["a", "b"].map((name) => object({ [name]: string }, { required: [name] }));
  expect(repairSchema({ allOf: parts })).toEqual(object({ a: string, b: string }, { required: ["a", "b"] }));
});

test("unrolls a recursive reference once", () => {
  const node = object({ name: string, children: { type: "array", items: { $ref: "#/$defs/node" } } });
  const { properties } = repairSchema({ $ref: "#/$defs/node", $defs: { node } });
  expect(properties).toMatchObject({
    name: string,
    children: { items: { type: "object", additionalProperties: true } },
  });
});

test("stays small when references multiply", () => {
  const level = (n) => object(Object.fromEntries([..."abcdef"].map((key) => [key, { $ref: `#/$defs/${n + 1}` }])));
  const $defs = Array.from({ length: 40 }, (_, n) => level(n));
  expect(JSON.stringify(repairSchema({ ...level(0), $defs })).length).toBeLessThan(200_000);
});

test("makes any JSON a schema that strict providers take, and leaves the original alone", () => {
  const junk = fc.jsonValue({ maxDepth: 1 });
  const name = fc.constantFrom("a", "b", "type", "__proto__");
  const { schema } = fc.letrec((tie) => {
    const child = fc.oneof({ maxDepth: 3, depthIdentifier: "child" }, junk, tie("schema"), tie("schema"));
    const list = fc.oneof(junk, fc.array(child, { maxLength: 2 }));
    const map = fc.oneof(junk, fc.dictionary(name, child, { maxKeys: 2 }));
    const fields = {
      type: fc.oneof(junk, fc.constantFrom("array", "object", "string", ["array", "object"])),
      $ref: fc.oneof(junk, fc.constantFrom("#", "#/$defs/a", "#/properties/a", "#/anyOf/0", "#/%", "#/__proto__")),
      required: fc.oneof(junk, fc.array(name)),
      items: fc.oneof(child, list),
      pattern: junk,
      properties: map,
      $defs: map,
      anyOf: list,
      allOf: list,
    };
    const field = fc.oneof(...Object.entries(fields).map(([key, value]) => value.map((made) => [key, made])));
    return { schema: fc.array(field, { maxLength: 7 }).map(Object.fromEntries) };
  });

  function check(node) {
    const types = [node.type].flat();
    expect(Object.keys(node).filter((key) => /^(\$|allOf|oneOf)/.test(key))).toEqual([]);
    if (types.includes("array")) expect(node.items).toBeTypeOf("object");
    if (types.includes("object"))
      expect(Object.keys(node.properties)).toEqual(expect.arrayContaining(node.required ?? []));
    for (const child of [...Object.values(node.properties ?? {}), ...(node.anyOf ?? []), node.items ?? []].flat())
      check(child);
  }

  const property = fc.property(schema, (original) => {
    const before = JSON.stringify(original);
    const copy = JSON.parse(JSON.stringify(repairSchema(original)));
    expect([copy.type, copy.anyOf]).toEqual(["object", undefined]);
    check(copy);
    expect(JSON.stringify(original)).toBe(before);
  });
  fc.assert(property, { seed: 5, numRuns: 1000 });
});
