import { z } from "zod";
import { BelayError } from "../../core/errors.ts";
import { jsonObject } from "../../core/fields.ts";
import type { JsonObject } from "../../util/json.ts";
import { limit, listing, type OpsTool, opsTool } from "../tool.ts";
import { explainAllocation } from "./allocation.ts";
import { type ClusterApi, type ClusterRequest, clusterFrom, send } from "./cluster.ts";
import { readClusterSettings, readIndexSettings, readMappings, search } from "./content.ts";
import { diagnose } from "./diagnostics.ts";
import { indexName, indexPattern, pathSegment } from "./index-name.ts";
import { readHealth, readIndices, readNodes, readPendingTasks, readShards } from "./status.ts";

type ApiFor = (signal: AbortSignal) => ClusterApi;

function readTools(apiFor: ApiFor): OpsTool[] {
  const index = indexPattern.optional();
  return [
    opsTool({
      name: "os.health",
      description:
        "Health of the OpenSearch cluster: its status (green, yellow or red), and counts of nodes and shards.",
      input: {},
      run: (_input, signal) => readHealth(apiFor(signal)),
    }),
    opsTool({
      name: "os.diagnostics",
      description:
        "Diagnoses why the OpenSearch cluster is yellow, red or unhealthy: finds the unassigned shards and replicas, " +
        "and names the cause of each problem and the fix. Start here when something is wrong.",
      input: {},
      run: (_input, signal) => diagnose(apiFor(signal)),
    }),
    opsTool({
      name: "os.indices",
      description:
        "Lists OpenSearch indices, with each index's colour, document count and size; worst or largest first.",
      input: { index, sort_by: z.enum(["health", "size"]).default("health"), limit: limit(50) },
      run: async (input, signal) =>
        listing("indices", await readIndices(apiFor(signal), input.index, input.sort_by), input.limit),
    }),
    opsTool({
      name: "os.shards",
      description:
        "Lists OpenSearch shards, primary and replica, with each one's state, node and size; unassigned first.",
      input: { index, limit: limit(50) },
      run: async (input, signal) => listing("shards", await readShards(apiFor(signal), input.index), input.limit),
    }),
    opsTool({
      name: "os.nodes",
      description:
        "Lists the nodes of the OpenSearch cluster, with each node's roles, version, JVM heap and other vitals.",
      input: { limit: limit(50) },
      run: async (input, signal) => listing("nodes", await readNodes(apiFor(signal)), input.limit),
    }),
    opsTool({
      name: "os.pending_tasks",
      description: "Lists pending tasks: changes that are queued or stuck at the OpenSearch cluster manager.",
      input: { limit: limit(50) },
      run: async (input, signal) => listing("tasks", await readPendingTasks(apiFor(signal)), input.limit),
    }),
    opsTool({
      name: "os.mapping",
      description: "The mapping (schema) of OpenSearch indices: their fields, and each field's type.",
      input: { index, limit: limit(5) },
      run: async (input, signal) => listing("indices", await readMappings(apiFor(signal), input.index), input.limit),
    }),
    opsTool({
      name: "os.settings",
      description:
        "The settings (configuration) of OpenSearch indices; with no index, the cluster-wide ones that were changed.",
      input: { index, limit: limit(5) },
      run: async (input, signal) =>
        input.index === undefined
          ? readClusterSettings(apiFor(signal))
          : listing("indices", await readIndexSettings(apiFor(signal), input.index), input.limit),
    }),
    opsTool({
      name: "os.allocation_explain",
      description:
        "Explains the allocation of an OpenSearch shard: which rule keeps it off each node. " +
        "Takes the first shard that fits the arguments, an unassigned one if there is any.",
      input: { index, shard: z.int().min(0).optional(), primary: z.boolean().optional() },
      async run({ index, shard, primary }, signal) {
        const api = apiFor(signal);
        const found = (await readShards(api, index)).find(
          (each) => each.shard === (shard ?? each.shard) && each.primary === (primary ?? each.primary),
        );
        if (index === undefined && found?.state !== "unassigned")
          return { explanation: "No such shard is unassigned." };
        if (!found) throw new BelayError("not_found", `"${index}" has no such shard. List them with os.shards.`);
        return explainAllocation(api, found);
      },
    }),
    opsTool({
      name: "os.search",
      description: "Searches or counts the documents, such as log lines, in OpenSearch indices. Returns 50 at most.",
      input: {
        index: indexPattern,
        query: z
          .union([z.string().min(1), jsonObject])
          .optional()
          .describe(
            'A query string such as "level:error AND timeout", or a Query DSL clause. Everything if not given.',
          ),
        fields: z.array(z.string()).optional().describe("Only these fields of each document."),
        sort: z.string().optional().describe('Such as "@timestamp:desc".'),
        aggregations: jsonObject.optional().describe("Aggregations by name, as in the Query DSL."),
        size: z.int().min(0).max(50).default(10),
      },
      run: (input, signal) => search(apiFor(signal), input),
    }),
  ];
}

/** Makes a change, and reports the cluster's health after it. */
async function change(api: ClusterApi, request: Omit<ClusterRequest<never>, "reply">): Promise<JsonObject> {
  const { acknowledged } = await api({ ...request, write: true, reply: z.object({ acknowledged: z.boolean() }) });
  // The change has been made, so a failure to read the health must not be reported as a failure of the change.
  const health = await readHealth(api).catch(() => undefined);
  return { acknowledged, health };
}

function writeTools(apiFor: ApiFor): OpsTool[] {
  return [
    opsTool({
      name: "os.set_replicas",
      description: "Sets how many replicas one OpenSearch index has. Lowering it deletes spare copies of the data.",
      input: { index: indexName, replicas: z.int().min(0).max(100) },
      effects: { destructiveHint: true, idempotentHint: true },
      async run({ index, replicas }, signal) {
        const body = { index: { number_of_replicas: replicas } };
        const outcome = await change(apiFor(signal), { method: "PUT", path: `${pathSegment(index)}/_settings`, body });
        return { index, replicas, ...outcome };
      },
    }),
    opsTool({
      name: "os.retry_allocation",
      description:
        "Makes OpenSearch try once more to allocate all the shards that it gave up on after repeated failures.",
      input: {},
      // This counts as destructive because a recovery overwrites what the node had of the shard, and a reroute may move others.
      effects: { destructiveHint: true, idempotentHint: false },
      run: (_input, signal) =>
        change(apiFor(signal), {
          method: "POST",
          path: "/_cluster/reroute",
          query: { retry_failed: true, metric: "none" },
        }),
    }),
  ];
}

/** The tools for the cluster that `env` names. Nothing is contacted until one is called. */
export function openSearchTools(env: Record<string, string | undefined>): OpsTool[] {
  const cluster = clusterFrom(env);
  const apiFor: ApiFor = (signal) => (request) => send(cluster, request, signal);
  return [...readTools(apiFor), ...writeTools(apiFor)];
}
