import type { RunContext } from "../core/context.ts";
import type { Command, Destination, End, Start } from "../core/control.ts";
import { BelayError } from "../core/errors.ts";
import type { ThreadLog } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import type { Middleware } from "../core/middleware.ts";
import type { Subgraph } from "../core/ports.ts";
import { refuseUnknownKeys } from "../util/suggest.ts";
import type { Channels, StateOf, UpdateOf } from "./channels.ts";
import { CompiledGraph } from "./compiled-graph.ts";
import { Definition, type NodeFunction, type Router } from "./definition.ts";
import { GraphProgram } from "./graph-program.ts";
import { StateSchema } from "./state-schema.ts";

type Awaitable<T> = T | Promise<T>;

/** One piece of a graph's work. It gets the state, and returns an update, a `Command`, or nothing. */
export type Node<State, Update = Partial<State>, Goto extends string = never> = (
  state: State,
  ctx: RunContext,
  // biome-ignore lint/suspicious/noConfusingVoidType: a node with no `return` must fit too.
) => Awaitable<Update | Command<Update, Goto> | undefined | void>;

/** A router only chooses: it cannot pause, or change the state. */
type Choose<State, Outcome extends string> = (
  state: State,
  ctx: Omit<RunContext, "interrupt" | "once" | "update">,
) => Awaitable<Destination<Outcome>>;

/** A node for each outcome that is not itself the name of one, and for any other that is to lead elsewhere. */
type Targets<Outcome extends string, Name extends string> = Record<Exclude<Outcome, Name>, Name> &
  Partial<Record<Outcome, Name>>;

export interface CompileOptions<Name extends string = string> {
  /** What the log, and `ctx.expert`, call the graph. */
  name?: string;
  /** Where threads are kept. Without one, memory holds those with an open run and the last 1,000 others. */
  store?: ThreadLog;
  middleware?: readonly Middleware[];
  /** How many steps one run may take; 100 if not given. */
  stepLimit?: number;
  /** How many tasks of one step may run at once; 16 if not given. */
  maxConcurrency?: number;
  /** Pauses at these nodes. Answering `false` or `{ approved: false }` cancels the run. */
  interruptBefore?: readonly Name[];
  interruptAfter?: readonly Name[];
  logger?: Logger;
}

const COMPILE_OPTIONS = "name store middleware stepLimit maxConcurrency interruptBefore interruptAfter logger".split(
  " ",
);

/**
 * Builds a graph. The compiler knows the nodes that were added so far (`Name`), so add them before their edges; where
 * their `Command`s lead (`Goto`) is checked at `compile`.
 */
export class StateGraph<C extends Channels, Name extends string = never, Goto extends string = never> {
  readonly #definition = new Definition();

  constructor(private readonly channels: C) {}

  /** A compiled graph is a node too: it starts from the keys that both graphs have, and its updates to them come back. */
  addNode<New extends string, Private = unknown, To extends string = never>(
    name: New,
    node: Node<StateOf<C> & Private, UpdateOf<C>, To> | Subgraph,
    options?: { /** Where it may go with a `Command`. */ ends?: readonly To[] },
  ): StateGraph<C, Name | New, Goto | To>;
  addNode(name: string, node: NodeFunction | Subgraph, { ends = [] }: { ends?: readonly string[] } = {}): unknown {
    this.#definition.addNode(name, node, ends);
    return this;
  }

  /**
   * Several edges from one node run their targets side by side. A node with none ends its path.
   * An edge from a list of nodes is a join: its target waits until all of them have run.
   */
  addEdge(from: Name | Start | readonly Name[], to: Name | End): this {
    if (typeof from === "string") this.#definition.addEdge(from, to);
    else for (const source of from) this.#definition.addEdge(source, to, from);
    return this;
  }

  /** Goes where the router says. `choices` lists what it can say, for `compile`'s checks and for the drawing. */
  addConditionalEdges(
    from: Name | Start,
    router: Choose<StateOf<C>, Name | End>,
    choices?: readonly (Name | End)[],
  ): this;
  /** Goes where `targets` maps what the router says. */
  addConditionalEdges<const Outcome extends string>(
    from: Name | Start,
    router: Choose<StateOf<C>, Outcome>,
    targets: NoInfer<Targets<Outcome, Name | End>>,
  ): this;
  addConditionalEdges(from: string, router: Router, targets: object = {}): this {
    const pairs = Object.entries(targets).map(([key, to]): [string, string] => [Array.isArray(targets) ? to : key, to]);
    this.#definition.addEdge(from, { router, targets: new Map(pairs) });
    return this;
  }

  /** Throws `invalid_graph` for an unknown name, or a node that nothing leads to. */
  compile(
    this: [Goto] extends [Name | End]
      ? unknown
      : { "a Command goes to a node that was never added": Exclude<Goto, Name | End> },
    options?: CompileOptions<Name>,
  ): CompiledGraph<C>;
  compile(options: CompileOptions = {}): CompiledGraph<C> {
    const { middleware = [], stepLimit, maxConcurrency = 16, interruptBefore = [], interruptAfter = [] } = options;
    refuseUnknownKeys(options, COMPILE_OPTIONS, "compile()", "invalid_graph");
    if (options.store && typeof options.store.append !== "function") {
      throw new BelayError("invalid_graph", "store must be what `await openStore({ file })` gives");
    }
    const definition = this.#definition.copy();
    definition.validate([...interruptBefore, ...interruptAfter]);
    for (const [name, limit] of Object.entries({ stepLimit, maxConcurrency })) {
      if (limit !== undefined && !(limit >= 1)) throw new BelayError("invalid_graph", `${name} must be 1 or more`);
    }
    const schema = new StateSchema(this.channels);
    const plan = { definition, schema, stepLimit, maxConcurrency, interruptBefore, interruptAfter };
    return new CompiledGraph(new GraphProgram(plan, middleware), options);
  }
}
