import { z } from "zod";
import { admits, isUnwinding, type RunContext, Stopped } from "../core/context.ts";
import { hasCode, messageOf } from "../core/errors.ts";
import type { RunEvent } from "../core/events.ts";
import { lastText, messagesOf } from "../core/message.ts";
import { GRAPHS } from "../core/ports.ts";
import { failedResult } from "../core/results.ts";
import type { Tool, ToolContext, ToolFactory, ToolResult } from "../core/tool.ts";
import { encodeJson } from "../util/json-text.ts";
import { compileSchema } from "../util/schema.ts";
import { refuseUnknownKeys } from "../util/suggest.ts";
import { quoted } from "../util/text.ts";
import type { AgentFlow } from "./agent-flow.ts";
import { type ExpertRef, leadingTo, missingExpert, Roster } from "./roster.ts";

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

const task = z.object({ message: z.string().min(1).describe("The whole task: the expert sees nothing else.") });
const { json: parameters, check: parse } = compileSchema(task);

/** Another expert as a tool. It starts from a clean history, and runs as the same user, in a branch of the same run. */
export function agentTool(ref: ExpertRef, options: AgentToolOptions = {}): ToolFactory {
  refuseUnknownKeys(options, ["name", "description", "before", "after", "maxDepth"], "agentTool()", "invalid_tool");
  const tools = new WeakMap<AgentFlow, Tool>();
  return leadingTo([ref], (ctx: RunContext) => {
    const expert = Roster.of(ctx).lookUp(ref);
    if (!expert) ctx.reportGap(missingExpert(ref, "be asked"));
    if (!expert || !admits(expert, ctx)) return [];
    const tool = tools.get(expert) ?? {
      kind: "agent",
      parameters,
      parse,
      resumable: true,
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
    return {
      outcome: "error",
      text: `${expert.name} was not asked: sub-agents may be only ${maxDepth} deep. Answer with what you have.`,
    };
  }
  const cut = new AbortController();
  let early: { text: string } | { error: unknown } | undefined;
  const watch = (event: RunEvent): void => {
    if (early) return;
    try {
      const text = before?.(event, ctx);
      if (typeof text === "string") early = { text };
    } catch (error) {
      early = { error };
    }
    if (early) cut.abort(new Stopped());
  };

  try {
    const entry = {
      name: `${expert.name}.${ctx.callId}`,
      expert: expert.name,
      input: { messages: [{ role: "user", content: message }] },
      watch,
    };
    const { state } = await (await expert.program()).enter(entry, {
      ...ctx,
      signal: AbortSignal.any([ctx.signal, cut.signal]),
    });
    const answer = lastText(messagesOf(state), "assistant") ?? encodeJson(state.output) ?? "";
    if (!early) return { text: (await after?.(answer, ctx)) ?? answer, data: state.output };
  } catch (error) {
    if (!early && (isUnwinding(error) || hasCode(error, "store_unavailable"))) throw error;
    early ??= { error };
  }
  return unfinished(expert, early, ctx);
}

/** A sub-agent that may have changed something must not be asked again as if nothing had happened. */
async function unfinished(
  { name }: AgentFlow,
  end: { text: string } | { error: unknown },
  ctx: ToolContext,
): Promise<ToolResult> {
  const { writes, hasUnknownOutcome } = await GRAPHS.of(ctx).abandonSubAgent();
  if ("text" in end) {
    return hasUnknownOutcome
      ? failedResult("unknown", `${name} had already sent ${quoted(writes)} when it was cut short: ${end.text}`)
      : end;
  }
  if (writes.size === 0) return { outcome: "error", text: `${name} failed: ${messageOf(end.error)}` };
  return failedResult("unknown", `${name} had already sent ${quoted(writes)} when it failed: ${messageOf(end.error)}`);
}
