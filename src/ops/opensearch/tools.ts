import { setMaxListeners } from "node:events";
import { z } from "zod";
import { BelayError, messageOf } from "../../core/errors.ts";
import { jsonObject } from "../../core/fields.ts";
import { Deadline } from "../../util/abort.ts";
import { limit, listing, type OpsResult, type OpsTool, opsTool } from "../tool.ts";
import { explainAllocation } from "./allocation.ts";
import { summariseBlocks } from "./checks/blocks.ts";
import { type ApiFor, clusterFrom, send } from "./cluster.ts";
import { readClusterSettings, readIndexSettings, readMappings, search } from "./content.ts";
import { diagnose } from "./diagnostics.ts";
import { readHotThreads } from "./hot-threads.ts";
import { indexPattern } from "./index-name.ts";
import { someOf } from "./patterns.ts";
import { remedyTools } from "./remedies.ts";
import { readState } from "./state.ts";
import { readHealth, readIndices, readNodes, readPendingTasks, readShards } from "./status.ts";
import { readTasks } from "./tasks.ts";

/** After this time, a diagnosis reports what it has, and names the checks that were not finished. */
const DIAGNOSIS_TIMEOUT_MS = 25_000;

/** A list of what `index` matches. If it is empty, it says why, so that it is not taken for a clean result. */
function matches(name: string, items: unknown[], input: { index?: string; limit: number }): OpsResult {
  const note =
    input.index && items.length === 0 ? `No index matches "${input.index}", not even a hidden one.` : undefined;
  return { note, ...listing(name, items, input.limit) };
}

function readTools(apiFor: ApiFor): OpsTool[] {
  const index = indexPattern.optional();
  return [
    opsTool({
      name: "os.health",
      description:
        "Health of the OpenSearch cluster: its status (green, yellow or red), and counts of nodes and shards.",
      input: {},
      async run(_input, signal, toolName) {
        const api = apiFor(signal);
        const health = await readHealth(api);
        // A blocked cluster stays green, and blocks are cheap to read.
        const blocks = await readState(api).then(
          (state) => ({ warning: summariseBlocks(state) }),
          (error: unknown) => ({ partial: `It is not known whether writes are blocked. ${messageOf(error)}` }),
        );
        const note = `The status says only whether shards are assigned. ${toolName("os.diagnostics")} looks for other faults.`;
        return { ...blocks, ...health, note };
      },
    }),
    opsTool({
      name: "os.diagnostics",
      description:
        "Diagnoses why the OpenSearch cluster is yellow, red or unhealthy: finds unassigned shards and replicas, " +
        "and also on a green cluster why writes or indexing fail, or are refused, blocked or rejected: " +
        "watermarks, limits, breakers and more. " +
        "Names the cause of each problem and the fix. Start here when something is wrong.",
      input: { index: index.describe("Leaves out the findings about other indices.") },
      run(input, signal, toolName) {
        const deadline = new Deadline(DIAGNOSIS_TIMEOUT_MS, () => new Error("The diagnosis ran out of time"), signal);
        // Each request listens to it, and a diagnosis sends more at once than Node expects.
        setMaxListeners(0, deadline.signal);
        return diagnose(apiFor(deadline.signal), toolName, input.index).finally(() => deadline.release());
      },
    }),
    opsTool({
      name: "os.indices",
      description:
        "Lists OpenSearch indices, with each index's colour, document count and size; worst or largest first.",
      input: { index, sort_by: z.enum(["health", "size"]).default("health"), limit: limit(50) },
      async run(input, signal) {
        const indices = await readIndices(apiFor(signal), input.index, input.sort_by);
        const red = indices.filter(({ health }) => health === "red").map((each) => String(each.index));
        const partial =
          red.length > 0 ? `The figures of ${someOf(red)} leave out shards that are not running.` : undefined;
        return { partial, ...matches("indices", indices, input) };
      },
    }),
    opsTool({
      name: "os.shards",
      description:
        "Lists OpenSearch shards, primary and replica, with each one's state, node and size; unassigned first.",
      input: { index, limit: limit(50) },
      run: async (input, signal) => matches("shards", await readShards(apiFor(signal), input.index), input),
    }),
    opsTool({
      name: "os.nodes",
      description:
        "Lists the nodes of the OpenSearch cluster, with each node's roles, version, JVM heap and other vitals.",
      input: { limit: limit(50) },
      async run(input, signal) {
        const nodes = await readNodes(apiFor(signal));
        const silent = nodes.filter((node) => node.heapUsedPercent === undefined).map(({ name }) => String(name));
        const partial = silent.length > 0 ? `These nodes gave no figures: ${someOf(silent)}.` : undefined;
        return { partial, ...listing("nodes", nodes, input.limit) };
      },
    }),
    opsTool({
      name: "os.tasks",
      description: "Lists the tasks that OpenSearch is running, such as slow queries and reindexing; longest first.",
      input: { actions: z.string().max(200).optional().describe('Such as "*search*,*reindex".'), limit: limit(20) },
      async run(input, signal) {
        const { tasks, partial } = await readTasks(apiFor(signal), input.actions);
        return { partial, ...listing("tasks", tasks, input.limit) };
      },
    }),
    opsTool({
      name: "os.hot_threads",
      description: "The hot threads of OpenSearch: the three busiest of each node, with the code that they are in.",
      input: { node: z.string().min(1).optional().describe("The name of one node."), limit: limit(10) },
      async run(input, signal) {
        const { threads, partial } = await readHotThreads(apiFor(signal), input.node);
        return { partial, ...listing("threads", threads, input.limit) };
      },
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
      run: async (input, signal) => matches("indices", await readMappings(apiFor(signal), input.index), input),
    }),
    opsTool({
      name: "os.settings",
      description:
        "The settings (configuration) of OpenSearch indices; with no index, the cluster-wide ones that were changed.",
      input: { index, limit: limit(5) },
      run: async (input, signal) =>
        input.index === undefined
          ? readClusterSettings(apiFor(signal))
          : matches("indices", await readIndexSettings(apiFor(signal), input.index), input),
    }),
    opsTool({
      name: "os.allocation_explain",
      description:
        "Explains the allocation of an OpenSearch shard: which rule keeps it off each node. " +
        "Takes the first shard that fits the arguments, an unassigned one if there is any.",
      input: { index, shard: z.int().min(0).optional(), primary: z.boolean().optional() },
      async run({ index, shard, primary }, signal, toolName) {
        const api = apiFor(signal);
        const found = (await readShards(api, index)).find(
          (each) => each.shard === (shard ?? each.shard) && each.primary === (primary ?? each.primary),
        );
        if (index === undefined && found?.state !== "unassigned")
          return { explanation: "No such shard is unassigned." };
        if (!found)
          throw new BelayError("not_found", `"${index}" has no such shard. List them with ${toolName("os.shards")}.`);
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
        include_hidden: z.boolean().default(false).describe("Whether a wildcard also matches hidden indices."),
      },
      run: (input, signal) => search(apiFor(signal), input),
    }),
  ];
}

/** The tools for the cluster that `env` names. Nothing is contacted until one is called. */
export function openSearchTools(env: Record<string, string | undefined>): OpsTool[] {
  const cluster = clusterFrom(env);
  const apiFor: ApiFor = (signal) => (request) => send(cluster, request, signal);
  return [...readTools(apiFor), ...remedyTools(apiFor)];
}
