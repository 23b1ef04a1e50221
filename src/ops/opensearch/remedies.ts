import { z } from "zod";
import { BelayError, hasCode, messageOf } from "../../core/errors.ts";
import type { JsonObject } from "../../util/json.ts";
import { quoted } from "../../util/text.ts";
import { MAY_BE_APPLIED } from "../http-api.ts";
import { type OpsTool, opsTool } from "../tool.ts";
import { BLOCK_NAMES, type BlockName, FLOOD_BLOCK, WRITE_BLOCKS } from "./blocks.ts";
import type { ApiFor, ClusterApi, ClusterRequest } from "./cluster.ts";
import { readClusterSettings } from "./content.ts";
import { describeException, exception } from "./failures.ts";
import { indexName, pathSegment } from "./index-name.ts";
import { readNodeStats } from "./node-stats.ts";
import { someOf } from "./patterns.ts";
import { ALLOCATION_SETTING, type IndexMetadata, readIndexMetadata, readSettingsInForce } from "./state.ts";
import { readHealth } from "./status.ts";
import { taskId, taskInfo } from "./tasks.ts";
import { floodedIndices, fullDisks } from "./watermarks.ts";

// A remedy changes exactly what its arguments show to the person who approves it, or refuses.

function refusal(reason: string): BelayError {
  return new BelayError("tool_not_run", `Nothing was changed. ${reason}`);
}

async function change(api: ClusterApi, request: Omit<ClusterRequest<never>, "reply">): Promise<void> {
  const { acknowledged } = await api({ ...request, write: true, reply: z.object({ acknowledged: z.boolean() }) });
  if (!acknowledged) throw new BelayError("tool_may_have_run", `Not every node confirmed in time. ${MAY_BE_APPLIED}`);
}

/** The change has been made, so a failure to read the health must not be reported as a failure of the change. */
async function done(api: ClusterApi, details: JsonObject = {}): Promise<JsonObject> {
  return { ...details, acknowledged: true, health: await readHealth(api).catch(() => undefined) };
}

/** OpenSearch would apply a change to every index behind an alias or a data stream. */
async function readOneIndex(api: ClusterApi, name: string): Promise<IndexMetadata> {
  const found = await readIndexMetadata(api, name);
  const index = found.find((each) => each.name === name);
  if (index) return index;
  if (found.length === 0) throw refusal(`There is no index "${name}".`);
  const behind = someOf(found.map((each) => each.name));
  throw refusal(`"${name}" is an alias or a data stream, which stands for ${behind}. Name one index.`);
}

function setIndexSetting(api: ClusterApi, index: string, body: JsonObject): Promise<void> {
  return change(api, { method: "PUT", path: `${pathSegment(index)}/_settings`, body });
}

async function setReplicas(api: ClusterApi, index: string, replicas: number): Promise<JsonObject> {
  const { autoExpand, settings } = await readOneIndex(api, index);
  if (autoExpand) {
    throw refusal(
      `"${index}" has auto_expand_replicas set to ${autoExpand}, so OpenSearch chooses its replicas itself.`,
    );
  }
  await setIndexSetting(api, index, { index: { number_of_replicas: replicas } });
  return done(api, { index, replicas, replicasBefore: Number(settings["index.number_of_replicas"]) });
}

async function clearBlock(api: ClusterApi, index: string, only: BlockName | undefined): Promise<JsonObject> {
  const { settings } = await readOneIndex(api, index);
  const present = BLOCK_NAMES.filter((name) => settings[`index.blocks.${name}`] === "true");
  const wanted = present.filter((name) => (only ? name === only : WRITE_BLOCKS.includes(name)));
  if (wanted.length === 0) {
    throw refusal(`"${index}" has no ${only ?? "write"} block of its own. Its blocks: ${quoted(present)}.`);
  }
  if (wanted.includes(FLOOD_BLOCK)) {
    const [{ nodes }, inForce] = await Promise.all([readNodeStats(api), readSettingsInForce(api)]);
    const disk = (await floodedIndices(api, fullDisks(nodes, inForce))).get(index);
    if (disk) throw refusal(`A disk is still over the flood stage, so the block would come back. ${disk.evidence}`);
  }
  // While an index is read-only, OpenSearch accepts only a request that clears that block and nothing else.
  for (const [place, name] of wanted.entries()) {
    await setIndexSetting(api, index, { [`index.blocks.${name}`]: null }).catch((error: unknown) => {
      if (place === 0) throw error;
      const code = hasCode(error, "tool_may_have_run") ? "tool_may_have_run" : "internal";
      throw new BelayError(code, `Cleared ${quoted(wanted.slice(0, place))}, but then: ${messageOf(error)}`);
    });
  }
  return done(api, { index, cleared: wanted, remaining: present.filter((name) => !wanted.includes(name)) });
}

