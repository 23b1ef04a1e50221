import type { Middleware } from "../core/middleware.ts";
import type { Services } from "../core/ports.ts";
import type { StateUpdate } from "../core/state.ts";
import type { ToolSource } from "../core/tool.ts";
import type { Execution } from "./execution.ts";
import type { Branch } from "./run-record.ts";

/** What all the tasks and calls of one running graph have in common. */
export interface Frame {
  readonly execution: Execution;
  readonly branch: Branch;
  readonly expert: string;
  readonly signal: AbortSignal;
  readonly services: Services;
  /** The middleware for model and tool calls: this graph's own, and that of the graphs around it. */
  readonly middleware: readonly Middleware[];
  readonly extraTools: ToolSource;
  /** Whether the node is in this graph, or in a graph that has this one as a node. */
  hasNode(node: string): boolean;
  /** Throws if the update has keys that the graph's state lacks. */
  checkUpdate(update: StateUpdate): void;
}
