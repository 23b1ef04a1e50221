import { someOf } from "../patterns.ts";
import { readPendingTasks } from "../status.ts";
import { readTasks, type Task } from "../tasks.ts";
import { type Finding, requireManager, type Survey } from "./survey.ts";

export const MANAGER_MISSING: Finding = {
  severity: "critical",
  problem: "The cluster has no cluster manager",
  cause:
    "No cluster manager is elected, or the node that was asked is cut off from it. No index or setting can change, " +
    "lost shards are not replaced, and writes may be refused. The counts of nodes and shards are the last ones known.",
  fix:
    "Bring back a majority of the nodes with the cluster_manager role, with their data folders, and check that the " +
    "nodes can reach each other. Their logs say which nodes an election needs.",
};

export async function checkManager(survey: Survey): Promise<Finding[]> {
  const { master_node, nodes } = await survey.state();
  if (master_node !== null) return [];
  const known = someOf(
    Object.values(nodes).map(({ name }) => name),
    20,
  );
  return [
    { ...MANAGER_MISSING, evidence: `The cluster state names no cluster manager. Its last nodes were ${known}.` },
  ];
}

export async function checkNodesAnswer(survey: Survey): Promise<Finding[]> {
  const [{ nodes: members }, answered] = await Promise.all([survey.state(), survey.nodes()]);
  return Object.entries(members)
    .filter(([id]) => !answered.some((node) => node.id === id))
    .map(([id, { name }]) => ({
      severity: "critical",
      node: name,
      problem: "A node does not answer",
      cause: "The node is listed in the cluster, but is down, frozen, cut off or out of memory.",
      fix: "Look at its process, its log and its network.",
      evidence: `${name} (${id}) did not report its figures.`,
    }));
}

const LONG_SECONDS = 30;
const LONG_SEARCH_SECONDS = 10;

export async function checkPendingTasks(survey: Survey): Promise<Finding[]> {
  await requireManager(survey);
  const tasks = await readPendingTasks(survey.api);
  const [oldest] = tasks.sort((a, b) => b.waitingMs - a.waitingMs);
  if (!oldest || oldest.waitingMs < LONG_SECONDS * 1000) return [];
  return [
    {
      severity: "warning",
      problem: "Changes are queued at the cluster manager",
      cause: "The cluster manager is overloaded or waits for a slow node, so new indices and fields are delayed.",
      fix: "See what is queued with os.pending_tasks, and what the cluster manager is doing with os.hot_threads.",
      evidence: `${tasks.length} queued; the oldest has waited ${Math.round(oldest.waitingMs / 1000)} s: ${oldest.source}`,
    },
  ];
}

/** How long a throttled task still needs at the least, which is known long before it has taken that time. */
function throttledSeconds({ progress = {} }: Task): number {
  const { total = 0, created = 0, updated = 0, deleted = 0, requests_per_second: rate = -1 } = progress;
  const remaining = rate > 0 ? (total - created - updated - deleted) / rate : 0;
  return Math.round(remaining + (progress.throttled_until_millis ?? 0) / 1000);
}

export async function checkTasks({ api, skip }: Survey): Promise<Finding[]> {
  const { tasks, partial } = await readTasks(api);
  if (partial) skip(partial);
  return tasks.flatMap((task): Finding[] => {
    const { id, action, description = "", runningSeconds, cancellable, cancelled } = task;
    const ahead = throttledSeconds(task);
    const long = action.startsWith("indices:data/read/") ? LONG_SEARCH_SECONDS : LONG_SECONDS;
    // A persistent task, whose action ends in [c], is meant to run for ever.
    if (action.endsWith("[c]") || runningSeconds + ahead < long) return [];
    const canCancel = cancellable && !cancelled;
    const stuck = cancelled ? "It was cancelled, but has not stopped yet." : "It cannot be cancelled.";
    const pace = ahead > 0 ? `, and is throttled so that it needs at least ${ahead} s more` : "";
    return [
      {
        severity: "warning",
        problem: `A long-running task: ${action}`,
        cause: "The task holds threads and memory while it runs, and may slow other work. It may also be intended.",
        fix: canCancel
          ? "Cancel it if it is not wanted. What it has already written stays."
          : `${stuck} See what it is doing with os.hot_threads.`,
        remedy: canCancel ? { tool: "os.cancel_task", arguments: { id, action } } : undefined,
        evidence: `Task ${id} has run for ${runningSeconds} s${pace}. ${description}`.trim(),
      },
    ];
  });
}
