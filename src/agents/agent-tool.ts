import { z } from "zod";
import { isUnwinding, type RunContext, Stopped } from "../core/context.ts";
import { hasCode } from "../core/errors.ts";
import type { RunEvent } from "../core/events.ts";
import { logFault, publicMessage } from "../core/faults.ts";
import { lastText, messagesOf } from "../core/message.ts";
import { GRAPHS } from "../core/ports.ts";
import { failedResult } from "../core/results.ts";
import type { Tool, ToolContext, ToolFactory, ToolResult } from "../core/tool.ts";
import { encodeJson } from "../util/json-text.ts";
import { compileSchema } from "../util/schema.ts";
import { refuseUnknownKeys } from "../util/suggest.ts";
import { quoted } from "../util/text.ts";
import { type AgentFlow, type ExpertRef, referringTo } from "./agent-flow.ts";
import { usableExpert } from "./find-expert.ts";

const DEFAULT_MAX_DEPTH = 4;

export interface AgentToolOptions {
  /** The expert's name and description, if not given. */
  name?: string;
  description?: string;
  /** Sees each of the sub-agent's events as it happens. Returning a string stops it, and is the tool's result. */
  before?(event: RunEvent, ctx: ToolContext): string | undefined;
  /** Sees the sub-agent's answer, and may return another. */
  after?(answer: string, ctx: ToolContext): string | undefined | Promise<string | undefined>;
  /** How many sub-agents deep this one may be, counting itself; 4 if not given. */
  maxDepth?: number;
}

/** Why a sub-agent did not finish: `before` stopped it with this text, or it failed. */
type EarlyEnd = { text: string } | { error: unknown };

const task = z.object({ message: z.string().min(1).describe("The whole task: the expert sees nothing else.") });
const { json: parameters, check: parse } = compileSchema(task);

/** Makes a tool of another expert. It starts from a clean history, and runs as the same user, in a branch of the same run. */
export function agentTool(ref: ExpertRef, options: AgentToolOptions = {}): ToolFactory {
  refuseUnknownKeys(options, ["name", "description", "before", "after", "maxDepth"], "agentTool()", "invalid_tool");
  const tools = new WeakMap<AgentFlow, Tool>();
  return referringTo([ref], (ctx: RunContext) => {
    const expert = usableExpert(ref, "be asked", ctx);
    if (!expert) return [];
    const tool = tools.get(expert) ?? {
      kind: "agent",
      parameters,
      parse,
      resumable: true,
      staysInRun: true,
      timeoutMs: Infinity,
      retries: 0,
      name: options.name ?? expert.name,
      description: options.description ?? expert.description,
      call: (args, inner) => delegate(expert, task.parse(args).message, options, inner),
    };
    tools.set(expert, tool);
    return tool;
  });
}

async function delegate(
  expert: AgentFlow,
  message: string,
  options: AgentToolOptions,
  ctx: ToolContext,
): Promise<ToolResult> {
  const { before, after, maxDepth = DEFAULT_MAX_DEPTH } = options;
  if (GRAPHS.of(ctx).subAgentDepth >= maxDepth) {
    const text = `${expert.name} was not asked: sub-agents may be only ${maxDepth} deep. Answer with what you have.`;
    return { outcome: "error", text };
  }
  const stop = new AbortController();
  let earlyEnd: EarlyEnd | undefined;
  const watch = (event: RunEvent): void => {
    if (earlyEnd) return;
    try {
      const text = before?.(event, ctx);
      if (typeof text === "string") earlyEnd = { text };
    } catch (error) {
      earlyEnd = { error };
    }
    if (earlyEnd) stop.abort(new Stopped());
  };

  try {
    const entry = {
      name: `${expert.name}.${ctx.callId}`,
      expert: expert.name,
      input: { messages: [{ role: "user", content: message }] },
      watch,
    };
    const program = await expert.program();
    const { state } = await program.enter(entry, { ...ctx, signal: AbortSignal.any([ctx.signal, stop.signal]) });
    const answer = lastText(messagesOf(state), "assistant") ?? encodeJson(state.output) ?? "";
    if (!earlyEnd) return { text: (await after?.(answer, ctx)) ?? answer, data: state.output };
  } catch (error) {
    if (!earlyEnd && (isUnwinding(error) || hasCode(error, "store_unavailable"))) throw error;
    earlyEnd ??= { error };
  }
  return resultOfEarlyEnd(expert.name, earlyEnd, ctx);
}

/** A sub-agent that may have changed something must not be asked again as if nothing had happened. */
async function resultOfEarlyEnd(name: string, end: EarlyEnd, ctx: ToolContext): Promise<ToolResult> {
  const { writes, hasUnknownOutcome } = await GRAPHS.of(ctx).abandonSubAgent();
  if ("text" in end) {
    return hasUnknownOutcome
      ? failedResult("unknown", `${name} had already sent ${quoted(writes)} when it was cut short: ${end.text}`)
      : end;
  }
  logFault(ctx.log, `sub-agent "${name}"`, end.error, { callId: ctx.callId });
  if (writes.size === 0) return { outcome: "error", text: `${name} failed: ${publicMessage(end.error)}` };
  return failedResult(
    "unknown",
    `${name} had already sent ${quoted(writes)} when it failed: ${publicMessage(end.error)}`,
  );
}
