import { failAt } from "../config/problem.ts";
import type { OfferedTool } from "../core/requests.ts";
import { matchesTool } from "../host/trigger-policy.ts";
import { isObject, type JsonObject, listOf } from "../util/json.ts";
import { closest, fold, isSlipOf } from "../util/suggest.ts";
import { describePattern, hasValue, partsOf } from "./call-pattern.ts";
import type { Case } from "./cases.ts";

export type KnownTool = Pick<OfferedTool, "name" | "server" | "parameters">;

const WORD = /[A-Z]?[a-z]+|[A-Z]+(?![a-z])/g;

/** These are what people forbid, and so none counts as a typo: `*patch*` is not meant for `read_path`. */
const VERBS = new Set(
  `add apply cancel clear close create delete destroy disable drain drop edit enable evict exec kill move patch post
  purge push put reboot remove reset restart restore run scale send set start stop truncate update write`.split(/\s+/),
);

/**
 * An item of `neverCalls` that nothing can match always passes. It may be meant for a tool that is gone or is yet to come,
 * so this throws only if the item nearly matches one of `tools`. For each other such item it gives a warning.
 */
export function checkNeverCalls({ expect, locate }: Case, tools: readonly KnownTool[]): string[] {
  return (expect.neverCalls ?? []).flatMap((pattern, index) => {
    const { name, arguments: args = {}, mayBeAbsent } = partsOf(pattern);
    const named = tools.filter((tool) => matchesTool(name, tool));
    const misfits = named.map((tool) => misfitOf(args, tool));
    if (mayBeAbsent || misfits.includes(undefined)) return [];
    const meant = named.length > 0 ? misfits.find((each) => each?.meant)?.meant : toolMeantBy(name, tools);
    const problem = `neverCalls: ${describePattern(pattern)} matches no ${named.length > 0 ? "call that its tool takes" : "known tool"}`;
    if (meant === undefined) return `${problem}, so it forbids nothing today`;
    const advice = `If it is as you mean it, add "mayBeAbsent: true" beside its "name:"`;
    const place = locate(["expect", "neverCalls", index]);
    return failAt(place, "invalid_value", `${problem}, so it cannot fail; did you mean "${meant}"? ${advice}`);
  });
}

/** Finds the tool that `pattern` would match but for its capitals, its punctuation, its spelling or a missing prefix. */
function toolMeantBy(pattern: string, tools: readonly KnownTool[]): string | undefined {
  const bare = (name: string): string => fold(name).replace(/[./]/g, "");
  const wordsOf = (name: string): string[] => name.match(WORD)?.map(fold) ?? [];
  return tools.find(({ name, server }) => {
    const words = wordsOf(name);
    // Two words may also have run together.
    const spellings = [...words, ...words.slice(1).map((word, at) => words[at] + word)];
    const respelt = pattern.replace(WORD, (written) => {
      const word = fold(written);
      if (word.length < 3 || VERBS.has(word) || words.includes(word)) return word;
      return spellings.find((each) => each[0] === word[0] && isSlipOf(word, each)) ?? word;
    });
    const parts = name.split("_");
    const endings = server === undefined ? [name] : parts.map((_part, at) => parts.slice(at).join("_"));
    return [pattern, respelt].some((each) =>
      endings.some((end) => matchesTool(bare(each) || "_", { name: bare(end) })),
    );
  })?.name;
}

/** Gives nothing if the tool's schema has room for these arguments, or else the key or the value that may be meant. */
function misfitOf(args: JsonObject, { parameters }: KnownTool): { meant?: string } | undefined {
  const misfitIn = (wanted: unknown, schema: unknown): { meant?: string } | undefined => {
    if (!isObject(schema)) return undefined;
    const { properties, additionalProperties } = schema;
    const values = listOf(schema.enum);
    if (values.length > 0 && !values.some((value) => hasValue(value, wanted)))
      return { meant: values.map(String).find((value) => isSlipOf(String(wanted), value)) };
    if (!isObject(wanted) || !isObject(properties)) return undefined;
    for (const [key, value] of Object.entries(wanted)) {
      const isListed = Object.hasOwn(properties, key);
      if (!isListed && !additionalProperties) return { meant: closest(key, Object.keys(properties)) };
      const inner = isListed ? misfitIn(value, properties[key]) : undefined;
      if (inner) return inner;
    }
    return undefined;
  };
  return misfitIn(args, parameters);
}
