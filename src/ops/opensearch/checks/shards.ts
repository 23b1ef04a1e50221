import { type Allocation, explainAllocation } from "../allocation.ts";
import { ALLOCATION_SETTING, type Settings } from "../state.ts";
import { readShards, type Shard } from "../status.ts";
import { type Diagnosis, type Finding, requireManager, type Survey } from "./survey.ts";

/** Each costs the cluster manager a request, and a cluster in trouble can have thousands of unassigned shards. */
const MAX_EXPLAINED = 10;

const IN_PROGRESS: Diagnosis = {
  cause: "The shard is being recovered, or is waiting its turn.",
  fix: "Wait, and follow it with os.shards.",
};

const BY_VERDICT: Record<string, Diagnosis> = {
  no_valid_shard_copy: {
    cause: "No node in the cluster has a sound, current copy of this primary shard.",
    fix: "Bring back the node that held it, or restore the index from a snapshot. Forcing a stale or empty primary loses data.",
  },
  allocation_delayed: {
    cause: "A node has left, and OpenSearch is waiting for it before it copies the shard elsewhere.",
    fix: "Bring the node back, or wait for index.unassigned.node_left.delayed_timeout to pass.",
  },
  awaiting_info: IN_PROGRESS,
  throttled: IN_PROGRESS,
  yes: IN_PROGRESS,
};

export const ALLOCATION_OFF: Diagnosis = {
  cause: "Shard allocation is switched off for the cluster, wholly or in part, as it often is for a rolling restart.",
  fix: "Unless a restart is still under way, set cluster.routing.allocation.enable back to all.",
  remedy: { tool: "os.set_allocation", arguments: { enable: "all" } },
};

const INDEX_ALLOCATION_OFF: Diagnosis = {
  cause: "Shard allocation is switched off in the index's own settings.",
  fix: "Set the index's index.routing.allocation.enable back to all.",
};

/** In the order in which they are worth fixing. */
const BY_DECIDER: Record<string, Diagnosis> = {
  enable: INDEX_ALLOCATION_OFF,
  disk_threshold: {
    cause: "The nodes that could take the shard are over a disk watermark.",
    fix: "Free disk space, for instance by deleting old indices, or add disks or data nodes.",
  },
  filter: {
    cause: "An allocation filter rules out the nodes that could take the shard.",
    fix: "Correct or remove the routing.allocation require, include or exclude setting that the evidence names.",
  },
  awareness: {
    cause: "Allocation awareness wants this copy in a zone that has no node for it.",
    fix: "Add or bring back a node in that zone, or change cluster.routing.allocation.awareness.",
  },
  shards_limit: {
    cause: "The nodes already hold as many shards as they are allowed.",
    fix: "Raise total_shards_per_node, add data nodes, or delete indices.",
  },
  node_version: {
    cause: "The free nodes run an older version than the node with the primary.",
    fix: "Finish the upgrade.",
  },
  restore_in_progress: {
    cause: "Restoring the shard from a snapshot failed.",
    fix: "Close or delete the index, and restore it again.",
  },
  max_retry: {
    cause: "Allocation failed several times in a row, and OpenSearch has stopped trying.",
    fix: "Mend the failure that the evidence names, then retry the allocation.",
    remedy: { tool: "os.retry_allocation", arguments: {} },
  },
};

function tooFewNodes({ index, unassignedReason }: Allocation, copies: number): Diagnosis {
  const hasLeft = unassignedReason === "NODE_LEFT";
  const more = hasLeft ? "Bring back the node that left" : "Add a data node";
  const subject = hasLeft ? "A node has left the cluster, so the index" : "The index";
  return {
    cause: `${subject} has more replicas than there are nodes for: two copies of a shard never share a node.`,
    fix: `${more}, or lower the index's replicas to ${copies - 1}${copies === 1 ? ", which leaves it no spare copy" : ""}.`,
    remedy: { tool: "os.set_replicas", arguments: { index, replicas: copies - 1 } },
  };
}

