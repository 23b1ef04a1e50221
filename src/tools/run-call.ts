import { type CallResult, mayHaveWritten, mustNotResend, type OpenCall, type SentCall } from "../core/calls.ts";
import { isUnwinding, Paused, type RunContext } from "../core/context.ts";
import { hasCode } from "../core/errors.ts";
import { logFault, publicMessage } from "../core/faults.ts";
import { isOutage } from "../core/gap.ts";
import type { Outcome, ToolCall } from "../core/message.ts";
import { type SettledResult, type ToolInvocation, through } from "../core/middleware.ts";
import { CALLS, GAPS, MIDDLEWARE } from "../core/ports.ts";
import { failedResult } from "../core/results.ts";
import type { StateUpdate } from "../core/state.ts";
import type { Tool, ToolContext } from "../core/tool.ts";
import { asStored, MAX_DEPTH, nestsDeeperThan } from "../util/json.ts";
import { serialQueue } from "../util/serial-queue.ts";
import { closest } from "../util/suggest.ts";
import { abridge, mentions } from "../util/text.ts";
import { approvedArguments, seekApproval } from "./approval.ts";
import { type ApprovedCall, isSafe, type Refresh, send } from "./send.ts";

/**
 * The result of each write that was sent, for middleware that calls `next` again or pauses before it returns. This
 * result is not logged, because the middleware may be there to remove a secret from it.
 */
const returned = new WeakMap<SentCall, SettledResult>();

/** One call of a step. */
export interface CallRequest {
  call: ToolCall;
  /** The call as the model wrote it, if `readCall` may have changed it since. */
  written?: ToolCall;
  tool: Tool | undefined;
  /** The step's tools, among which one is suggested if `tool` is missing. */
  others?: { readonly all: readonly Tool[] };
  /** Whether an earlier call of this step has the same tool and arguments. */
  isCopy?: boolean;
  refresh?: Refresh;
}

/**
 * Takes one call to its logged result: validate, approve, log the intent, send, log the result. It picks up wherever
 * the log says that the call stands, and throws only to pause or to stop.
 */
export function runCall(request: CallRequest, ctx: RunContext): Promise<CallResult> {
  return CALLS.of(ctx).resultOf(request.call.id, (open, inner) => finish(request, open, inner));
}

async function finish(request: CallRequest, open: OpenCall, ctx: ToolContext): Promise<void> {
  const { call: asked, tool } = request;
  const began = performance.now();
  const serially = serialQueue();
  let hasUnknownOutcome = false;
  let latest: Outcome = "ok";
  const core = async (invocation: ToolInvocation, inner: ToolContext): Promise<SettledResult> => {
    const result = await serially(() => checkAndSend(request, invocation, open, inner));
    latest = result.outcome;
    hasUnknownOutcome ||= result.outcome === "unknown";
    return result;
  };
  const layers = MIDDLEWARE.of(ctx).map((layer) => layer.tool);
  const result = await through(layers, { call: asStored(asked), tool }, ctx, core)
    .then((result) => storable(result, latest))
    .catch((error: unknown) => resultOfThrow(error, asked, open, ctx));
  if (open.isWaiting()) throw new Paused();
  if (result.partial) {
    // Middleware may have taken a secret out of the text, and it must not stay in the gap.
    const reason = `its data is partial${mentions(result.text, result.partial) ? `: ${result.partial}` : ""}`;
    ctx.reportGap({ kind: "partial_result", server: tool?.server, tool: asked.name, callId: asked.id, reason });
  }

  const record = (
    { outcome, cause, text, data, images, jump }: SettledResult,
    updates: StateUpdate[],
  ): Promise<void> => {
    const sent = open.sent();
    return open.recordResult({
      name: sent?.name ?? asked.name,
      server: sent?.server ?? tool?.server,
      arguments: sent?.arguments ?? asked.arguments,
      // Middleware may turn an unknown outcome into `ok`, but not into a failure, which would invite a second write.
      outcome: hasUnknownOutcome && outcome !== "ok" ? "unknown" : outcome,
      attempts: sent?.attempts ?? 0,
      durationMs: Math.round(performance.now() - began),
      text:
        text ||
        (outcome === "ok" ? "The call succeeded, and returned nothing." : "The call failed, and gave no reason."),
      // Middleware may have taken a secret out of the text, and it must not stay in the cause.
      cause: cause && text.includes(cause) ? cause : undefined,
      data,
      images,
      effects: updates.length > 0 || jump ? { updates, jump } : undefined,
    });
  };
  await record(result, [...open.updates]).catch((error: unknown) => {
    if (!hasCode(error, "too_large")) throw error;
    return record(resultOfThrow(error, asked, open, ctx), []);
  });
}

