import { z } from "zod";
import type { ClusterApi } from "./cluster.ts";
import type { Shard } from "./status.ts";

type ShardId = Pick<Shard, "index" | "shard" | "primary">;

/** OpenSearch's explanation of where a shard is, or of why it is unassigned. */
export type Allocation = ShardId & {
  state: string;
  node?: string;
  unassignedReason?: string;
  unassignedSince?: string;
  /** The error that it last failed with. */
  failure?: string;
  /** OpenSearch's verdict: `no`, `throttled`, `allocation_delayed`, `no_valid_shard_copy` and so on. */
  canAllocate?: string;
  explanation?: string;
  /** For each node, the rules that keep the shard off it. */
  nodes: { node: string; refusals: { decider: string; explanation: string }[] }[];
};

const optional = z.string().optional();
const decider = z.object({ decider: z.string(), explanation: z.string() });
const reply = z.object({
  current_state: z.string(),
  current_node: z.object({ name: z.string() }).optional(),
  unassigned_info: z.object({ reason: optional, at: optional, details: optional }).optional(),
  can_allocate: optional,
  allocate_explanation: optional,
  move_explanation: optional,
  rebalance_explanation: optional,
  explanation: optional,
  node_allocation_decisions: z
    .array(z.object({ node_name: z.string(), deciders: z.array(decider).default([]) }))
    .default([]),
});

export async function explainAllocation(api: ClusterApi, { index, shard, primary }: ShardId): Promise<Allocation> {
  const body = { index, shard, primary };
  const explained = await api({ method: "POST", path: "/_cluster/allocation/explain", body, reply });
  return {
    ...body,
    state: explained.current_state,
    node: explained.current_node?.name,
    unassignedReason: explained.unassigned_info?.reason,
    unassignedSince: explained.unassigned_info?.at,
    failure: explained.unassigned_info?.details,
    canAllocate: explained.can_allocate,
    explanation:
      explained.allocate_explanation ??
      explained.move_explanation ??
      explained.rebalance_explanation ??
      explained.explanation,
    nodes: explained.node_allocation_decisions.map((node) => ({ node: node.node_name, refusals: node.deciders })),
  };
}
