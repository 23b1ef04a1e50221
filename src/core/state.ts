/** A graph's state, seen from code that does not know the graph. */
export type AnyState = Record<string, unknown>;

/** New values for some keys of the state. Each goes through its key's reducer. */
export type StateUpdate = Record<string, unknown>;

/** One piece of work in a step: a node, with private state if a `Send` asked for it. */
export interface Task {
  node: string;
  input?: AnyState;
  /** Set if no graph has this node, and the expert of that name takes over. */
  expert?: true;
}

/** Where a graph goes next, in place of following its edges. */
export interface Jump {
  to: Task[];
  /** A node that this graph lacks is looked for in the graphs around it, and then among the experts. */
  escalate?: true;
}

/** What a node, or a tool call, did to its graph. */
export interface Effects {
  updates: StateUpdate[];
  jump?: Jump;
}

/** The node that `exitLoopTool` leads to. If no graph has one, they all end. */
export const EXIT_LOOP = "exit_loop";
