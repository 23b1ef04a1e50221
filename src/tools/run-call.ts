import { isUnwinding, Paused, type RunContext, Stopped } from "../core/context.ts";
import { hasCode, messageOf } from "../core/errors.ts";
import { asStored, MAX_DEPTH, nestsDeeperThan } from "../core/json.ts";
import type { Outcome, ToolCall } from "../core/message.ts";
import { type SettledResult, type ToolInvocation, through } from "../core/middleware.ts";
import { fallback } from "../core/results.ts";
import { type CallResult, isSpent, mayHaveWritten, RUNTIME, type SentCall } from "../core/runtime.ts";
import type { StateUpdate } from "../core/state.ts";
import { abridge } from "../core/text.ts";
import type { Tool, ToolContext } from "../core/tool.ts";
import { takingTurns } from "../core/turns.ts";
import { approvedArguments, seekApproval } from "./approval.ts";
import { isSafe, type Refresh, send } from "./send.ts";

/**
 * What each write came back with, for middleware that calls `next` again, or pauses, before it returns. It is not
 * logged, since that middleware may be there to remove something from it.
 */
const returned = new WeakMap<SentCall, SettledResult>();

/** One call of a step, as the model wrote it. */
export interface CallRequest {
  call: ToolCall;
  tool: Tool | undefined;
  /** Whether an earlier call of this step has the same tool and arguments. */
  isCopy?: boolean;
  refresh?: Refresh;
}

/**
 * Takes one call to its logged result: validate, approve, log the intent, send, log the result. It picks up wherever
 * the log says that the call stands, and throws only to pause or to stop.
 */
export async function runCall(request: CallRequest, outer: RunContext): Promise<CallResult> {
  const runtime = outer[RUNTIME];
  const { id } = request.call;
  if (!runtime.calls.result(id)) await runtime.inCall(id, (ctx) => finish(request, contextFor(id, ctx)));
  // The log's own copy holds only the start of a large result.
  const result = runtime.calls.result(id);
  if (!result) throw new Stopped();
  return result;
}

async function finish(request: CallRequest, ctx: ToolContext): Promise<void> {
  const { call: asked, tool } = request;
  const runtime = ctx[RUNTIME];
  const began = performance.now();
  const inTurn = takingTurns();
  let isInDoubt = false;
  let latest: Outcome = "ok";
  const core = async (invocation: ToolInvocation, inner: ToolContext): Promise<SettledResult> => {
    const result = await inTurn(() => settle(request, invocation, inner));
    latest = result.outcome;
    isInDoubt ||= result.outcome === "unknown";
    return result;
  };
  const layers = runtime.middleware.map((layer) => layer.tool);
  const result = await through(layers, { call: asStored(asked), tool }, ctx, core)
    .then((result) => storable(result, latest))
    .catch((error: unknown) => resultOfThrow(error, asked, ctx));
  if (runtime.isWaiting()) throw new Paused();

  const record = ({ outcome, text, data, images, jump }: SettledResult, updates: StateUpdate[]): Promise<void> => {
    const sent = runtime.calls.sent(asked.id);
    return runtime.record({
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
        text ||
        (outcome === "ok" ? "The call succeeded, and returned nothing." : "The call failed, and gave no reason."),
      data,
      images,
      effects: updates.length > 0 || jump ? { updates, jump } : undefined,
    });
  };
  await record(result, [...runtime.updates]).catch((error: unknown) => {
    if (!hasCode(error, "too_large")) throw error;
    return record(resultOfThrow(error, asked, ctx), []);
  });
}

/** `asked` is the model's call, and `invocation` what middleware has made of it. */
async function settle(
  { call: asked, isCopy, refresh }: CallRequest,
  invocation: ToolInvocation,
  ctx: ToolContext,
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
  if (isCopy && !before && !isSafe(tool)) {
    return fallback("cancelled", `${name} was not sent, because it is a copy of a write in this step, which runs once`);
  }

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

/** Middleware, a schema or an approval rule threw, or the result cannot be stored. That fails the call, not the run. */
function resultOfThrow(error: unknown, { id, name }: ToolCall, ctx: ToolContext): SettledResult {
  if (isUnwinding(error) || hasCode(error, "store_unavailable")) throw error;
  if (!mayHaveWritten(ctx[RUNTIME].calls.sent(id)))
    return { outcome: "error", text: `${name} failed: ${messageOf(error)}` };
  return fallback("unknown", `${name} was sent, but its result could not be handled: ${messageOf(error)}`);
}

/** Middleware that names no outcome has not changed it. */
function storable(result: SettledResult, latest: Outcome): SettledResult {
  if (typeof result?.text !== "string") throw new TypeError("tool middleware must return a result that has `text`");
  if (nestsDeeperThan(result.data, MAX_DEPTH)) throw new RangeError(`the result nests more than ${MAX_DEPTH} deep`);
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
