import { z } from "zod";
import type { JsonObject } from "../../util/json.ts";
import { type Paging, page } from "../page.ts";
import { timeMs } from "../time.ts";
import { listOf, type PrometheusApi } from "./api.ts";

interface Filter extends Paging {
  search?: string;
  match?: string;
  start: string;
}

const metadata = z.record(z.string(), listOf(z.object({ type: z.string().optional(), help: z.string().optional() })));

function readNames(api: PrometheusApi, path: string, { match, start }: Filter): Promise<string[]> {
  const now = Date.now();
  const query = { "match[]": match || undefined, start: timeMs("start", start, now) / 1000, end: now / 1000 };
  return api.get(path, query, listOf(z.string()));
}

function hasWords(text: string, search = ""): boolean {
  const words = search.toLowerCase().split(/\s+/);
  return words.every((word) => text.toLowerCase().includes(word));
}

export async function findMetrics(api: PrometheusApi, filter: Filter): Promise<JsonObject> {
  const [names, described] = await Promise.all([
    readNames(api, "label/__name__/values", filter),
    api.optional("The metrics' types and help", api.get("metadata", {}, metadata)),
  ]);
  const known = new Map(Object.entries(described ?? {}));
  // A histogram, and in OpenMetrics a counter, is described under its name without the suffix.
  const about = (name: string) => (known.get(name) ?? known.get(name.replace(/_(bucket|count|sum|total)$/, "")))?.[0];
  const isNamed = ({ name }: { name: string }): number => Number(hasWords(name, filter.search));
  const items = names
    .toSorted()
    .map((name) => ({ name, ...about(name) }))
    .filter(({ name, help = "" }) => hasWords(`${name} ${help}`, filter.search))
    .sort((a, b) => isNamed(b) - isNamed(a));
  const order = filter.search ? "by name, with those that match only in their help last" : "by name";
  return page({ name: "metrics", items, order }, filter);
}

export async function findLabels(api: PrometheusApi, filter: Filter & { label?: string }): Promise<JsonObject> {
  const { label, search } = filter;
  const names = await readNames(api, label ? `label/${label}/values` : "labels", filter);
  const items = names.filter((name) => hasWords(name, search)).sort();
  return page({ name: label ? "values" : "labels", items, order: "in alphabetical order" }, filter);
}
