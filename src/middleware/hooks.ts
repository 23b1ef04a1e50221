import { type CallerContext, isUnwinding, type RunContext } from "../core/context.ts";
import type { Interrupt } from "../core/events.ts";
import { messagesOf, type Outcome, openCalls } from "../core/message.ts";
import type {
  Around,
  Middleware,
  ModelCall,
  RunInput,
  RunResult,
  SettledResult,
  ToolInvocation,
} from "../core/middleware.ts";
import type { ModelResponse } from "../core/model.ts";
import type { AnyState, StateUpdate } from "../core/state.ts";
import type { ToolContext } from "../core/tool.ts";
import { refuseUnknownKeys } from "../util/suggest.ts";

/** A callback returns a replacement, or nothing to leave things as they are. */
// biome-ignore lint/suspicious/noConfusingVoidType: a callback with no `return` must fit too.
type Maybe<T> = T | undefined | void | Promise<T | undefined | void>;

type CallHooks<Name extends string, Input, Output, Failure, Context> = {
  [Key in `before${Name}`]?: (input: Input, ctx: Context) => Maybe<Input>;
} & {
  [Key in `after${Name}`]?: (output: Output, ctx: Context, input: Input) => Maybe<Output>;
} & {
  [Key in `on${Name}Error`]?: (failure: Failure, ctx: Context, input: Input) => Maybe<Output>;
};

/** A tool's failure is a value: its result, with any outcome but `ok`. */
type ToolHooks<Name extends string> = CallHooks<Name, ToolInvocation, SettledResult, SettledResult, ToolContext>;

/** Each may return a state update, which is logged like any other. */
interface LifeCycleHooks {
  onRunStart?(input: RunInput, ctx: RunContext): Maybe<StateUpdate>;
  /** After the last step, and also after a cancel, when an update is too late to be logged. Not at a pause. */
  onRunEnd?(result: RunResult, ctx: RunContext): Maybe<StateUpdate>;
  onRunError?(error: unknown, ctx: RunContext): Maybe<StateUpdate>;
  /** For each update of a node, before it is logged. */
  onStateUpdate?(update: StateUpdate, ctx: RunContext): Maybe<StateUpdate>;
  /** With the state that a step has left on disk, before the next step runs. */
  onCheckpoint?(state: Readonly<AnyState>, ctx: RunContext): Maybe<StateUpdate>;
  onInterrupt?(interrupts: Interrupt[], ctx: RunContext): Maybe<StateUpdate>;
  /** After a pause or a restart. */
  onResume?(reason: "resume" | "recover", ctx: RunContext): Maybe<StateUpdate>;
}

/** `Tool` is for local tools and sub-agents, `Mcp` for those of MCP servers, and `Skill` for loading a runbook. */
export type Hooks = CallHooks<"Model", ModelCall, ModelResponse, unknown, RunContext> &
  CallHooks<"Validation", RunInput, RunInput, unknown, CallerContext> &
  ToolHooks<"Tool"> &
  ToolHooks<"Mcp"> &
  ToolHooks<"Skill"> &
  LifeCycleHooks;

const NAMES = [
  ...["Model", "Tool", "Mcp", "Skill", "Validation"].flatMap((call) => [
    `before${call}`,
    `after${call}`,
    `on${call}Error`,
  ]),
  ...["RunStart", "RunEnd", "RunError", "StateUpdate", "Checkpoint", "Interrupt", "Resume"].map(
    (event) => `on${event}`,
  ),
];

/** Middleware from named callbacks. */
export function hooks(on: Hooks): Middleware {
  refuseUnknownKeys(on, NAMES, "hooks()", "invalid_graph");
  const local = aroundTool(on.beforeTool, on.afterTool, on.onToolError);
  const byKind = {
    local,
    agent: local,
    mcp: aroundTool(on.beforeMcp, on.afterMcp, on.onMcpError),
    skill: aroundTool(on.beforeSkill, on.afterSkill, on.onSkillError),
  };
  return {
    input: aroundCall(on.beforeValidation, on.afterValidation, on.onValidationError),
    keepsText: !on.afterModel,
    model: aroundCall(on.beforeModel, on.afterModel, on.onModelError),
    tool: (invocation, ctx, next) => byKind[invocation.tool?.kind ?? "local"](invocation, ctx, next),
    async run({ reason, input }, ctx, next) {
      await apply(ctx, reason === "start" ? on.onRunStart?.(input, ctx) : on.onResume?.(reason, ctx));
      const result = await next().catch(async (error: unknown) => {
        if (!isUnwinding(error)) await apply(ctx, on.onRunError?.(error, ctx));
        throw error;
      });
      if (result.status === "completed") await apply(ctx, on.onCheckpoint?.(result.state, ctx));
      if (result.status === "interrupted") await apply(ctx, on.onInterrupt?.(result.interrupts, ctx));
      else if (result.status !== "suspended") await apply(ctx, on.onRunEnd?.(result, ctx));
      return result;
    },
    async node({ index, checkpoint }, ctx, next) {
      if (index === 0) await apply(ctx, on.onCheckpoint?.(checkpoint, ctx));
      const effects = await next();
      const added: StateUpdate[] = [];
      for (const update of effects.updates) added.push((await on.onStateUpdate?.(update, ctx)) ?? {});
      return { ...effects, updates: merged(effects.updates, added) };
    },
  };
}

/** A hook's updates follow the node's. Its messages go first if the node asks for calls, which they would cut off. */
function merged(own: readonly StateUpdate[], added: readonly StateUpdate[]): StateUpdate[] {
  const messages = added.flatMap((update) => update.messages ?? []);
  if (messages.length === 0 || openCalls(own.flatMap(messagesOf)).length === 0) return [...own, ...added];
  return [{ messages }, ...own, ...added.map(({ messages: _messages, ...rest }) => rest)];
}

async function apply(ctx: RunContext, returned: Maybe<StateUpdate>): Promise<void> {
  const update = await returned;
  if (update) ctx.update(update);
}

function aroundCall<Input, Output, Context>(
  before: ((input: Input, ctx: Context) => Maybe<Input>) | undefined,
  after: ((output: Output, ctx: Context, input: Input) => Maybe<Output>) | undefined,
  onError: ((error: unknown, ctx: Context, input: Input) => Maybe<Output>) | undefined,
): Around<Input, Output, Context> {
  return async (given, ctx, next) => {
    const input = (await before?.(given, ctx)) ?? given;
    const output = await next(input).catch(async (error: unknown) => {
      const recovered = isUnwinding(error) ? undefined : await onError?.(error, ctx, input);
      if (recovered) return recovered;
      throw error;
    });
    return (await after?.(output, ctx, input)) ?? output;
  };
}

function aroundTool(
  before: Hooks["beforeTool"],
  after: Hooks["afterTool"],
  onError: Hooks["onToolError"],
): Around<ToolInvocation, SettledResult, ToolContext> {
  const settle: Hooks["afterTool"] = async (given, ctx, input) => {
    const recovered = given.outcome === "ok" ? undefined : await onError?.(given, ctx, input);
    // To recover from a write whose fate is not known, a callback must say in so many words that it worked.
    const result = recovered ? withOutcome(recovered, given.outcome === "unknown" ? "unknown" : "ok") : given;
    return withOutcome((await after?.(result, ctx, input)) ?? result, result.outcome);
  };
  return aroundCall(before, settle, undefined);
}

function withOutcome(result: SettledResult, otherwise: Outcome): SettledResult {
  return { ...result, outcome: result.outcome ?? otherwise };
}
