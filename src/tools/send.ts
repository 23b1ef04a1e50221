import type { OpenCall } from "../core/calls.ts";
import { isUnwinding } from "../core/context.ts";
import { BelayError, hasCode } from "../core/errors.ts";
import { logFault, publicMessage } from "../core/faults.ts";
import type { ToolCall } from "../core/message.ts";
import type { SettledResult } from "../core/middleware.ts";
import { replaying } from "../core/replay.ts";
import { failedResult } from "../core/results.ts";
import { DEFAULT_TOOL_TIMEOUT_MS, type RefreshRequest, type Tool, type ToolContext } from "../core/tool.ts";
import { Deadline } from "../util/abort.ts";
import { retry } from "../util/retry.ts";

export type Refresh = (request: RefreshRequest) => Promise<unknown>;

const DEFAULT_RETRIES = 4;
/** No attempt begins later than this, plus one time-out, after the first attempt. */
const RETRY_BUDGET_MS = 15_000;
/** Progress extends an attempt to at most this many time-outs. */
const MAX_TIMEOUTS = 10;

/** Whether a second call with the same arguments does no harm. */
export function isSafe(tool: Tool): boolean {
  return tool.safe ?? tool.readOnly ?? false;
}

export interface ApprovedCall {
  call: ToolCall;
  tool: Tool;
  args: unknown;
  approvedBy: string[];
  refresh?: Refresh;
}

/** Sends a call, and sends it again only if that is known to be harmless. This is the one place that retries tools. */
export async function send(
  { call, tool, args, approvedBy, refresh }: ApprovedCall,
  open: OpenCall,
  ctx: ToolContext,
): Promise<SettledResult> {
  const { name, server, timeoutMs = DEFAULT_TOOL_TIMEOUT_MS, retries = DEFAULT_RETRIES } = tool;
  const safe = isSafe(tool);
  const intent = {
    name,
    server,
    arguments: call.arguments,
    safe,
    safeWrite: (safe && !tool.readOnly && !tool.isInternal) || undefined,
    resumable: tool.resumable || undefined,
    approvedBy: approvedBy.length > 0 ? approvedBy : undefined,
  };
  const renew = async ({ details: { stale } }: BelayError): Promise<void> => {
    // A refresh that fails is ignored, because the next attempt says what is wrong.
    if (stale !== undefined) await Promise.allSettled([refresh?.({ server, ctx, stale }), tool.refresh?.(ctx, stale)]);
  };

  const attempt = async (): Promise<SettledResult> => {
    await open.recordIntent(intent);
    try {
      return await callWithin(timeoutMs, replaying.getStore()?.toolFor(call, tool) ?? tool, args, open, ctx);
    } catch (error) {
      if (hasCode(error, "tool_not_run")) await open.recordNotRun();
      throw error;
    }
  };

  const beforeRetry = async (error: BelayError): Promise<boolean> => {
    const wasNotRun = error.code === "tool_not_run";
    const isHarmless = wasNotRun || (error.code === "tool_may_have_run" && safe);
    // With `retries: 0` there is still one, but only to renew an expired token or session.
    if (!isHarmless || (retries === 0 && !(wasNotRun && error.details.stale))) return false;
    await renew(error);
    return true;
  };

  try {
    const budgetMs = timeoutMs + RETRY_BUDGET_MS;
    return await retry(attempt, { retries: retries || 1, budgetMs, signal: ctx.signal, beforeRetry });
  } catch (error) {
    if (!hasCode(error, "tool_not_run", "tool_may_have_run")) throw error;
    void renew(error);
    const tries = open.sent()?.attempts ?? 1;
    const after = tries > 1 ? ` after ${tries} attempts` : "";
    if (error.code === "tool_not_run")
      return failedResult("unavailable", `${name} could not be run${after}: ${error.message}`);
    return failedResult(
      safe ? "unavailable" : "unknown",
      `${name} was sent, but gave no result${after}: ${error.message}`,
    );
  }
}

/** Makes one attempt. At the deadline it stops waiting, even if the tool ignores its signal. */
async function callWithin(
  timeoutMs: number,
  tool: Tool,
  args: unknown,
  open: OpenCall,
  ctx: ToolContext,
): Promise<SettledResult> {
  const began = performance.now();
  const late = (): BelayError =>
    new BelayError("tool_may_have_run", `it timed out, with no reply for ${timeoutMs} ms`, { retryable: true });
  const deadline = new Deadline(timeoutMs, late, ctx.signal);
  const progress: ToolContext["progress"] = (report) => {
    if (deadline.signal.aborted) return;
    if (performance.now() - began < timeoutMs * (MAX_TIMEOUTS - 1)) deadline.extend();
    ctx.progress(report);
  };
  try {
    deadline.signal.throwIfAborted();
    const result = await open.attempt(deadline.signal, (own) => tool.call(args, { ...ctx, ...own, progress }));
    return { ...result, outcome: result.outcome ?? "ok" };
  } catch (error) {
    if (isUnwinding(error) || hasCode(error, "tool_not_run", "tool_may_have_run", "store_unavailable")) throw error;
    logFault(ctx.log, `tool "${tool.name}"`, error, { callId: ctx.callId });
    return { outcome: "error", text: `${tool.name} failed: ${publicMessage(error)}` };
  } finally {
    deadline.release();
  }
}
