import type { RunContext } from "../core/context.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import type { JsonSchema } from "../util/schema.ts";

const COMBINATORS = ["allOf", "anyOf", "oneOf"] as const;
const MAX_DEPTH = 8;

/**
 * Removes the parameters `names` from `root`, and says which of them it had. A parameter is found wherever the schema
 * describes the arguments object itself: at its root, in a branch of a union, or behind a local `$ref`.
 */
export function withoutParameters(root: JsonSchema, names: readonly string[]): { schema: JsonSchema; found: string[] } {
  const found = new Set<string>();
  const kept = (name: unknown): boolean => {
    const injected = typeof name === "string" && names.includes(name);
    if (injected) found.add(name);
    return !injected;
  };
  function strip(node: JsonSchema, depth: number): JsonSchema {
    if (depth > MAX_DEPTH) return node;
    const { $ref, ...rest } = node;
    const target = resolve(root, $ref);
    if (target) return strip({ ...target, ...rest }, depth + 1);
    const copy = { ...node };
    if (isObject(node.properties))
      copy.properties = Object.fromEntries(Object.entries(node.properties).filter(([name]) => kept(name)));
    if (Array.isArray(node.required)) copy.required = node.required.filter(kept);
    for (const key of COMBINATORS) {
      const branches = node[key];
      if (Array.isArray(branches))
        copy[key] = branches.map((branch) => (isObject(branch) ? strip(branch, depth + 1) : branch));
    }
    return copy;
  }
  const schema = names.length > 0 ? strip(root, 0) : root;
  return { schema: found.size > 0 ? withoutUnusedDefinitions(schema) : root, found: [...found] };
}

/** A `$ref` is replaced by a stripped copy. Its original definition would still show the parameter, so it is dropped. */
function withoutUnusedDefinitions(schema: JsonSchema): JsonSchema {
  const text = JSON.stringify(schema);
  const pruned = ["$defs", "definitions"].flatMap((key) => {
    const definitions = schema[key];
    if (!isObject(definitions)) return [];
    const used = ([name, body]: [string, unknown]): boolean =>
      text.includes(`#/${key}/${name}`) || /\W/.test(name) || /"\$(id|anchor)"/.test(JSON.stringify(body));
    return [[key, Object.fromEntries(Object.entries(definitions).filter(used))]];
  });
  return { ...schema, ...Object.fromEntries(pruned) };
}

function resolve(root: JsonSchema, ref: unknown): JsonSchema | undefined {
  if (typeof ref !== "string" || !ref.startsWith("#/")) return undefined;
  const target = at(root, ref.slice(2).split("/"));
  return isObject(target) ? target : undefined;
}

function at(value: unknown, path: readonly string[]): unknown {
  return path.reduce((inner, key) => (isObject(inner) && Object.hasOwn(inner, key) ? inner[key] : undefined), value);
}

/** The values that an entry's `inject` names, for one run. */
export function injectedValues(inject: Record<string, string> = {}, ctx: RunContext): JsonObject {
  const read = (source: string): unknown => {
    if (source === "thread") return ctx.threadId;
    if (source === "tenant" || source === "user") return ctx[source];
    const key = source.slice("context.".length);
    return at(ctx.context, [key]) ?? at(ctx.context, key.split("."));
  };
  return Object.fromEntries(Object.entries(inject).map(([name, source]) => [name, read(source)]));
}
