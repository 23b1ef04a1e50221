import { z } from "zod";
import { matchesTool } from "../host/trigger-policy.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";

const toolPattern = z
  .string()
  .regex(
    /^(?:[\w./*?-]|\{[\w./*?,-]+\})+$/,
    'can match no tool: a name has letters, digits, "_", "-" and the wildcard "*". To name arguments, write { name: restart, arguments: { service: shop } }',
  );

/** An item of `calls`. */
export const callPatternSchema = z.union([
  toolPattern,
  z.strictObject({
    name: toolPattern,
    arguments: z.record(z.string(), z.unknown()).optional(),
    mayBeAbsent: z.boolean().optional(),
  }),
]);

export type CallPattern = z.infer<typeof callPatternSchema>;

export function partsOf(pattern: CallPattern): Exclude<CallPattern, string> {
  return typeof pattern === "string" ? { name: pattern } : pattern;
}

export function describePattern(pattern: CallPattern): string {
  const { name, arguments: args } = partsOf(pattern);
  return args ? `${name} ${encodeJson(args)}` : name;
}

export function fits(call: { name: string; server?: string; arguments: JsonObject }, pattern: CallPattern): boolean {
  const { name, arguments: wanted = {} } = partsOf(pattern);
  return matchesTool(name, call) && hasValue(call.arguments, wanted);
}

/** A map needs only the wanted keys, at any depth. `2` equals `"2"`, since YAML and a tool's schema often disagree on that. */
export function hasValue(value: unknown, wanted: unknown): boolean {
  if (Array.isArray(wanted))
    return (
      Array.isArray(value) && value.length === wanted.length && wanted.every((each, i) => hasValue(value[i], each))
    );
  if (isObject(wanted)) return isObject(value) && Object.keys(wanted).every((key) => hasValue(value[key], wanted[key]));
  if (value === undefined) return false;
  return matchesText(typeof value === "string" ? value : encodeJson(value), String(wanted));
}

/** `*` stands for any text, and `\*` for an asterisk. A glob library would also give a meaning to brackets and slashes. */
function matchesText(text: string, pattern: string): boolean {
  const [first = "", ...pieces] = pattern.split(/(?<!\\)\*/).map((piece) => piece.replaceAll("\\*", "*"));
  const last = pieces.pop();
  if (last === undefined) return text === first;
  let end = first.length;
  for (const piece of pieces) {
    const at = text.indexOf(piece, end);
    if (at < 0) return false;
    end = at + piece.length;
  }
  return text.startsWith(first) && text.endsWith(last) && end <= text.length - last.length;
}