async function setAllocation(api: ClusterApi, enable: string): Promise<JsonObject> {
  const { persistent, transient } = await readClusterSettings(api);
  const body = {
    persistent: { [ALLOCATION_SETTING]: enable },
    // A transient value would override the new one.
    ...(ALLOCATION_SETTING in transient && { transient: { [ALLOCATION_SETTING]: null } }),
  };
  await change(api, { method: "PUT", path: "/_cluster/settings", body });
  return done(api, { enable, enableBefore: transient[ALLOCATION_SETTING] ?? persistent[ALLOCATION_SETTING] });
}

const cancelReply = z.object({
  nodes: z.record(z.string(), z.unknown()),
  node_failures: z.array(exception).default([]),
  task_failures: z.array(z.object({ reason: exception })).default([]),
});

async function cancelTask(api: ClusterApi, id: string, expected: string | undefined): Promise<JsonObject> {
  const path = `/_tasks${pathSegment(id)}`;
  const { completed, task } = await api({ path, reply: z.object({ completed: z.boolean(), task: taskInfo }) });
  const { action, description } = task;
  if (completed) throw refusal(`Task ${id} has already ended.`);
  // A node that restarts numbers its tasks from the beginning, and an approval can wait that long.
  if (expected && action !== expected) throw refusal(`Task ${id} is ${action}, and not ${expected}.`);
  if (!task.cancellable) throw refusal(`Task ${id} is ${action}, which cannot be cancelled.`);

  // OpenSearch answers 200 even if it cancelled nothing.
  const reply = await api({ method: "POST", path: `${path}/_cancel`, write: true, reply: cancelReply });
  const failure = reply.node_failures[0] ?? reply.task_failures[0]?.reason;
  if (!failure && Object.keys(reply.nodes).length > 0) return { id, action, description, cancelled: true };
  if (failure?.caused_by?.type === "resource_not_found_exception") throw refusal(`Task ${id} has already ended.`);
  const why = failure ? describeException(failure) : "no node named the task";
  throw new BelayError("tool_may_have_run", `OpenSearch did not confirm the cancellation (${why}). ${MAY_BE_APPLIED}`);
}

export function remedyTools(apiFor: ApiFor): OpsTool[] {
  const effects = { destructiveHint: true, idempotentHint: true };
  return [
    opsTool({
      name: "os.set_replicas",
      description: "Sets how many replicas one OpenSearch index has. Lowering it deletes spare copies of the data.",
      input: { index: indexName, replicas: z.int().min(0).max(100) },
      effects,
      run: ({ index, replicas }, signal) => setReplicas(apiFor(signal), index, replicas),
    }),
    opsTool({
      name: "os.retry_allocation",
      description:
        "Makes OpenSearch try once more to allocate all the shards that it gave up on after repeated failures.",
      input: {},
      // This counts as destructive because a recovery overwrites what the node had of the shard, and a reroute may move others.
      effects: { destructiveHint: true, idempotentHint: false },
      async run(_input, signal) {
        const api = apiFor(signal);
        await change(api, { method: "POST", path: "/_cluster/reroute", query: { retry_failed: true, metric: "none" } });
        return done(api);
      },
    }),
    opsTool({
      name: "os.clear_block",
      description: "Clears the write blocks of one OpenSearch index. Refuses while its disk is over the flood stage.",
      input: {
        index: indexName,
        block: z.enum(BLOCK_NAMES).optional().describe("Clears only this block, in place of the write blocks."),
      },
      effects,
      run: ({ index, block }, signal) => clearBlock(apiFor(signal), index, block),
    }),
    opsTool({
      name: "os.cancel_task",
      description: "Cancels one running OpenSearch task. What it has already written stays.",
      input: { id: taskId, action: z.string().max(200).optional().describe("Refuses if the task has another action.") },
      effects: { destructiveHint: true, idempotentHint: false },
      run: ({ id, action }, signal) => cancelTask(apiFor(signal), id, action),
    }),
    opsTool({
      name: "os.set_allocation",
      description: `Switches allocation on or off for the whole of OpenSearch, by setting ${ALLOCATION_SETTING}.`,
      input: { enable: z.enum(["all", "primaries", "new_primaries", "none"]) },
      effects,
      run: ({ enable }, signal) => setAllocation(apiFor(signal), enable),
    }),
  ];
}
