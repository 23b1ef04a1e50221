import { Mutex } from "async-mutex";
import { isUnwinding, Paused, type RunContext } from "../core/context.ts";
import { hasCode, messageOf } from "../core/errors.ts";
import { asStored } from "../core/json.ts";
import type { ToolCall } from "../core/message.ts";
import { type SettledResult, type ToolInvocation, through } from "../core/middleware.ts";
import { fallback } from "../core/results.ts";
import { type CallResult, RUNTIME } from "../core/runtime.ts";
import { abridge } from "../core/text.ts";
import type { Tool, ToolContext } from "../core/tool.ts";
import { seekApproval } from "./approval.ts";
import { type Refresh, send } from "./send.ts";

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
  const logged = outer[RUNTIME].result(asked.id);
  if (logged) return logged;

  const ctx = contextFor(asked.id, outer);
  const runtime = ctx[RUNTIME];
  const began = performance.now();
  const layers = runtime.middleware.map((layer) => layer.tool);
  const result = await through(layers, { call: asked, tool }, ctx, settler(asked.id, refresh))
    .then(storable)
    .catch((error: unknown) => resultOfThrow(error, asked, ctx));
  if (runtime.isWaiting()) throw new Paused();

  const { outcome, text, data, images, jump } = result;
  const sent = runtime.sent(asked.id);
  const updates = [...runtime.updates];
  const finished: CallResult = {
    type: "tool.finished",
    callId: asked.id,
    name: sent?.name ?? asked.name,
    server: sent?.server ?? tool?.server,
    arguments: sent?.arguments ?? asked.arguments,
    attempts: sent?.attempts ?? 0,
    durationMs: Math.round(performance.now() - began),
    text:
      text || (outcome === "ok" ? "The call succeeded, and returned nothing." : "The call failed, and gave no reason."),
    ...{ outcome, data, images, effects: updates.length > 0 || jump ? { updates, jump } : undefined },
  };
  await runtime.record(finished);
  return finished;
}

/** `settle`, for middleware that may call it more than once: after a write went out, it gets the same result again. */
function settler(
  id: string,
  refresh?: Refresh,
): (invocation: ToolInvocation, ctx: ToolContext) => Promise<SettledResult> {
  const inTurn = new Mutex();
  let last: SettledResult | undefined;
  return ({ call, tool }, ctx) =>
    inTurn.runExclusive(async () => {
      const sent = ctx[RUNTIME].sent(id);
      if (!last || sent?.state !== "sent" || sent.safe)
        last = await settle({ call: { ...call, id }, tool }, ctx, refresh);
      return last;
    });
}

async function settle({ call, tool }: ToolInvocation, ctx: ToolContext, refresh?: Refresh): Promise<SettledResult> {
  const runtime = ctx[RUNTIME];
  const sent = runtime.sent(call.id);
  if (sent?.state === "sent" && !sent.safe && !sent.resumable) {
    return fallback("unknown", `Belay stopped after it had sent ${call.name}, and before the reply came`);
  }
  if (sent?.state === "question" && !sent.resumable && runtime.isWaiting()) throw new Paused();
  if (!tool) return missing(call, ctx);
  if (call.malformed !== undefined) {
    return fallback("invalid", `The arguments of ${call.name} are not a JSON object: ${abridge(call.malformed, 200)}`);
  }
  const args = tool.parse(call.arguments);
  if (!args.ok) return fallback("invalid", `The arguments do not fit the schema of ${call.name}: ${args.problem}`);
  return (await seekApproval(call, tool, args.value, ctx)) ?? send(call, tool, args.value, ctx, refresh);
}

function missing({ id, name }: ToolCall, ctx: ToolContext): SettledResult {
  const sent = ctx[RUNTIME].sent(id);
  if (sent && !sent.safe && sent.state !== "not_run") {
    return fallback("unknown", `${name} had begun, and cannot go on because the tool is no longer there`);
  }
  const down = ctx[RUNTIME].gaps().find(({ server, callId }) => !callId && server && name.startsWith(`${server}__`));
  if (down)
    return fallback("unavailable", `${name} was not sent, because server "${down.server}" is down: ${down.reason}`);
  return fallback("invalid", `There is no tool named "${abridge(name, 100)}"`);
}

/** Middleware, a schema or an approval rule threw. That fails the call, not the run. */
function resultOfThrow(error: unknown, { id, name }: ToolCall, ctx: ToolContext): SettledResult {
  if (isUnwinding(error) || hasCode(error, "store_unavailable")) throw error;
  const sent = ctx[RUNTIME].sent(id);
  if (!sent || sent.state === "not_run") return { outcome: "error", text: `${name} was not sent: ${messageOf(error)}` };
  const cause = `${name} was sent, but its result could not be handled: ${messageOf(error)}`;
  return sent.safe ? { outcome: "error", text: cause } : fallback("unknown", cause);
}

function storable(result: SettledResult): SettledResult {
  if (typeof result?.text !== "string") throw new TypeError("tool middleware must return a result that has `text`");
  return { ...result, outcome: result.outcome ?? "ok", data: asStored(result.data) };
}

function contextFor(callId: string, outer: RunContext): ToolContext {
  const ctx = outer[RUNTIME].forCall(callId);
  const runtime = ctx[RUNTIME];
  return {
    ...ctx,
    callId,
    resumed: runtime.sent(callId)?.asked ?? false,
    progress: ({ progress, total, message }) =>
      runtime.publish({ type: "tool.progress", callId, progress, total, message }),
  };
}