/** Why a shard is not running. `copies` is how many copies of it do have a node. */
export function diagnoseShard(allocation: Allocation, copies: number): Diagnosis {
  const { state, canAllocate = "", explanation, nodes } = allocation;
  const byVerdict = state === "unassigned" ? BY_VERDICT[canAllocate] : IN_PROGRESS;
  if (byVerdict) return { ...byVerdict, evidence: explanation };

  // A node that holds a copy could not take another whatever else is mended, so its other refusals are no cause.
  const free = nodes.filter((node) => !node.refusals.some((refusal) => refusal.decider === "same_shard"));
  if (free.length === 0 && nodes.length > 0 && copies > 0) {
    const evidence = nodes[0]?.refusals.find((refusal) => refusal.decider === "same_shard")?.explanation;
    return { ...tooFewNodes(allocation, copies), evidence };
  }
  const refusals = free.flatMap((node) => node.refusals);
  for (const [decider, diagnosis] of Object.entries(BY_DECIDER)) {
    const refusal = refusals.find((each) => each.decider === decider);
    if (!refusal) continue;
    const isClusterWide = decider === "enable" && refusal.explanation.includes("cluster setting");
    return { ...(isClusterWide ? ALLOCATION_OFF : diagnosis), evidence: refusal.explanation };
  }
  return {
    cause: "No node will take the shard.",
    fix: "Check with os.nodes that data nodes are up, and read each one's reasons with os.allocation_explain.",
    evidence: refusals[0]?.explanation ?? explanation,
  };
}

/** Shards that are likely to share a cause, each kind as one example and a count. Primaries come first. */
function groupProblemShards(shards: Shard[]): { example: Shard; count: number }[] {
  const down = shards.filter(({ state }) => state === "unassigned" || state === "initializing");
  const id = ({ index, shard }: Shard): string => `${index}/${shard}`;
  const primariesDown = new Set(down.filter((shard) => shard.primary).map(id));
  const kinds = new Map<string, { example: Shard; count: number }>();
  for (const shard of down) {
    // Such a replica only waits for its primary.
    if (!shard.primary && primariesDown.has(id(shard))) continue;
    const kind = [shard.index, shard.primary, shard.state, shard.unassignedReason].join("/");
    const { example = shard, count = 0 } = kinds.get(kind) ?? {};
    kinds.set(kind, { example, count: count + 1 });
  }
  return [...kinds.values()].sort((a, b) => Number(b.example.primary) - Number(a.example.primary));
}

/** An index that sets its own number of replicas would ignore the usual remedy. */
async function forAutoExpand(diagnosis: Diagnosis, index: string, survey: Survey): Promise<Diagnosis> {
  if (diagnosis.remedy?.tool !== "os.set_replicas") return diagnosis;
  const indices = await survey.indices().catch(() => []);
  const range = indices.find(({ name }) => name === index)?.autoExpand;
  if (!range) return diagnosis;
  const fix = `Add a data node, or lower the minimum of the index's auto_expand_replicas, which is ${range}.`;
  return { ...diagnosis, fix, remedy: undefined };
}

export async function checkShards(survey: Survey): Promise<Finding[]> {
  const { api } = survey;
  if ((await survey.health()).status === "green") return [];
  await requireManager(survey);
  const shards = (await readShards(api)).filter(({ index }) => survey.concerns(index));
  const findings = groupProblemShards(shards).map(async ({ example, count }, place): Promise<Finding> => {
    const { index, shard, primary } = example;
    const problem = `${count} ${primary ? "primary" : "replica"} shard${count === 1 ? "" : "s"} ${example.state}`;
    const found = { severity: primary ? "critical" : "warning", index, problem } as const;
    const unexplained = { ...found, cause: "The cause was not looked up.", fix: "Ask os.allocation_explain for it." };
    const allocation = place < MAX_EXPLAINED && (await explainAllocation(api, example).catch(survey.skip));
    if (!allocation) return unexplained;
    const copies = shards.filter((each) => each.index === index && each.shard === shard && each.node).length;
    const diagnosis = await forAutoExpand(diagnoseShard(allocation, copies), index, survey);
    const { failure, unassignedSince } = allocation;
    const evidence = [diagnosis.evidence, failure && `Last failure: ${failure}`].filter(Boolean).join(" ");
    return { ...found, ...diagnosis, evidence, since: unassignedSince };
  });
  return Promise.all(findings);
}

/** A cluster stays green with allocation off, until a node restarts or an index is created. */
export async function checkAllocation(survey: Survey): Promise<Finding[]> {
  const findingOf = (settings: Settings, name: string, diagnosis: Diagnosis, index?: string): Finding[] => {
    const enable = settings[name]?.toLowerCase() ?? "all";
    const problem = "New and lost shard copies are not all given a node";
    return enable === "all"
      ? []
      : [{ severity: "warning", index, problem, ...diagnosis, evidence: `${name} is ${enable}.` }];
  };
  const indices = (await survey.indices().catch(survey.skip)) ?? [];
  return [
    ...findingOf(await survey.settings(), ALLOCATION_SETTING, ALLOCATION_OFF),
    ...indices
      .filter(({ name, isOpen }) => isOpen && survey.concerns(name))
      .flatMap(({ name, settings }) =>
        findingOf(settings, "index.routing.allocation.enable", INDEX_ALLOCATION_OFF, name),
      ),
  ];
}
