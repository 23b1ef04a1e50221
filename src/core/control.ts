import { type Message, openCalls } from "./message.ts";
import type { Jump, Task } from "./state.ts";

/** Where a graph begins. */
export const START = "__start__" as const;
/** Where a path through a graph ends. */
export const END = "__end__" as const;

export type Start = typeof START;
export type End = typeof END;

/** Runs a node with private state laid over the graph's. Several of them fan out, and merge in their order. */
export interface Send<Node extends string = string> {
  readonly node: Node;
  readonly input?: object;
}

/** A node, `END`, a `Send`, or several of these to run side by side. */
export type Destination<Node extends string = string> = Node | Send<Node> | readonly (Node | Send<Node>)[];

interface CommandOptions<Update, Node extends string> {
  /** Returned from a node or a tool: where to go, in place of following the edges. */
  goto?: Destination<Node>;
  update?: Update | readonly Update[];
  /** Looks for `goto` in the graphs around this one too, and then among the experts. This graph ends if it lacks it. */
  escalate?: true;
  /** Given to `invoke` or `stream`: the answer to the one open question, or answers by interrupt id. */
  resume?: unknown;
}

export class Instruction<Update = never, Node extends string = never> {
  readonly #options: CommandOptions<Update, Node>;

  constructor(options: CommandOptions<Update, Node>) {
    this.#options = options;
  }

  get options(): CommandOptions<Update, Node> {
    return this.#options;
  }
}

export type Command<Update = never, Node extends string = never> = Instruction<Update, Node>;

type MakeCommand = {
  <Update = never, Node extends string = never>(options: CommandOptions<Update, Node>): Command<Update, NoInfer<Node>>;
  new <Update = never, Node extends string = never>(
    options: CommandOptions<Update, Node>,
  ): Command<Update, NoInfer<Node>>;
};

type MakeSend = {
  <Node extends string>(node: Node, input: object): Send<NoInfer<Node>>;
  new <Node extends string>(node: Node, input: object): Send<NoInfer<Node>>;
};

// Plain functions that return an object work with and without `new`, which TypeScript cannot infer.
function command<Update, Node extends string>(options: CommandOptions<Update, Node>): Command<Update, Node> {
  return new Instruction(options);
}

function send(node: string, input: object): Send {
  return { node, input };
}

/** Steers a graph: `Command({ goto, update })` from a node or a tool, `Command({ resume })` into a paused thread. */
export const Command = command as MakeCommand;

/** `Send(node, input)`, from a router or in a `goto`. */
export const Send = send as MakeSend;

export function tasksOf(destination: Destination): Task[] {
  return [destination]
    .flat()
    .map((to) =>
      typeof to === "object" && to !== null ? { node: to.node, input: to.input && { ...to.input } } : { node: to },
    );
}

/** A router that leads to `tools` while the last assistant message has calls without a result, and else to `END`. */
export function toolsCondition(state: { readonly messages: readonly Message[] }): "tools" | End {
  return openCalls(state.messages).length > 0 ? "tools" : END;
}

toolsCondition.outcomes = ["tools", END];

/** Turns the return value of a node or a tool into its updates and its jump. */
export function effectsOf(returned: unknown): { updates: unknown[]; jump?: Jump } {
  if (!(returned instanceof Instruction))
    return { updates: returned === undefined || returned === null ? [] : [returned] };
  const { update = [], goto, escalate }: CommandOptions<unknown, string> = returned.options;
  return { updates: [update].flat(), jump: goto === undefined ? undefined : { to: tasksOf(goto), escalate } };
}
