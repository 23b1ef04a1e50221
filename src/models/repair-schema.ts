import { fingerprint, isObject, type JsonObject, listOf } from "../util/json.ts";
import { type JsonSchema, resolveRef } from "../util/schema.ts";
import { asObject, asText } from "./fields.ts";

/** Beyond these limits, a subschema's children are dropped. Inlined references could otherwise grow without bound. */
const MAX_DEPTH = 24;
const MAX_NODES = 2000;

const TYPES = new Set(["object", "array", "string", "number", "integer", "boolean", "null"]);
const BOUND = /^(m(in|ax)(imum|Length|Items|Properties)|exclusiveM(in|ax)imum|multipleOf)$/;
// Some servers compile the schema into a grammar, which fails on a long repetition and on all but the plainest
// patterns. Such keywords are moved into the description.
const MAX_REPEATS = 500;
const PLAIN_PATTERN = /^\^(?!.*(\\|\(\?|[*+?}]\?|\d{3}\})).*\$$/;

const repaired = new WeakMap<JsonSchema, JsonSchema>();

/**
 * Returns a copy of `schema` that providers accept: an object at the root, no references, `items` on every array, and only
 * well-formed, widely known keywords. It may allow more than the original, which is what arguments are checked against.
 */
export function repairSchema(schema: JsonSchema): JsonSchema {
  let copy = repaired.get(schema);
  if (!copy) {
    const flat = flatten(new SchemaRepairer(schema).node(schema, []));
    const { enum: _values, const: _value, items: _items, ...root } = flat;
    copy = complete({ properties: {}, ...root, type: "object" });
    repaired.set(schema, copy);
  }
  return copy;
}

class SchemaRepairer {
  #nodes = 0;

  constructor(private readonly root: JsonSchema) {}

