import { isUnwinding } from "../core/context.ts";
import { BelayError, hasCode, messageOf } from "../core/errors.ts";
import type { ToolContext } from "../core/tool.ts";
import { MAX_TIMER_MS } from "../util/abort.ts";
import type { JsonObject } from "../util/json.ts";
import { Failure } from "./failure.ts";
import type { RemoteTool } from "./listing.ts";
import type { PendingCall } from "./pending-calls.ts";

// One call of a tool may take several requests: rounds of questions, or the polls of a task. This is what they share.

/** How long an older server's request is held open for a person, on top of the entry's `approvalExpiresMs`. */
const HOLD_MS = 60 * 60_000;

/** How one call reaches its server. */
export interface Sender extends Requester {
  /** Sends the call once. `continuation` holds the parameters of a round after the first. */
  send(call: PendingCall, continuation: JsonObject | undefined): Promise<JsonObject>;
}

export interface Requester {
  /** Sends a request other than `tools/call` once, which must be harmless to repeat. It throws for an error reply too. */
  request(call: PendingCall, method: string, params: JsonObject): Promise<JsonObject>;
  /** Replaces the connection, given the `details.stale` of its failure. */
  refresh(stale: unknown): Promise<void>;
}

export interface SentRequest {
  call: PendingCall;
  reply: Promise<JsonObject>;
}

/** The open requests to older servers whose runs are paused at a question, by tenant, thread and call. */
export type HeldRequests = Map<string, SentRequest & { timer: NodeJS.Timeout }>;

function keyOf({ tenant, threadId, callId }: ToolContext): string {
  return JSON.stringify([tenant, threadId, callId]);
}

/** Keeps a request open while its run is paused. */
export function hold(held: HeldRequests, { entry }: RemoteTool, ctx: ToolContext, sent: SentRequest): void {
  const key = keyOf(ctx);
  const giveUp = (): void => {
    held.delete(key);
    sent.call.abort(new Failure("unusable", "waited too long for an answer"));
  };
  const ms = Math.min(HOLD_MS + (entry.approvalExpiresMs ?? 0), MAX_TIMER_MS);
  held.set(key, { ...sent, timer: setTimeout(giveUp, ms).unref() });
}

/** Takes back the request that `hold` kept for this call, if this process still has it. */
export function release(held: HeldRequests, ctx: ToolContext): SentRequest | undefined {
  const sent = held.get(keyOf(ctx));
  held.delete(keyOf(ctx));
  clearTimeout(sent?.timer);
  return sent;
}

/** Once a server has accepted any round of a call, no later failure shows that the call did not run. */
export function rethrowAsBegun(error: unknown): never {
  if (isUnwinding(error) || hasCode(error, "tool_may_have_run", "store_unavailable")) throw error;
  const message = `the call had begun, and could not be continued: ${messageOf(error)}`;
  throw new BelayError("tool_may_have_run", message, { cause: error });
}

export function unusable({ server }: RemoteTool, message: string): BelayError {
  return new Failure("unusable", message).toToolError(server);
}

/**
 * Gives the reply, or nothing as soon as an older server asks a question. `ctx` can abort the request only during this
 * wait, because the request must stay open when the run pauses.
 */
export function replyOrQuestion({ call, reply }: SentRequest, ctx: ToolContext): Promise<JsonObject | undefined> {
  const abort = (): void => {
    if (hasCode(ctx.signal.reason, "tool_may_have_run")) call.abort(new Failure("faulty", "did not answer in time"));
    else call.abort(new Failure("unusable", "had not answered when the call was ended"));
  };
  return new Promise<JsonObject | undefined>((resolve, reject) => {
    reply.then(resolve, reject);
    call.onProgress = (progress) => ctx.progress(progress);
    call.onQuestion = () => resolve(undefined);
    ctx.signal.addEventListener("abort", abort);
    if (ctx.signal.aborted) abort();
    else if (call.questions.length > 0) resolve(undefined);
  }).finally(() => {
    call.onProgress = undefined;
    ctx.signal.removeEventListener("abort", abort);
  });
}
