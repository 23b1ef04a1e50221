import { z } from "zod";
import { jsonObject } from "../../core/fields.ts";
import { isObject, type JsonObject } from "../../util/json.ts";
import type { OpsResult } from "../tool.ts";
import { type ClusterApi, VIA_MANAGER } from "./cluster.ts";
import { describeException, exception } from "./failures.ts";
import { pathSegment } from "./index-name.ts";
import { ALL_INDICES, describeUnsearched } from "./patterns.ts";

/** Each field of a mapping by its dotted path, with its type. */
function fieldsOf(mapping: JsonObject, prefix = ""): [string, unknown][] {
  const children = [mapping.properties, mapping.fields].filter(isObject).flatMap(Object.entries);
  return children.flatMap(([name, field]): [string, unknown][] => {
    if (!isObject(field)) return [];
    const inner = fieldsOf(field, `${prefix}${name}.`);
    return field.type ? [[prefix + name, field.type], ...inner] : inner;
  });
}

/** How many fields count towards a mapping's limit. Objects, multi-fields and aliases all do. */
export function countFields(mapping: JsonObject): number {
  const children = [mapping.properties, mapping.fields].filter(isObject).flatMap(Object.values);
  return children.filter(isObject).reduce((sum, field) => sum + 1 + countFields(field), 0);
}

/** The names of system indices begin with a dot. They come last, since they are seldom what is asked for. */
function systemLast<Value>(indices: Record<string, Value>): [string, Value][] {
  return Object.entries(indices).sort(([a], [b]) => Number(a.startsWith(".")) - Number(b.startsWith(".")));
}

export const mappingsReply = z.record(z.string(), z.object({ mappings: jsonObject }));

export async function readMappings(api: ClusterApi, pattern: string | undefined): Promise<JsonObject[]> {
  const query = { ...ALL_INDICES, ...VIA_MANAGER };
  const indices = await api({ path: `${pathSegment(pattern)}/_mapping`, query, reply: mappingsReply });
  return systemLast(indices).map(([index, { mappings }]) => {
    const fields = fieldsOf(mappings);
    return { index, fieldCount: fields.length, fields: Object.fromEntries(fields) };
  });
}

const flat = { flat_settings: true, ...VIA_MANAGER };

export async function readIndexSettings(api: ClusterApi, pattern: string): Promise<JsonObject[]> {
  const reply = z.record(z.string(), z.object({ settings: jsonObject }));
  const indices = await api({ path: `${pathSegment(pattern)}/_settings`, query: { ...flat, ...ALL_INDICES }, reply });
  return systemLast(indices).map(([index, { settings }]) => ({ index, settings }));
}

export function readClusterSettings(api: ClusterApi): Promise<{ persistent: JsonObject; transient: JsonObject }> {
  const reply = z.object({ persistent: jsonObject, transient: jsonObject });
  return api({ path: "/_cluster/settings", query: flat, reply });
}

export interface Search {
  index: string;
  query?: string | JsonObject;
  fields?: string[];
  sort?: string;
  aggregations?: JsonObject;
  size: number;
  include_hidden: boolean;
}

const searchReply = z.object({
  took: z.number(),
  timed_out: z.boolean(),
  _shards: z.object({
    total: z.number(),
    successful: z.number(),
    failures: z.array(z.object({ index: z.string().nullish(), reason: exception })).default([]),
  }),
  hits: z.object({
    total: z.object({ value: z.number(), relation: z.string() }),
    hits: z.array(z.object({ _index: z.string(), _id: z.string(), _source: z.unknown().optional() })),
  }),
  aggregations: jsonObject.optional(),
});

const NO_HITS = "A field that does not exist also gives no hits, so check the query's fields against the mappings.";

function describeMissingShards({ total, successful, failures }: z.output<typeof searchReply>["_shards"]): string {
  const reasons = failures
    .slice(0, 2)
    .map(({ index, reason }) => `${index ?? "a shard"}: ${describeException(reason)}`);
  const why = reasons.join("; ") || "no copy of them is running";
  return `${total - successful} of ${total} shards were not searched, so hits and counts are incomplete (${why}).`;
}

export async function search(
  api: ClusterApi,
  { index, query, fields, sort, aggregations, size, include_hidden }: Search,
): Promise<OpsResult> {
  const wildcards = include_hidden ? "open,hidden" : "open";
  const found = await api({
    method: "POST",
    path: `${pathSegment(index)}/_search`,
    query: { ...(sort && { sort }), ...(include_hidden && { expand_wildcards: wildcards }) },
    body: {
      query: typeof query === "string" ? { query_string: { query, default_operator: "and" } } : query,
      _source: fields,
      aggregations,
      size,
      timeout: "10s",
    },
    reply: searchReply,
  });
  const { total, hits } = found.hits;
  const missing = found._shards.total - found._shards.successful;
  const { lacking, note } = await describeUnsearched(api, index, wildcards);
  const gaps = [
    found._shards.total === 0 && `No open index was found for "${index}", so nothing was searched.`,
    found.timed_out && "The search ran out of time, so hits and counts are incomplete.",
    missing > 0 && describeMissingShards(found._shards),
    ...lacking,
  ];
  return {
    partial: gaps.filter(Boolean).join(" "),
    note: [note, query && total.value === 0 && NO_HITS].filter(Boolean).join(" ") || undefined,
    [total.relation === "eq" ? "total" : "totalAtLeast"]: total.value,
    tookMs: found.took,
    ...(found.timed_out && { timedOut: true }),
    ...(missing > 0 && { shardsNotSearched: missing }),
    aggregations: found.aggregations,
    hits: hits.map((hit) => ({ index: hit._index, id: hit._id, document: hit._source })),
  };
}
