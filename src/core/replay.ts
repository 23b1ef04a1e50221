import { AsyncLocalStorage } from "node:async_hooks";
import type { RunContext } from "./context.ts";
import type { ToolCall } from "./message.ts";
import type { OfferedTool } from "./requests.ts";
import type { Tool } from "./tool.ts";

/** What stands in for servers and tools during a replay. */
export interface StandIn {
  /** The tools that the server had. If it was down, this reports that gap. */
  toolsOf(server: string, ctx: RunContext | undefined): readonly OfferedTool[];
  /** Gives the tool that answers this call. */
  toolFor(call: ToolCall, tool: Tool): Tool;
}

/**
 * It is set for all the work that a replay begins. A run's context would not do: an expert connects to its servers
 * before it has a run, and a node can invoke a graph that has a run and servers of its own.
 */
export const replaying: AsyncLocalStorage<StandIn> = new AsyncLocalStorage();
