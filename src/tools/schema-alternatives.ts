import { isObject, listOf } from "../util/json.ts";
import { LongInteger } from "../util/json-text.ts";
import { type JsonSchema, resolveRef } from "../util/schema.ts";

/** A schema with more branches than this is taken to allow anything. */
const MAX_BRANCHES = 200;
const ANYTHING: JsonSchema[] = [{}];

const cache = new WeakMap<JsonSchema, WeakMap<JsonSchema, JsonSchema[]>>();

/** Lists the forms that a value may take under `schema`, which is a part of `root`. None has a reference or a union at its top. */
export function alternativesOf(schema: unknown, root: JsonSchema): JsonSchema[] {
  if (!isObject(schema)) return ANYTHING;
  if (!(schema.$ref ?? schema.allOf ?? schema.anyOf ?? schema.oneOf)) return [schema];
  const known = cache.get(root) ?? new WeakMap<JsonSchema, JsonSchema[]>();
  cache.set(root, known);
  let alternatives = known.get(schema);
  if (!alternatives) {
    // This ends the search in a schema that refers to itself.
    known.set(schema, ANYTHING);
    alternatives = expand(schema, root);
    known.set(schema, alternatives);
  }
  return alternatives;
}

function expand({ $ref, allOf, anyOf, oneOf, ...own }: JsonSchema, root: JsonSchema): JsonSchema[] {
  const parts = [...(typeof $ref === "string" ? [resolveRef(root, $ref)] : []), ...listOf(allOf)];
  const unions = [...parts.map((part) => [part]), listOf(anyOf), listOf(oneOf)].filter(({ length }) => length > 0);
  let forms = [own];
  for (const union of unions) {
    const branches = union.flatMap((branch) => alternativesOf(branch, root));
    if (forms.length * branches.length > MAX_BRANCHES) return ANYTHING;
    forms = forms.flatMap((form) => branches.map((branch) => both(form, branch)));
  }
  return forms;
}

function both(first: JsonSchema, second: JsonSchema): JsonSchema {
  const [earlier = {}, later = {}] = [first, second].map(({ properties }) => (isObject(properties) ? properties : {}));
  const shared = Object.keys(later).filter((key) => Object.hasOwn(earlier, key));
  const merged = Object.fromEntries(shared.map((key) => [key, { allOf: [earlier[key], later[key]] }]));
  const required = [...listOf(first.required), ...listOf(second.required)];
  return { ...first, ...second, properties: { ...earlier, ...later, ...merged }, required };
}

/** Whether one of the `alternativesOf` a schema allows values of this type. */
export function accepts(schema: JsonSchema, value: unknown): boolean {
  const type = typeOf(value);
  const allowed = "const" in schema ? [schema.const] : listOf(schema.enum);
  if (allowed.length > 0) return allowed.some((item) => typeOf(item) === type);
  if (schema.type === undefined) return true;
  const types = [schema.type, schema.nullable === true && "null"].flat();
  return types.includes(type) || (type === "integer" && types.includes("number"));
}

function typeOf(value: unknown): string {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  if (value instanceof LongInteger || Number.isInteger(value)) return "integer";
  return typeof value === "number" && !Number.isFinite(value) ? "infinite" : typeof value;
}
