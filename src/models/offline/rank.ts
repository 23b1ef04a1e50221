import MiniSearch, { type SearchResult } from "minisearch";
import type { ToolSpec } from "../../core/tool.ts";
import { asText } from "../fields.ts";
import { argumentsFor, type PlannedCall, parametersOf, splitPairs } from "./commands.ts";

const MAX_CALLS = 4;
const MAX_QUESTION = 2000;
/** A further tool is called only if the words that it alone accounts for score this share of the best match. */
const MIN_SHARE = 0.3;

/** Tools that can take the question itself as their query. */
const SEARCHES = /search|find|retriev|recall/i;

const STOP_WORDS = new Set(
  `a about all also am an and any are as at be been by can could did do does doing each for from get give has have hello
  hi how i if in is it its just like look many me much my no not now of on one or our please s see should show so some t
  tell than thank thanks that the their them then there these they this those to up us was we were what when where
  which who why will with would you your`.split(/\s+/),
);

/**
 * Picks the read-only tools that cover the question's words: the best match, and then the best for the words still
 * unaccounted for. `related` are the tools that match better than any of those, but that it may not call by itself.
 */
export function rankTools(question: string, tools: readonly ToolSpec[]): { calls: PlannedCall[]; related: ToolSpec[] } {
  const { pairs, prose } = splitPairs(question.slice(0, MAX_QUESTION));
  const plans = tools.map((tool) => plan(tool, pairs, prose));
  const index = indexOf(tools);
  const search = (terms: string[]): SearchResult[] => index.search({ queries: terms });

  let terms = [...new Set(words(prose).flatMap((word) => stem(word) ?? []))];
  const matches = search(terms);
  // MiniSearch multiplies a score by the number of words matched, which would hide a tool that answers just one.
  const weight = ({ score, queryTerms }: SearchResult): number => score / queryTerms.length ** 2;
  const top = matches[0]?.score ?? 0;
  const first = matches.find(({ id }) => plans[id]);
  // If the best match cannot be called, it is better to say so than to call a much weaker one.
  if (!first || first.score < top * MIN_SHARE ** 2) {
    const near = matches.filter(({ score }) => score >= top * MIN_SHARE);
    return { calls: [], related: near.flatMap(({ id }) => tools[id] ?? []) };
  }
  const calls: PlannedCall[] = [];
  while (calls.length < MAX_CALLS) {
    const [best, next] = search(terms).filter(({ id }) => plans[id]);
    const call = best && plans[best.id];
    if (!call || weight(best) < weight(first) * MIN_SHARE) break;
    calls.push(call);
    plans[best.id] = undefined;
    // A broad question, such as one about "this machine", fits several tools equally, and none by its name.
    const named = Object.values(best.match).flat().includes("name");
    const tied = !named && next?.queryTerms.join() === best.queryTerms.join() && next.score > best.score * 0.75;
    if (!tied) terms = terms.filter((term) => !best.queryTerms.includes(term));
  }
  return { calls, related: matches.slice(0, matches.indexOf(first)).flatMap(({ id }) => tools[id] ?? []) };
}

/** Whether the question has the words of `name` in it. */
export function mentions(question: string, name: string): boolean {
  return phrase(question.slice(0, MAX_QUESTION)).includes(phrase(name));
}

function indexOf(tools: readonly ToolSpec[]): MiniSearch {
  const index = new MiniSearch({
    fields: ["name", "server", "description", "parameters"],
    tokenize: words,
    processTerm: stem,
    searchOptions: {
      boost: { name: 3, parameters: 0.3 },
      processTerm: (term) => term,
      prefix: (term) => term.length >= 4,
      fuzzy: (term) => (term.length >= 6 ? 1 : false),
    },
  });
  index.addAll(
    tools.map((tool, id) => {
      const [, server, name] = /^(?:(.*?)__)?(.*)$/s.exec(tool.name) ?? [];
      const parameters = Array.from(
        parametersOf(tool).properties,
        ([key, { description }]) => `${key} ${asText(description)}`,
      );
      return { id, name, server, description: tool.description, parameters: parameters.join(" ") };
    }),
  );
  return index;
}

/** Returns a call to `tool`, if it is read-only and the question gives all that it requires. */
function plan(tool: ToolSpec, pairs: Map<string, string>, prose: string): PlannedCall | undefined {
  if (!tool.readOnly) return undefined;
  const { properties, required } = parametersOf(tool);
  const given = [...pairs].filter(([key]) => properties.has(key));
  const args = argumentsFor(tool, given);
  const said = phrase(prose);
  for (const [key, schema] of properties) {
    if (key in args) continue;
    const isRequired = required.includes(key);
    // "by tool" picks `tool` among a parameter's values; a bare mention is enough only where a value is required.
    const prefixes = isRequired ? [""] : ["by ", "per "];
    const values: unknown[] = Array.isArray(schema.enum) ? schema.enum : [];
    const named = values.filter((value) => prefixes.some((word) => said.includes(phrase(`${word}${value}`))));
    const isQuery = schema.type === "string" && /^(q|query|question)$/.test(key) && SEARCHES.test(tool.name);
    if (named.length === 1) args[key] = named[0];
    else if (isRequired && schema.default !== undefined) args[key] = schema.default;
    else if (isRequired && isQuery) args[key] = prose.trim();
  }
  return required.every((key) => key in args) ? { name: tool.name, arguments: args } : undefined;
}

function words(text: string): string[] {
  const spaced = text.replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2").toLowerCase();
  return spaced.match(/[\p{L}\p{N}]+/gu) ?? [];
}

/** Normalises text, so that `includes` finds one phrase inside another. */
function phrase(text: string): string {
  const stems = words(text).map((word) => stem(word) ?? word);
  return ` ${stems.join(" ")} `;
}

/** A minimal English stemmer, by which "disks", "indexes" and "healthy" match "disk", "indices" and "health". */
function stem(word: string): string | undefined {
  if (STOP_WORDS.has(word)) return undefined;
  return word === "indices" ? "index" : word.replace(/(?<=.{3})(ies|ing|ed|es|(?<!s)s|e|y)$/, "");
}
