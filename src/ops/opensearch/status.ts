import { z } from "zod";
import type { JsonObject } from "../../util/json.ts";
import { percent } from "../tool.ts";
import { type ClusterApi, VIA_MANAGER } from "./cluster.ts";
import { pathSegment } from "./index-name.ts";
import { ALL_INDICES, resolveIndices } from "./patterns.ts";

// The _cat API gives every figure as text, and null for one that it lacks.
const text = z
  .string()
  .nullish()
  .transform((value) => value ?? undefined);
const figure = text.transform((value) => (value === undefined ? undefined : Number(value)));

function cat<Shape extends z.ZodRawShape>(
  api: ClusterApi,
  path: string,
  columns: Shape,
  more = {},
): Promise<z.output<z.ZodObject<Shape>>[]> {
  const query = { format: "json", bytes: "b", time: "s", h: Object.keys(columns).join(), ...VIA_MANAGER, ...more };
  return api({ path: `/_cat/${path}`, query, reply: z.array(z.object(columns)) });
}

/** Sorts by the place of each row's `kind` in `order`, and then by index. Other kinds come last. */
function worstFirst<Row extends { index: string }>(rows: Row[], kind: (row: Row) => unknown, order: unknown[]): Row[] {
  const rank = (row: Row): number => (order.includes(kind(row)) ? order.indexOf(kind(row)) : order.length);
  return rows.sort((a, b) => rank(a) - rank(b) || a.index.localeCompare(b.index));
}

export type Health = JsonObject & { cluster: string; status: string; dataNodes: number; unassignedShards: number };

const healthReply = z.object({
  cluster_name: z.string(),
  status: z.string(),
  number_of_nodes: z.number(),
  number_of_data_nodes: z.number(),
  active_shards: z.number(),
  relocating_shards: z.number(),
  initializing_shards: z.number(),
  unassigned_shards: z.number(),
  number_of_pending_tasks: z.number(),
  // A node that has not yet joined a cluster gives "NaN".
  active_shards_percent_as_number: z.number().catch(0),
});

/** With `local`, the node that is asked answers from what it knows, which it can do without a cluster manager. */
export async function readHealth(api: ClusterApi, { local = false } = {}): Promise<Health> {
  const health = await api({ path: "/_cluster/health", query: local ? { local } : VIA_MANAGER, reply: healthReply });
  return {
    cluster: health.cluster_name,
    status: health.status,
    nodes: health.number_of_nodes,
    dataNodes: health.number_of_data_nodes,
    activeShards: health.active_shards,
    activeShardsPercent: percent(health.active_shards_percent_as_number, 100),
    relocatingShards: health.relocating_shards,
    initializingShards: health.initializing_shards,
    unassignedShards: health.unassigned_shards,
    pendingTasks: health.number_of_pending_tasks,
  };
}

/** Red ones first, then yellow; or the largest first. */
export async function readIndices(
  api: ClusterApi,
  pattern: string | undefined,
  by: "health" | "size",
): Promise<JsonObject[]> {
  const columns = { index: z.string(), health: text, status: text, pri: figure, rep: figure, dc: figure, ss: figure };
  const rows = await cat(api, `indices${pathSegment(pattern)}`, columns, ALL_INDICES);
  const indices = rows.map(({ pri, rep, dc, ss, ...row }) => ({
    ...row,
    primaries: pri,
    replicas: rep,
    documents: dc,
    sizeBytes: ss,
  }));
  if (by === "size") return indices.sort((a, b) => (b.sizeBytes ?? 0) - (a.sizeBytes ?? 0));
  return worstFirst(indices, (row) => row.health, ["red", "yellow"]);
}

export interface Shard {
  index: string;
  shard: number;
  primary: boolean;
  state: string;
  node?: string;
  documents?: number;
  sizeBytes?: number;
  unassignedReason?: string;
}

/** Unassigned ones first, primaries before replicas; then those on the move. */
export async function readShards(api: ClusterApi, pattern?: string): Promise<Shard[]> {
  const columns = { index: z.string(), shard: z.coerce.number(), prirep: text, state: z.string(), node: text };
  // This API leaves hidden and closed indices out of a wildcard, and cannot be told otherwise.
  const matched = pattern?.includes("*") ? await resolveIndices(api, pattern) : undefined;
  const path = matched ? "shards" : `shards${pathSegment(pattern)}`;
  const rows = await cat(api, path, { ...columns, docs: figure, store: figure, ur: text });
  const shards = rows
    .filter(({ index }) => matched?.has(index) ?? true)
    .map(({ index, shard, prirep, state, node, docs, store, ur }) => ({
      index,
      shard,
      primary: prirep === "p",
      state: state.toLowerCase(),
      node,
      documents: docs,
      sizeBytes: store,
      unassignedReason: ur,
    }));
  const kind = (row: Shard): string => (row.primary && row.state === "unassigned" ? "lost" : row.state);
  return worstFirst(shards, kind, ["lost", "unassigned", "initializing", "relocating"]);
}

export async function readNodes(api: ClusterApi): Promise<JsonObject[]> {
  const rows = await cat(api, "nodes", {
    name: text,
    version: text,
    "node.roles": text,
    master: text,
    cpu: figure,
    "heap.percent": figure,
    "heap.max": figure,
    "disk.used_percent": figure,
    "disk.avail": figure,
    uptime: figure,
  });
  return rows.map((row) => ({
    name: row.name,
    version: row.version,
    roles: row["node.roles"],
    clusterManager: row.master === "*",
    cpuPercent: row.cpu,
    heapUsedPercent: row["heap.percent"],
    heapMaxBytes: row["heap.max"],
    diskUsedPercent: row["disk.used_percent"],
    diskAvailableBytes: row["disk.avail"],
    uptimeSeconds: row.uptime,
  }));
}

const task = z.object({ priority: z.string(), source: z.string(), time_in_queue_millis: z.number() });

type PendingTask = { priority: string; source: string; waitingMs: number };

export async function readPendingTasks(api: ClusterApi): Promise<PendingTask[]> {
  const reply = z.object({ tasks: z.array(task) });
  const { tasks } = await api({ path: "/_cluster/pending_tasks", query: VIA_MANAGER, reply });
  return tasks.map(({ time_in_queue_millis, ...rest }) => ({ ...rest, waitingMs: time_in_queue_millis }));
}
