import { isUnwinding, Paused, type RunContext } from "../core/context.ts";
import { hasCode, messageOf } from "../core/errors.ts";
import { asStored } from "../core/json.ts";
import type { Outcome, ToolCall } from "../core/message.ts";
import { type SettledResult, type ToolInvocation, through } from "../core/middleware.ts";
import { fallback } from "../core/results.ts";
import { type CallResult, isSpent, mayHaveWritten, RUNTIME, type SentCall } from "../core/runtime.ts";
import { abridge } from "../core/text.ts";
import type { Tool, ToolContext } from "../core/tool.ts";
import { takingTurns } from "../core/turns.ts";
import { approvedArguments, seekApproval } from "./approval.ts";
import { type Refresh, send } from "./send.ts";

/**
 * What each write came back with, for middleware that calls `next` again, or pauses, before it returns. It is not
 * logged, since that middleware may be there to remove something from it.
 */
const returned = new WeakMap<SentCall, SettledResult>();

/**
 * Takes one call to its logged result: validate, approve, log the intent, send, log the result. It picks up wherever
 * the log says that the call stands, and throws only to pause or to stop.
 */
export async function runCall(
  asked: ToolCall,
  tool: Tool | undefined,
  outer: RunContext,
  refresh?: Refresh,
): Promise<CallResult> {
  const runtime = outer[RUNTIME];
  return (
    runtime.calls.result(asked.id) ??
    runtime.inCall(asked.id, (ctx) => toResult(asked, tool, contextFor(asked.id, ctx), refresh))
  );
}

async function toResult(
  asked: ToolCall,
  tool: Tool | undefined,
  ctx: ToolContext,
  refresh?: Refresh,
): Promise<CallResult> {
  const runtime = ctx[RUNTIME];
  const began = performance.now();
  const inTurn = takingTurns();
  let isInDoubt = false;
  let latest: Outcome = "ok";
  const core = async (invocation: ToolInvocation, inner: ToolContext): Promise<SettledResult> => {
    const result = await inTurn(() => settle(asked, invocation, inner, refresh));
    latest = result.outcome;
    isInDoubt ||= result.outcome === "unknown";
    return result;
  };
  const layers = runtime.middleware.map((layer) => layer.tool);
  const { outcome, text, data, images, jump } = await through(layers, { call: asStored(asked), tool }, ctx, core)
    .then((result) => storable(result, latest))
    .catch((error: unknown) => resultOfThrow(error, asked, ctx));
  if (runtime.isWaiting()) throw new Paused();

  const sent = runtime.calls.sent(asked.id);
  const updates = [...runtime.updates];
  const finished: CallResult = {
    type: "tool.finished",
    callId: asked.id,
    name: sent?.name ?? asked.name,
    server: sent?.server ?? tool?.server,
    arguments: sent?.arguments ?? asked.arguments,
    // Middleware may find out that a write worked, but not pass one that may have worked off as a failure.
    outcome: isInDoubt && outcome !== "ok" ? "unknown" : outcome,
    attempts: sent?.attempts ?? 0,
    durationMs: Math.round(performance.now() - began),
    text:
      text || (outcome === "ok" ? "The call succeeded, and returned nothing." : "The call failed, and gave no reason."),
    data,
    images,
    effects: updates.length > 0 || jump ? { updates, jump } : undefined,
  };
  await runtime.record(finished);
  return finished;
}

/** `asked` is the model's call, and `invocation` what middleware has made of it. */
async function settle(
  asked: ToolCall,
  invocation: ToolInvocation,
  ctx: ToolContext,
  refresh?: Refresh,
): Promise<SettledResult> {
  const runtime = ctx[RUNTIME];
  const { id, name, malformed } = { ...invocation.call, id: asked.id };
  const { tool } = invocation;
  const before = runtime.calls.sent(id);
  if (before && isSpent(before)) {
    return (
      returned.get(before) ?? fallback("unknown", `Belay stopped after it had sent ${name}, and has no result for it`)
    );
  }
  if (before?.state === "question" && !before.resumable && runtime.isWaiting()) throw new Paused();
  if (!tool) return missing(id, name, ctx);
  if (malformed !== undefined) {
    return fallback("invalid", `The arguments of ${name} are not a JSON object: ${abridge(malformed, 200)}`);
  }
  const call = { id, name, arguments: approvedArguments(tool, ctx) ?? invocation.call.arguments };
  const args = tool.parse(asStored(call.arguments));
  if (!args.ok) return fallback("invalid", `The arguments do not fit the schema of ${name}: ${args.problem}`);

  const isRepeat = !before?.asked && runtime.calls.isInDoubt(asked);
  const result =
    (await seekApproval({ call, tool, args: args.value, isRepeat }, ctx)) ??
    (await send(call, tool, args.value, ctx, refresh));
  const after = runtime.calls.sent(id);
  if (after && isSpent(after)) returned.set(after, result);
  return result;
}

function missing(id: string, name: string, ctx: ToolContext): SettledResult {
  if (mayHaveWritten(ctx[RUNTIME].calls.sent(id))) {
    return fallback("unknown", `${name} had begun, and cannot go on because the tool is no longer there`);
  }
  const down = ctx[RUNTIME].outages.find(({ server }) => name.startsWith(`${server}__`));
  return down
    ? fallback("unavailable", `${name} was not sent, because server "${down.server}" is down: ${down.reason}`)
    : fallback("invalid", `There is no tool named "${abridge(name, 100)}"`);
}

/** Middleware, a schema or an approval rule threw. That fails the call, not the run. */
function resultOfThrow(error: unknown, { id, name }: ToolCall, ctx: ToolContext): SettledResult {
  if (isUnwinding(error) || hasCode(error, "store_unavailable")) throw error;
  if (!mayHaveWritten(ctx[RUNTIME].calls.sent(id)))
    return { outcome: "error", text: `${name} failed: ${messageOf(error)}` };
  return fallback("unknown", `${name} was sent, but its result could not be handled: ${messageOf(error)}`);
}

/** Middleware that names no outcome has not changed it. */
function storable(result: SettledResult, latest: Outcome): SettledResult {
  if (typeof result?.text !== "string") throw new TypeError("tool middleware must return a result that has `text`");
  return { ...result, outcome: result.outcome ?? latest, data: asStored(result.data) };
}

function contextFor(callId: string, ctx: RunContext): ToolContext {
  const runtime = ctx[RUNTIME];
  return {
    ...ctx,
    callId,
    resumed: runtime.calls.sent(callId)?.asked ?? false,
    progress: ({ progress, total, message }) =>
      runtime.publish({ type: "tool.progress", callId, progress, total, message }),
  };
}
