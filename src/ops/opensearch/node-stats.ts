import { z } from "zod";
import { type ClusterApi, TO_ALL_NODES } from "./cluster.ts";
import { describeNodeFailures, exception } from "./failures.ts";

const count = z.number().default(0);
const byName = <Value extends z.ZodType>(value: Value) => z.record(z.string(), value);
/** Documents by the outcome of their write: "4xx" and so on, or in later versions "user_error" and so on. */
const outcomes = z.object({ doc_status: byName(z.number()).optional() }).optional();

const nodeStats = z.object({
  name: z.string(),
  roles: z.array(z.string()),
  jvm: z.object({
    uptime_in_millis: z.number(),
    mem: z.object({
      heap_used_percent: z.number(),
      heap_max_in_bytes: z.number(),
      pools: z.object({ old: z.object({ used_in_bytes: z.number(), max_in_bytes: z.number() }).optional() }),
    }),
  }),
  process: z.object({
    open_file_descriptors: count,
    max_file_descriptors: count,
    cpu: z.object({ percent: z.number() }).optional(),
  }),
  fs: z.object({ data: z.array(z.object({ total_in_bytes: z.number(), available_in_bytes: z.number() })) }),
  thread_pool: byName(z.object({ queue: count, active: count, rejected: count })),
  breakers: byName(z.object({ limit_size_in_bytes: z.number(), estimated_size_in_bytes: z.number(), tripped: count })),
  indexing_pressure: z
    .object({
      memory: z.object({
        total: z.object({ coordinating_rejections: count, primary_rejections: count, replica_rejections: count }),
      }),
    })
    .optional(),
  script: z.object({ compilation_limit_triggered: count }).optional(),
  ingest: z.object({ pipelines: byName(z.object({ failed: count })).default({}) }).optional(),
  indices: z.object({ search: z.object({ scroll_current: count }), indexing: outcomes, status_counter: outcomes }),
});
export type NodeStats = z.output<typeof nodeStats> & { id: string };

const reply = z.object({
  _nodes: z.object({ failures: z.array(exception).default([]) }),
  nodes: byName(nodeStats),
});

/** `partial` names the nodes that did not answer. */
export async function readNodeStats(api: ClusterApi): Promise<{ nodes: NodeStats[]; partial?: string }> {
  const metrics = "jvm,process,fs,thread_pool,breaker,indexing_pressure,script,ingest,indices";
  const found = await api({ path: `/_nodes/stats/${metrics}/indexing,search`, query: TO_ALL_NODES, reply });
  return {
    nodes: Object.entries(found.nodes).map(([id, node]) => ({ id, ...node })),
    partial: describeNodeFailures(found._nodes.failures),
  };
}