/** Validates, approves and sends a call. `asked` is the model's call, and `invocation` is that call after middleware. */
async function checkAndSend(
  request: CallRequest,
  invocation: ToolInvocation,
  open: OpenCall,
  ctx: ToolContext,
): Promise<SettledResult> {
  const { call: asked, others, isCopy, refresh } = request;
  const { id, name, malformed } = { ...invocation.call, id: asked.id };
  const { tool } = invocation;
  const before = open.sent();
  const sendNow = async (approved: ApprovedCall, taskId?: string): Promise<SettledResult> => {
    const result = await send(approved, open, taskId === undefined ? ctx : { ...ctx, taskId });
    const after = open.sent();
    if (after && (mustNotResend(after) || after.taskId !== undefined)) returned.set(after, result);
    return result;
  };
  if (before?.state === "question" && !before.resumable && open.isWaiting()) throw new Paused();
  // The call is at work on its server, so there is nothing left to check or to approve.
  if (before?.taskId !== undefined && !returned.has(before) && tool?.kind === "mcp" && tool.name === before.name) {
    const call = { id, name, arguments: before.arguments };
    return sendNow({ call, tool, args: before.arguments, approvedBy: [], refresh }, before.taskId);
  }
  if (before && mustNotResend(before)) {
    return (
      returned.get(before) ??
      failedResult("unknown", `Belay stopped after it had sent ${name}, and has no result for it`)
    );
  }
  if (!tool) return missing(name, others?.all ?? [], open, ctx);
  if (malformed !== undefined) {
    return failedResult("invalid", `The arguments of ${name} are not a JSON object: ${abridge(malformed, 200)}`);
  }
  const call = { id, name, arguments: approvedArguments(tool, open) ?? invocation.call.arguments };
  const args = tool.parse(asStored(call.arguments));
  if (!args.ok) return failedResult("invalid", `The arguments do not fit the schema of ${name}: ${args.problem}`);
  if (isCopy && !before && !isSafe(tool)) {
    return failedResult(
      "cancelled",
      `${name} was not sent, because it is a copy of a write in this step, which runs once`,
    );
  }

  const isRepeat = !before?.asked && [request.written ?? asked, asked, call].some(open.repeatsUnknown);
  const verdict = await seekApproval({ call, tool, args: args.value, isRepeat }, open, ctx);
  return "denial" in verdict ? verdict.denial : sendNow({ call, tool, args: args.value, refresh, ...verdict });
}

function missing(name: string, others: readonly Tool[], open: OpenCall, ctx: ToolContext): SettledResult {
  if (mayHaveWritten(open.sent())) {
    return failedResult("unknown", `${name} had begun, and cannot go on because the tool is no longer there`);
  }
  const down = GAPS.of(ctx)().find((gap) => isOutage(gap) && name.startsWith(`${gap.server}__`));
  const why = down?.kind === "sign_in" ? down.reason : `is down: ${down?.reason}`;
  const meant = closest(
    name,
    others.map((tool) => tool.name),
  );
  return down
    ? failedResult("unavailable", `${name} was not sent, because server "${down.server}" ${why}`)
    : failedResult(
        "invalid",
        `There is no tool named "${abridge(name, 100)}"${meant ? `. The closest name is "${meant}"` : ""}`,
      );
}

/** Middleware, a schema or an approval rule threw, or the result cannot be stored. That fails the call, not the run. */
function resultOfThrow(error: unknown, { name }: ToolCall, open: OpenCall, ctx: ToolContext): SettledResult {
  if (isUnwinding(error) || hasCode(error, "store_unavailable")) throw error;
  logFault(ctx.log, `the call of "${name}"`, error, { callId: ctx.callId });
  if (!mayHaveWritten(open.sent())) return { outcome: "error", text: `${name} failed: ${publicMessage(error)}` };
  return failedResult("unknown", `${name} was sent, but its result could not be handled: ${publicMessage(error)}`);
}

/** Checks what middleware returned. If that has no outcome, it keeps the `latest` one. */
function storable(result: SettledResult, latest: Outcome): SettledResult {
  if (typeof result?.text !== "string") throw new TypeError("tool middleware must return a result that has `text`");
  if (nestsDeeperThan(result.data, MAX_DEPTH)) throw new RangeError(`the result nests more than ${MAX_DEPTH} deep`);
  return { ...result, outcome: result.outcome ?? latest, data: asStored(result.data) };
}
