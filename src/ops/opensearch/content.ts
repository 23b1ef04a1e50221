import { z } from "zod";
import { jsonObject } from "../../core/fields.ts";
import { isObject, type JsonObject } from "../../util/json.ts";
import type { ClusterApi } from "./cluster.ts";
import { pathSegment } from "./index-name.ts";

/** Each field of a mapping by its dotted path, with its type. */
function fieldsOf(mapping: JsonObject, prefix = ""): [string, unknown][] {
  const children = [mapping.properties, mapping.fields].filter(isObject).flatMap(Object.entries);
  return children.flatMap(([name, field]): [string, unknown][] => {
    if (!isObject(field)) return [];
    const inner = fieldsOf(field, `${prefix}${name}.`);
    return field.type ? [[prefix + name, field.type], ...inner] : inner;
  });
}

export async function readMappings(api: ClusterApi, pattern: string | undefined): Promise<JsonObject[]> {
  const reply = z.record(z.string(), z.object({ mappings: jsonObject }));
  return Object.entries(await api({ path: `${pathSegment(pattern)}/_mapping`, reply })).map(([index, { mappings }]) => {
    const fields = fieldsOf(mappings);
    return { index, fieldCount: fields.length, fields: Object.fromEntries(fields) };
  });
}

const flat = { flat_settings: true };

export async function readIndexSettings(api: ClusterApi, pattern: string): Promise<JsonObject[]> {
  const reply = z.record(z.string(), z.object({ settings: jsonObject }));
  const indices = await api({ path: `${pathSegment(pattern)}/_settings`, query: flat, reply });
  return Object.entries(indices).map(([index, { settings }]) => ({ index, settings }));
}

export function readClusterSettings(api: ClusterApi): Promise<JsonObject> {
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
}

const searchReply = z.object({
  took: z.number(),
  timed_out: z.boolean(),
  _shards: z.object({ total: z.number(), successful: z.number() }),
  hits: z.object({
    total: z.object({ value: z.number(), relation: z.string() }),
    hits: z.array(z.object({ _index: z.string(), _id: z.string(), _source: z.unknown().optional() })),
  }),
  aggregations: jsonObject.optional(),
});

export async function search(
  api: ClusterApi,
  { index, query, fields, sort, aggregations, size }: Search,
): Promise<JsonObject> {
  const found = await api({
    method: "POST",
    path: `${pathSegment(index)}/_search`,
    query: sort ? { sort } : {},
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
  return {
    [total.relation === "eq" ? "total" : "totalAtLeast"]: total.value,
    tookMs: found.took,
    ...(found.timed_out && { timedOut: true }),
    ...(missing > 0 && { shardsNotSearched: missing }),
    aggregations: found.aggregations,
    hits: hits.map((hit) => ({ index: hit._index, id: hit._id, document: hit._source })),
  };
}
