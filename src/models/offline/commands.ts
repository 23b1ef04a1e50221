import type { ToolCall } from "../../core/message.ts";
import type { ToolSpec } from "../../core/tool.ts";
import { type JsonObject, parseJson, parseObject } from "../../util/json.ts";
import { LongInteger } from "../../util/json-text.ts";
import type { JsonSchema } from "../../util/schema.ts";
import { asObject, asObjects } from "../fields.ts";
import { repairSchema } from "../repair-schema.ts";

export type PlannedCall = Omit<ToolCall, "id">;

export function parametersOf(tool: ToolSpec): { properties: Map<string, JsonSchema>; required: string[] } {
  const { properties, required } = repairSchema(tool.parameters);
  return {
    properties: new Map(Object.entries(asObject(properties)).map(([name, schema]) => [name, asObject(schema)])),
    required: Array.isArray(required) ? required : [],
  };
}

/**
 * Reads a message that holds only commands, such as `tool key=value` or `tool {"key": "value"}`, one on each line.
 * This is the only way to a tool that writes, so a sentence that merely begins with a tool's name is not a command.
 */
export function commandedCalls(message: string, tools: readonly ToolSpec[]): PlannedCall[] {
  const single = command(message, tools);
  if (single) return [single];
  const calls = message
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => command(line, tools));
  return calls.every((call) => call !== undefined) ? calls : [];
}

function command(line: string, tools: readonly ToolSpec[]): PlannedCall | undefined {
  const [, word = "", rest = ""] = /^(\S+)\s*(.*)$/s.exec(line.trim().replace(/^`(.*)`$/s, "$1")) ?? [];
  const tool = toolNamed(word, tools);
  if (!tool) return undefined;
  const { pairs, prose } = splitPairs(rest);
  const args = parseObject(rest) ?? (prose.trim() ? undefined : argumentsFor(tool, pairs));
  return args && { name: tool.name, arguments: args };
}

/** Finds a tool by its full name, or without its server if that is unambiguous. It treats `.`, `-` and `_` as equal. */
function toolNamed(word: string, tools: readonly ToolSpec[]): ToolSpec | undefined {
  const plain = (name: string): string => name.toLowerCase().replace(/[._/-]+/g, "_");
  const matches = [
    tools.filter(({ name }) => name === word),
    tools.filter(({ name }) => plain(name) === plain(word)),
    tools.filter(({ name }) => plain(name.replace(/^.*?__/, "")) === plain(word)),
  ].find((found) => found.length > 0);
  return matches?.length === 1 ? matches[0] : undefined;
}

/** Separates the `key=value` pairs of `text` from its other words. A value may be quoted, or JSON. */
export function splitPairs(text: string): { pairs: Map<string, string>; prose: string } {
  const pairs = new Map<string, string>();
  const key = /(?<!\S)([\w.$-]+)=/g;
  let prose = "";
  let position = 0;
  for (let found = key.exec(text); found?.[1]; found = key.exec(text)) {
    prose += text.slice(position, found.index);
    position = valueEnd(text, key.lastIndex);
    pairs.set(found[1], text.slice(key.lastIndex, position));
    key.lastIndex = position;
  }
  return { pairs, prose: prose + text.slice(position) };
}

/** A value ends at the first space outside its quotes and brackets. */
function valueEnd(text: string, start: number): number {
  const token = /"(?:[^"\\]|\\.)*"|(?<==)'[^']*'|./gs;
  token.lastIndex = start;
  let depth = 0;
  for (let found = token.exec(text); found; found = token.exec(text)) {
    if (found[0] === "{" || found[0] === "[") depth++;
    else if (found[0] === "}" || found[0] === "]") depth--;
    else if (depth <= 0 && !found[0].trim()) return found.index;
  }
  return text.length;
}

/** Gives each value the type that the tool asks for. The tool's own check reports a value that does not fit. */
export function argumentsFor(tool: ToolSpec, pairs: Iterable<[string, string]>): JsonObject {
  const { properties } = parametersOf(tool);
  return Object.fromEntries(Array.from(pairs, ([key, text]) => [key, typed(text, properties.get(key) ?? {})]));
}

function typed(text: string, schema: JsonSchema): unknown {
  const choices = [schema, ...asObjects(schema.anyOf)];
  const types = choices.flatMap(({ type }) => type ?? []);
  const value = parseJson(text) ?? (text === "null" ? null : text.replace(/^'(.*)'$/s, "$1"));
  const kinds = Array.isArray(value)
    ? ["array"]
    : typeof value === "number" || value instanceof LongInteger
      ? ["number", "integer"]
      : [value === null ? "null" : typeof value];
  if (kinds.some((kind) => types.includes(kind))) return value;
  if (types.includes("string")) return text;
  const list = choices.find(({ items }) => items);
  if (!list) return value;
  return (typeof value === "string" ? value : text).split(",").map((item) => typed(item.trim(), asObject(list.items)));
}
