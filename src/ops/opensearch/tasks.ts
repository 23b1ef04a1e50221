import { z } from "zod";
import { abridge } from "../../util/text.ts";
import { type ClusterApi, TO_ALL_NODES } from "./cluster.ts";
import { describeNodeFailures, exception } from "./failures.ts";

export const taskId = z
  .string()
  .max(100)
  .regex(/^[\w-]+:\d+$/, "must be the id of one task, such as oTUltX4IQMOUUVeiohTt8A:124")
  .describe("The task's id, as node:number.");

const figure = z.number().optional();
/** What a reindex, or an update or delete by query, says of its progress. Other tasks say other things. */
const progress = z.object({
  total: figure,
  created: figure,
  updated: figure,
  deleted: figure,
  requests_per_second: figure,
  throttled_until_millis: figure,
});

export const taskInfo = z.object({
  node: z.string(),
  id: z.number(),
  action: z.string(),
  description: z.string().optional(),
  running_time_in_nanos: z.number(),
  cancellable: z.boolean(),
  cancelled: z.boolean().optional(),
  parent_task_id: z.string().optional(),
  headers: z.object({ "X-Opaque-Id": z.string().optional() }).optional(),
  status: progress.optional().catch(undefined),
});

export type Task = {
  id: string;
  action: string;
  description?: string;
  runningSeconds: number;
  cancellable: boolean;
  cancelled?: boolean;
  /** The X-Opaque-Id with which its client marked it. */
  client?: string;
  progress?: z.output<typeof progress>;
};

const reply = z.object({ tasks: z.array(taskInfo).default([]), node_failures: z.array(exception).default([]) });

/** Longest first. A task's children are left out, since they end with it, and so is the listing of tasks itself. */
export async function readTasks(api: ClusterApi, actions?: string): Promise<{ tasks: Task[]; partial?: string }> {
  const query = { detailed: true, group_by: "none", ...TO_ALL_NODES, ...(actions && { actions }) };
  const found = await api({ path: "/_tasks", query, reply });
  const ids = new Set(found.tasks.map(({ node, id }) => `${node}:${id}`));
  const tasks = found.tasks
    .filter((task) => !ids.has(task.parent_task_id ?? "") && !task.action.startsWith("cluster:monitor/tasks/lists"))
    .sort((a, b) => b.running_time_in_nanos - a.running_time_in_nanos)
    .map((task) => ({
      id: `${task.node}:${task.id}`,
      action: task.action,
      description: abridge(task.description ?? "", 500) || undefined,
      runningSeconds: Math.round(task.running_time_in_nanos / 1e8) / 10,
      cancellable: task.cancellable,
      cancelled: task.cancelled || undefined,
      client: task.headers?.["X-Opaque-Id"],
      progress: task.status?.total === undefined ? undefined : task.status,
    }));
  return { tasks, partial: describeNodeFailures(found.node_failures) };
}
