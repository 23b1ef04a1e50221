import type { Middleware } from "../core/middleware.ts";
import type { Services } from "../core/ports.ts";
import type { StateUpdate } from "../core/state.ts";
import type { ToolSource } from "../core/tool.ts";
import type { Execution } from "./execution.ts";
import type { Branch } from "./run-record.ts";

/** One graph at work in a run: what all of its tasks and calls have in common. */
export interface Frame {
  readonly execution: Execution;
  readonly branch: Branch;
  readonly expert: string;
  readonly signal: AbortSignal;
  readonly services: Services;
  /** Its own and that of the graphs around it, for model and tool calls. */
  readonly middleware: readonly Middleware[];
  readonly extraTools: ToolSource;
  /** Whether this graph has the node, or one that it is a node of. */
  hasNode(node: string): boolean;
  /** Throws if the graph has no such keys. */
  checkUpdate(update: StateUpdate): void;
}
