import { z } from "zod";
import { messageOf } from "../../core/errors.ts";
import { quoted } from "../../util/text.ts";
import type { ClusterApi } from "./cluster.ts";
import { pathSegment } from "./index-name.ts";

/** The query that makes a wildcard match hidden and closed indices too. */
export const ALL_INDICES = { expand_wildcards: "all" };

const names = z.array(z.string());
const reply = z.object({
  indices: z.array(z.object({ name: z.string(), attributes: names })),
  aliases: z.array(z.object({ indices: names })),
  data_streams: z.array(z.object({ backing_indices: names })),
});

/** The indices that `pattern` names, also through aliases and data streams, each with whether it is closed. */
export async function resolveIndices(
  api: ClusterApi,
  pattern: string,
  wildcards = "all",
): Promise<Map<string, { isClosed: boolean }>> {
  const path = `/_resolve/index${pathSegment(pattern)}`;
  const { indices, aliases, data_streams } = await api({ path, query: { expand_wildcards: wildcards }, reply });
  const behind = [...aliases.flatMap((each) => each.indices), ...data_streams.flatMap((each) => each.backing_indices)];
  return new Map([
    ...behind.map((name) => [name, { isClosed: false }] as const),
    ...indices.map(({ name, attributes }) => [name, { isClosed: attributes.includes("closed") }] as const),
  ]);
}

/** The first few of `names`, and how many more there are. */
export function someOf(names: string[], shown = 5): string {
  return quoted(names.slice(0, shown)) + (names.length > shown ? ` and ${names.length - shown} more` : "");
}

/** Each part of a pattern costs a request to check by itself. */
const MAX_PARTS_CHECKED = 10;

/** What a search passes over without a word: hidden and closed indices, and wildcards that match nothing. */
export async function describeUnsearched(
  api: ClusterApi,
  pattern: string,
  wildcards: string,
): Promise<{ lacking: string[]; note?: string }> {
  if (!pattern.includes("*")) return { lacking: [] };
  const parts = pattern.includes(",") ? pattern.split(",").filter((part) => /^(?!-).*\*/.test(part)) : [];
  try {
    const [all, searched, ...byPart] = await Promise.all([
      resolveIndices(api, pattern),
      resolveIndices(api, pattern, wildcards),
      ...parts.slice(0, MAX_PARTS_CHECKED).map((part) => resolveIndices(api, part)),
    ]);
    const closed = [...all.keys()].filter((name) => all.get(name)?.isClosed);
    const hidden = [...all.keys()].filter((name) => !searched.has(name) && !all.get(name)?.isClosed);
    // Nearly every cluster has hidden system indices, and a search of "*" is not meant for them.
    const system = hidden.filter((name) => /^\.(?!ds-)/.test(name));
    const others = hidden.filter((name) => !/^\.(?!ds-)/.test(name));
    const unmatched = parts.filter((_part, place) => byPart[place]?.size === 0);
    const sentence = (found: string[], before: string, after = ""): string[] =>
      found.length > 0 ? [`${before} ${someOf(found)}.${after}`] : [];
    const advice = " Set include_hidden to search them.";
    return {
      lacking: [
        ...sentence(unmatched, "No index matches"),
        ...sentence(closed, "These closed indices were not searched:"),
        ...sentence(others, "These hidden indices were not searched:", advice),
      ],
      note: sentence(system, "These hidden system indices were not searched:", advice)[0],
    };
  } catch (error) {
    return {
      lacking: [`The pattern may match hidden or closed indices, which were not searched. ${messageOf(error)}`],
    };
  }
}
