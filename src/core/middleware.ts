import type { CallerContext, RunContext } from "./context.ts";
import { BelayError } from "./errors.ts";
import type { Interrupt, StartReason } from "./events.ts";
import type { Message, Outcome, ToolCall } from "./message.ts";
import type { Model, ModelRequest, ModelResponse } from "./model.ts";
import type { AnyState, Effects, StateUpdate } from "./state.ts";
import type { Tool, ToolContext, ToolResult } from "./tool.ts";

/** The one shape of all middleware. `next` runs the rest, with a changed input or context if it is given one. */
export type Around<Input, Output, Context = RunContext> = (
  input: Input,
  ctx: Context,
  next: (input?: Input, ctx?: Context) => Promise<Output>,
) => Output | Promise<Output>;

/** What a run is started with: for a chat, the user's message. */
export type RunInput = StateUpdate & { messages?: readonly Message[] };

export interface RunCall {
  /** A run is entered again after each pause, and after a crash. */
  reason: StartReason;
  /** A change has effect only when `reason` is `start`. */
  input: RunInput;
}

export interface RunResult {
  /** `suspended`: this process has let go of the run, which goes on later or elsewhere. A failure is thrown. */
  status: "completed" | "interrupted" | "cancelled" | "suspended";
  state: Readonly<AnyState>;
  interrupts: Interrupt[];
}

export interface NodeCall {
  node: string;
  /** Counts from 1 in each run and branch. */
  step: number;
  /** This task's place among those of its step. */
  index: number;
  state: Readonly<AnyState>;
  /** The state as it is on disk, without a `Send`'s private part. */
  checkpoint: Readonly<AnyState>;
}

export interface ModelCall extends Omit<ModelRequest, "signal"> {
  model: Model;
}

export interface ToolInvocation {
  call: ToolCall;
  /** Missing if the model asked for a tool that it does not have. */
  tool: Tool | undefined;
}

export type SettledResult = ToolResult & { outcome: Outcome };

/** What middleware returns is what both the model and the log see. The first in a list is the outermost. */
export interface Middleware {
  /** Before anything is stored: throw to refuse the input, and the thread stays as it was. */
  input?: Around<RunInput, RunInput, CallerContext>;
  run?: Around<RunCall, RunResult>;
  node?: Around<NodeCall, Effects>;
  /** Like `tool`, this also applies inside sub-agents and nested graphs. */
  model?: Around<ModelCall, ModelResponse>;
  /** Around validation, approval and all attempts. Calling `next` twice never sends a write twice. */
  tool?: Around<ToolInvocation, SettledResult, ToolContext>;
  /** Puts this inside all middleware that does not say so, wherever it stands in the list. */
  innermost?: boolean;
  /** Says that `model` never changes the answer's text, so that the start of one may be stored when its run is cancelled. */
  keepsText?: boolean;
}

/** Runs `core` inside those of `layers` that are defined. */
export function through<Input, Output, Context>(
  layers: readonly (Around<Input, Output, Context> | undefined)[],
  input: Input,
  ctx: Context,
  core: (input: Input, ctx: Context) => Output | Promise<Output>,
): Promise<Output> {
  const present = layers.filter((layer) => layer !== undefined);
  const enter = async (depth: number, given: Input, within: Context): Promise<Output> => {
    const layer = present[depth];
    if (!layer) return core(given, within);
    return layer(given, within, (changed = given, inner = within) => enter(depth + 1, changed, inner));
  };
  return enter(0, input, ctx);
}

/** The order in which a list of middleware applies. One that is listed twice applies once. */
export function inOrder(middleware: readonly Middleware[]): Middleware[] {
  for (const layer of middleware) {
    if (layer?.input ?? layer?.run ?? layer?.node ?? layer?.model ?? layer?.tool) continue;
    const advice = typeof layer === "function" ? "call the function that makes it" : "give named callbacks to hooks()";
    throw new BelayError("invalid_graph", `middleware needs one of input, run, node, model and tool: ${advice}`);
  }
  return [...new Set(middleware)].sort((a, b) => Number(a.innermost ?? false) - Number(b.innermost ?? false));
}
