import type { RunContext } from "../core/context.ts";
import { END } from "../core/control.ts";
import { EXIT_LOOP, type Jump, type Task } from "../core/state.ts";
import type { Definition } from "./definition.ts";

/**
 * Gives the tasks of the next step. Each finished task goes where it jumped to, or else along its node's edges. If an
 * escalating jump names a node that this graph lacks, a nested graph exits to its parent, and the outermost graph hands
 * over to the expert of that name.
 */
export async function nextTasks(
  definition: Definition,
  done: readonly (Task & { jump?: Jump })[],
  { isNested, ranAt, ctx }: { isNested: boolean; ranAt(node: string): number; ctx: RunContext },
): Promise<{ next: Task[]; exit?: Jump }> {
  const next: Task[] = [];
  const followed = new Set<string>();
  const listed = new Set<string>([END]);
  for (const { node, expert, jump } of done) {
    if (!jump && (expert || followed.has(node))) continue;
    if (!jump) followed.add(node);
    for (const task of jump?.to ?? (await definition.follow(node, ranAt, ctx))) {
      if (jump?.escalate && task.node !== END && !definition.nodes.has(task.node)) {
        if (isNested) return { next: [], exit: { to: [task], escalate: true } };
        if (task.node !== EXIT_LOOP) next.push({ ...task, expert: true });
        continue;
      }
      definition.checkTarget(task, node);
      if (task.input ? task.node !== END : !listed.has(task.node)) next.push(task);
      if (!task.input) listed.add(task.node);
    }
  }
  return { next };
}