  /** `path` holds the schemas that enclose this one. */
  node(source: unknown, path: readonly JsonObject[]): JsonSchema {
    if (!isObject(source)) return {};
    if (path.includes(source)) return complete({ ...typeOf(source), description: "Nests: the same shape as above." });
    if (++this.#nodes > MAX_NODES || path.length >= MAX_DEPTH) return complete(keywordsOf(source));
    const child = (schema: unknown): JsonSchema => this.node(schema, [...path, source]);

    const own = keywordsOf(source);
    if (isObject(source.properties)) {
      const allowed = Object.entries(source.properties).filter(([, schema]) => schema !== false);
      own.properties = Object.fromEntries(allowed.map(([name, schema]) => [name, child(schema)]));
    }
    const extra = source.patternProperties ? true : source.additionalProperties;
    if (extra !== undefined) own.additionalProperties = isObject(extra) ? child(extra) : extra !== false;
    const items = [source.prefixItems, source.items].flat().filter(isObject).map(child);
    if (items.length > 0) own.items = anyOf(items);
    const choices = listOf(source.anyOf ?? source.oneOf).map(child);
    if (choices.length > 0) own.anyOf = choices;

    const bases = [
      ...(typeof source.$ref === "string" ? [resolveRef(this.root, source.$ref)] : []),
      ...listOf(source.allOf),
    ];
    return complete([...bases.map(child), own].reduce(merge));
  }
}

/** Keeps the keywords that hold no subschema, if their values have the right type. */
function keywordsOf(source: JsonObject): JsonSchema {
  const kept = typeOf(source);
  const inWords: string[] = [];
  for (const [key, value] of Object.entries(source)) {
    const tooHard =
      (key === "pattern" && typeof value === "string" && !isPlain(value)) ||
      (/^m(in|ax)(Length|Items)$/.test(key) && typeof value === "number" && value > MAX_REPEATS);
    const fits =
      (BOUND.test(key) && typeof value === "number" && (value >= 0 || key.endsWith("imum"))) ||
      (["title", "description", "format", "pattern"].includes(key) && typeof value === "string") ||
      (key === "enum" && listOf(value).length > 0) ||
      (key === "uniqueItems" && value === true) ||
      key === "const" ||
      key === "default";
    if (tooHard) inWords.push(`${key}: ${value}`);
    else if (fits) kept[key] = value;
  }
  if (inWords.length > 0) kept.description = `${asText(kept.description)} (${inWords.join("; ")})`.trim();
  const required = listOf(source.required).filter((name) => typeof name === "string");
  return required.length > 0 ? { ...kept, required: [...new Set(required)] } : kept;
}

function isPlain(pattern: string): boolean {
  try {
    return PLAIN_PATTERN.test(pattern) && new RegExp(pattern, "u").unicode;
  } catch {
    return false;
  }
}

function typeOf({ type, nullable, properties, items }: JsonObject): JsonSchema {
  const implied = isObject(properties) ? "object" : items && "array";
  const named = [type ?? implied].flat().map((name) => asText(name).toLowerCase());
  if (named.length === 0 || !named.every((name) => TYPES.has(name))) return {};
  const types = [...new Set(nullable === true ? [...named, "null"] : named)];
  return { type: types.length === 1 ? types[0] : types };
}

/** Adds what providers insist on. */
function complete(schema: JsonSchema): JsonSchema {
  const types = [schema.type].flat();
  if (types.includes("array")) schema.items ??= {};
  if (!types.includes("object")) return schema;
  // Empty `properties` alone would make a grammar allow only `{}`.
  if (!schema.properties) schema.additionalProperties ??= true;
  const properties = asObject(schema.properties);
  const undeclared = listOf(schema.required).filter((name) => !Object.hasOwn(properties, asText(name)));
  return { ...schema, properties: { ...properties, ...Object.fromEntries(undeclared.map((name) => [name, {}])) } };
}

/** Combines what two schemas demand. Where they conflict, the second wins. */
function merge(first: JsonSchema, second: JsonSchema): JsonSchema {
  const merged = { ...first, ...second };
  if (first.properties && second.properties) {
    const earlier = new Map(Object.entries(asObject(first.properties)));
    const later = Object.entries(asObject(second.properties));
    merged.properties = Object.fromEntries([
      ...earlier,
      ...later.map(([name, schema]) => [name, merge(asObject(earlier.get(name)), asObject(schema))]),
    ]);
  }
  if (first.required && second.required) merged.required = [...new Set([first.required, second.required].flat())];
  return merged;
}

/** Turns a union into one object: the properties of every choice, and required only what all of them require. */
function flatten({ anyOf: union, ...schema }: JsonSchema): JsonSchema {
  const choices = listOf(union)
    .filter(isObject)
    .map(flatten)
    .filter((choice) => choice.properties || choice.required);
  if (choices.length === 0) return schema;
  const variants = new Map<string, JsonSchema[]>();
  for (const [name, property] of choices.flatMap((choice) => Object.entries(asObject(choice.properties)))) {
    variants.set(name, [...(variants.get(name) ?? []), asObject(property)]);
  }
  const demands = choices.map((choice) => listOf(choice.required));
  const required = demands.reduce((shared, names) => shared.filter((name) => names.includes(name)));
  const forms = new Set(demands.map((names) => `{${names.join(", ")}}`));
  const hint = forms.size > 1 ? `Give one of these sets of fields: ${[...forms].join(" or ")}.` : "";
  const description = `${asText(schema.description)} ${hint}`.trim();
  const properties = Object.fromEntries(Array.from(variants, ([name, schemas]) => [name, anyOf(schemas)]));
  const { additionalProperties: _closed, ...rest } = schema;
  return merge(
    { properties, ...(required.length > 0 && { required }) },
    { ...rest, ...(description && { description }) },
  );
}

function anyOf(schemas: JsonSchema[]): JsonSchema {
  if (schemas.length === 1) return asObject(schemas[0]);
  const distinct = [...new Map(schemas.map((schema) => [fingerprint(schema), schema])).values()];
  return distinct.length === 1 ? anyOf(distinct) : { anyOf: distinct };
}
