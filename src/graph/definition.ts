import type { RunContext } from "../core/context.ts";
import { type Destination, END, START, tasksOf } from "../core/control.ts";
import { BelayError } from "../core/errors.ts";
import { codedFault } from "../core/faults.ts";
import type { Subgraph } from "../core/ports.ts";
import type { AnyState, Task } from "../core/state.ts";
import { quoted } from "../util/text.ts";

/** Declared as a method, so that a node that is typed for its own graph's state fits. */
export type NodeFunction = { run(state: AnyState, ctx: RunContext): unknown }["run"];

export type Router = { route(state: AnyState, ctx: RunContext): Destination | Promise<Destination> }["route"] & {
  /** Every value that the router can return, if that is known. */
  outcomes?: readonly string[];
};

interface Route {
  router: Router;
  targets: Map<string, string>;
}

function invalid(message: string): BelayError {
  return new BelayError("invalid_graph", message);
}

/** A graph's nodes and edges, without their types. */
export class Definition {
  readonly nodes = new Map<string, { run: NodeFunction | Subgraph; ends: readonly string[] }>();
  readonly #edges: { from: string; to: string | Route; joins: readonly string[] }[] = [];

  addNode(name: string, run: NodeFunction | Subgraph, ends: readonly string[]): void {
    if (!name || name === START || name === END) throw invalid(`"${name}" cannot be the name of a node`);
    if (this.nodes.has(name)) throw invalid(`there is already a node named "${name}"`);
    if (typeof run !== "function" && typeof run?.enter !== "function") {
      throw invalid(`node "${name}" must be a function or a compiled graph`);
    }
    this.nodes.set(name, { run, ends });
  }

  /** `joins` must all have run since `to` last did, for the edge to be taken. */
  addEdge(from: string, to: string | Route, joins: readonly string[] = []): void {
    this.#edges.push({ from, to, joins });
  }

  copy(): Definition {
    const copy = new Definition();
    for (const [name, node] of this.nodes) copy.nodes.set(name, node);
    copy.#edges.push(...this.#edges);
    return copy;
  }

  /** Throws unless every name is a node's, and every node can be reached. */
  validate(alsoNamed: readonly string[]): void {
    for (const name of alsoNamed) this.#require(name, "a breakpoint is set at");
    for (const { from } of this.#edges) if (from !== START) this.#require(from, "an edge leaves");
    const links = this.links();
    for (const { from, to } of links) if (to !== END) this.#require(to, `an edge from "${from}" leads to`);
    if (!links.some(({ from }) => from === START)) throw invalid("the graph has no edge from START");

    const reached = new Set<string>([START]);
    for (const name of reached) for (const { from, to } of links) if (from === name) reached.add(to);
    const unreachable = [...this.nodes.keys()].filter((name) => !reached.has(name));
    if (unreachable.length === 0) return;
    throw invalid(
      `nothing leads to ${quoted(unreachable)}: add an edge, or name it in the "ends" option of the node that goes there with a Command`,
    );
  }

  /** Every way from one node to another. A router that does not say where it leads may lead anywhere. */
  links(): { from: string; to: string; isCertain: boolean }[] {
    const jumps = [...this.nodes].flatMap(([from, { ends }]) => ends.map((to) => ({ from, to, isCertain: false })));
    const edges = this.#edges.flatMap(({ from, to }) => {
      if (typeof to === "string") return [{ from, to, isCertain: true }];
      const outcomes = to.router.outcomes ?? (to.targets.size > 0 ? to.targets.keys() : [...this.nodes.keys(), END]);
      const targets = new Set([
        ...Array.from(outcomes, (name) => to.targets.get(name) ?? name),
        ...to.targets.values(),
      ]);
      return [...targets].map((target) => ({ from, to: target, isCertain: false }));
    });
    return [...edges, ...jumps];
  }

  /** Where the edges of `node` lead in this state. `ranAt` gives the latest step in which a node ran, or 0. */
  async follow(node: string, ranAt: (node: string) => number, ctx: RunContext): Promise<Task[]> {
    const tasks: Task[] = [];
    for (const { from, to, joins } of this.#edges) {
      if (from !== node) continue;
      if (typeof to !== "string") for (const task of await route(to, node, ctx.state, ctx)) tasks.push(task);
      else if (joins.every((source) => ranAt(source) >= Math.max(1, ranAt(to)))) tasks.push({ node: to });
    }
    return tasks;
  }

  /** Throws unless `task` is for a node or for `END`. */
  checkTarget({ node }: Task, from: string): void {
    if (node !== END) this.#require(node, `"${from}" chose to go to`);
  }

  #require(name: string, lead: string): void {
    if (!this.nodes.has(name))
      throw invalid(`${lead} "${name}", which is not a node; the nodes are ${quoted(this.nodes.keys())}`);
  }
}

async function route({ router, targets }: Route, from: string, state: AnyState, ctx: RunContext): Promise<Task[]> {
  try {
    return tasksOf(await router(state, ctx)).map((task) => ({ ...task, node: targets.get(task.node) ?? task.node }));
  } catch (error) {
    throw codedFault(error, "node_failed", `the router after "${from}" failed`);
  }
}
