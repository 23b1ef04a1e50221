import type MiniSearch from "minisearch";
import { z } from "zod";
import { callsOf, lastText, type Message } from "../core/message.ts";
import type { Tool } from "../core/tool.ts";
import { abridge } from "../util/text.ts";
import { defineTool } from "./define-tool.ts";

export const FIND_TOOLS = "find_tools";

const MATCHES = 10;
const BEST_MATCHES = 3;
const QUERY_CHARS = 2000;
const RECENT_MESSAGES = 60;

const schema = z.object({ query: z.string().min(1).describe("Words for what the tool should do.") });

/** The search index of each tool set, keyed by its first tool. It is reused while the set stays the same. */
const indexes = new WeakMap<Tool, { tools: readonly Tool[]; index: MiniSearch }>();

async function search(tools: readonly Tool[], query: string): Promise<Tool[]> {
  const [first] = tools;
  if (!first) return [];
  let kept = indexes.get(first);
  if (kept?.tools.length !== tools.length || kept.tools.some((tool, at) => tool !== tools[at])) {
    const { default: Index } = await import("minisearch");
    const tokenize = (text: string): string[] => text.split(/[^\p{L}\p{N}]+|(?<=\p{Ll})(?=\p{Lu})/u);
    kept = { tools, index: new Index({ fields: ["name", "description", "tags"], tokenize }) };
    kept.index.addAll(
      tools.map(({ name, description, tags }, id) => ({ id, name, description, tags: tags?.join(" ") })),
    );
    indexes.set(first, kept);
  }
  const hits = kept.index.search(abridge(query, QUERY_CHARS), {
    boost: { name: 2 },
    prefix: (term) => term.length > 3,
  });
  return hits.flatMap(({ id }) => tools[id] ?? []);
}

/** Lets a model look among tools that were not offered. What it finds is offered from the next step on. */
export function findTools(tools: readonly Tool[]): Tool {
  const finder = defineTool({
    name: FIND_TOOLS,
    description: `You are shown only some of your ${tools.length} tools. This searches all of them, and lets you call the matches.`,
    schema,
    readOnly: true,
    async run({ query }) {
      const matches = (await search(tools, query)).slice(0, MATCHES);
      return (
        matches.map(({ name, description }) => `${name}: ${abridge(description, 200)}`).join("\n") || "No tool matches."
      );
    },
  });
  return { ...finder, staysInRun: true };
}

/**
 * Chooses first the tools that the model has lately called or found, then those that match the question, then the rest.
 * `needed` are those of them that the step should not go without.
 */
export async function mostRelevant(
  tools: readonly Tool[],
  messages: readonly Message[],
  count: number,
): Promise<{ chosen: Tool[]; needed: Tool[] }> {
  const chosen = new Set<Tool>();
  const recentCalls = messages.slice(-RECENT_MESSAGES).flatMap(callsOf);
  const used: Tool[] = [];
  for (const call of recentCalls.reverse()) {
    const query = call.name === FIND_TOOLS && schema.safeParse(call.arguments).data?.query;
    used.push(
      ...(query ? (await search(tools, query)).slice(0, MATCHES) : tools.filter(({ name }) => name === call.name)),
    );
  }
  const question = lastText(messages, "user") ?? "";
  const forUse = [...new Set(used)].slice(0, Math.ceil(count / 2));
  const matches = await search(tools, question);
  for (const tool of [...forUse, ...matches, ...tools]) if (chosen.size < count) chosen.add(tool);
  const needed = [...forUse, ...matches.slice(0, BEST_MATCHES)].filter((tool) => chosen.has(tool));
  // The tools keep their original order, so that a change of rank does not invalidate a provider's prompt cache.
  return { chosen: tools.filter((tool) => chosen.has(tool)), needed };
}
