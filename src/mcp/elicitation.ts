import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { isUnwinding } from "../core/context.ts";
import { BelayError, hasCode, messageOf } from "../core/errors.ts";
import type { ToolContext } from "../core/tool.ts";
import { MAX_TIMER_MS } from "../util/abort.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { LongInteger } from "../util/json-text.ts";
import { retry } from "../util/retry.ts";
import { Failure } from "./failure.ts";
import type { RemoteTool } from "./listing.ts";
import { PendingCall } from "./pending-calls.ts";

// A server may need a person's answer before it can finish a call. Under revision 2026-07-28 it replies
// `input_required`, and the call is sent again with the answers. An older server sends its question while the call's
// request stays open. Either way, each set of questions is one round, and the run pauses until it is answered.

const MAX_ROUNDS = 32;
/** The pause before a round that asks nothing is followed up. */
const POLL_MS = 250;
const ROUND_RETRIES = 4;
const ROUND_RETRY_BUDGET_MS = 15_000;
/** How long an older server's request is held open for a person, on top of the entry's `approvalExpiresMs`. */
const HOLD_MS = 60 * 60_000;

/** What a server needs before it can finish a call. It is logged, so that it outlasts the process. */
interface Round {
  questions: JsonObject;
  requestState?: string;
  /** Set under the older protocol, where the call's request is still open and waits for the answer. */
  live?: true;
}

interface AnsweredRound extends Round {
  answers: Record<string, JsonObject>;
}

interface SentRequest {
  call: PendingCall;
  reply: Promise<JsonObject>;
}

/** The open requests to older servers whose runs are paused at a question, by tenant, thread and call. */
export type HeldRequests = Map<string, SentRequest & { timer: NodeJS.Timeout }>;

/** How one call reaches its server. */
interface Sender {
  /** Sends the call once. `continuation` holds the parameters of a round after the first. */
  send(call: PendingCall, continuation: JsonObject | undefined): Promise<JsonObject>;
  /** Replaces the connection, given the `details.stale` of its failure. */
  refresh(stale: unknown): Promise<void>;
}

/** Takes one call of a tool through the server's rounds of questions, if it has any, to its result. */
export class CallRounds {
  constructor(
    private readonly tool: RemoteTool,
    private readonly ctx: ToolContext,
    private readonly sender: Sender,
    private readonly held: HeldRequests,
  ) {}

  /** Throws `Paused` at a question. When the call is entered again, the rounds so far come from the log. */
  async result(): Promise<JsonObject> {
    const { tool, ctx } = this;
    let last: AnsweredRound | undefined;
    for (let count = 0; count < MAX_ROUNDS; count++) {
      const key = `mcp-round-${count}`;
      let round = ctx.resumed ? await loggedRound(ctx, key) : undefined;
      if (!round) {
        const step = await (last ? this.#nextWithRetries(last) : this.#next());
        if ("result" in step) return step.result;
        round = step;
        await ctx.once(key, () => step);
      }
      last = { ...round, answers: {} };
      for (const [name, params] of Object.entries(round.questions)) {
        last.answers[name] = await askPerson(ctx, `${key}-${name}`, tool, params).catch(rethrowAsBegun);
      }
    }
    throw unusable(tool, `still had no result after ${MAX_ROUNDS} rounds of questions`);
  }

  /** A later round that is refused is sent again from here, because a retry of the whole call would repeat the first. */
  #nextWithRetries(last: AnsweredRound): Promise<Round | { result: JsonObject }> {
    const { retries = ROUND_RETRIES } = this.tool.entry;
    const beforeRetry = async ({ code, details: { stale } }: BelayError): Promise<boolean> => {
      if (code !== "tool_not_run" || (retries === 0 && !stale)) return false;
      if (stale) await this.sender.refresh(stale);
      return true;
    };
    const policy = { retries: retries || 1, budgetMs: ROUND_RETRY_BUDGET_MS, signal: this.ctx.signal, beforeRetry };
    return retry(() => this.#next(last), policy).catch(rethrowAsBegun);
  }

  /** Gives the server the answers so far, and gets the result or the next questions. */
  async #next(last?: AnsweredRound): Promise<Round | { result: JsonObject }> {
    const sent = last?.live ? this.#answerHeld(last) : await this.#send(last);
    const result = await replyOrQuestion(sent, this.ctx);
    if (!result) {
      this.#hold(sent);
      return { live: true, questions: { live: sent.call.questions[0]?.params } };
    }
    if (result.resultType !== "input_required") return { result };
    const requests = Object.entries(isObject(result.inputRequests) ? result.inputRequests : {});
    const questions = requests.map(([name, request]) => [name, isObject(request) ? (request.params ?? null) : null]);
    const { requestState } = result;
    return { questions: Object.fromEntries(questions), ...(typeof requestState === "string" && { requestState }) };
  }

  async #send(last: AnsweredRound | undefined): Promise<SentRequest> {
    const hasAnswers = last !== undefined && Object.keys(last.answers).length > 0;
    if (last && !hasAnswers) await sleep(POLL_MS);
    if (this.ctx.signal.aborted) {
      throw new Failure("refused", "was not called: the call ended before it was sent").toToolError(this.tool.server);
    }
    const continuation = last && {
      ...(hasAnswers && { inputResponses: last.answers }),
      ...(last.requestState !== undefined && { requestState: last.requestState }),
    };
    const call = new PendingCall(this.ctx);
    return { call, reply: this.sender.send(call, continuation) };
  }

  get #heldKey(): string {
    return JSON.stringify([this.ctx.tenant, this.ctx.threadId, this.ctx.callId]);
  }

  #hold(sent: SentRequest): void {
    const { held } = this;
    const key = this.#heldKey;
    const giveUp = (): void => {
      held.delete(key);
      sent.call.abort(new Failure("unusable", "waited too long for an answer"));
    };
    const ms = Math.min(HOLD_MS + (this.tool.entry.approvalExpiresMs ?? 0), MAX_TIMER_MS);
    held.set(key, { ...sent, timer: setTimeout(giveUp, ms).unref() });
  }

  #answerHeld({ answers }: AnsweredRound): SentRequest {
    const { tool } = this;
    const sent = this.held.get(this.#heldKey);
    if (!sent) throw unusable(tool, "was disconnected while its question was open, so it never got the answer");
    this.held.delete(this.#heldKey);
    clearTimeout(sent.timer);
    sent.call.questions.shift()?.answer(answers.live ?? { action: "cancel" });
    // The call has begun, and only this request could finish it, so no failure of it may lead to a retry.
    const reply = sent.reply.catch((error: unknown) => {
      if (hasCode(error, "tool_may_have_run") && !error.retryable) throw error;
      throw unusable(tool, "did not finish the call after it had asked its question");
    });
    return { call: sent.call, reply };
  }
}

/** Once a server has accepted any round of a call, no later failure shows that the call did not run. */
export function rethrowAsBegun(error: unknown): never {
  if (isUnwinding(error) || hasCode(error, "tool_may_have_run", "store_unavailable")) throw error;
  const message = `the call had begun, and could not be continued: ${messageOf(error)}`;
  throw new BelayError("tool_may_have_run", message, { cause: error });
}

function unusable({ server }: RemoteTool, message: string): BelayError {
  return new Failure("unusable", message).toToolError(server);
}

/**
 * Gives the reply, or nothing as soon as an older server asks a question. `ctx` can abort the request only during this
 * wait, because the request must stay open when the run pauses.
 */
function replyOrQuestion({ call, reply }: SentRequest, ctx: ToolContext): Promise<JsonObject | undefined> {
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

const NOT_LOGGED = new Error("not logged");

/** Reads what `ctx.once` has logged under `key`. If there is nothing, the failing work makes sure that nothing is logged. */
async function loggedRound(ctx: ToolContext, key: string): Promise<Round | undefined> {
  try {
    return await ctx.once<Round>(key, () => Promise.reject(NOT_LOGGED));
  } catch (error) {
    if (error === NOT_LOGGED) return undefined;
    throw error;
  }
}

const fieldValue = z.union([z.string(), z.number(), z.instanceof(LongInteger), z.boolean(), z.array(z.string())]);

const formRequest = z.object({
  message: z.string(),
  requestedSchema: z.object({
    properties: z.record(z.string(), z.looseObject({ default: fieldValue.optional().catch(undefined) })).default({}),
    required: z.array(z.string()).default([]),
  }),
});

export function isForm(params: unknown): boolean {
  return formRequest.safeParse(params).success;
}

/** Pauses the run to put a form to a person, who answers with its fields or `{ "decline": true }`. Gives an `ElicitResult`. */
async function askPerson(ctx: ToolContext, key: string, tool: RemoteTool, params: unknown): Promise<JsonObject> {
  const form = formRequest.safeParse(params).data;
  if (!form) throw unusable(tool, "asked for a kind of input that Belay does not give");
  const { properties, required } = form.requestedSchema;
  const defaults = Object.fromEntries(
    Object.entries(properties).flatMap(([name, field]) => (field.default === undefined ? [] : [[name, field.default]])),
  );
  const decline = Object.hasOwn(properties, "decline") ? "_decline" : "decline";
  const { approverRole: role, approvalExpiresMs: afterMs } = tool.entry;
  const answer = await ctx.interrupt(key, {
    text: `Server "${tool.server}" asks, for ${tool.remoteName}: ${form.message}`,
    schema: {
      type: "object",
      properties: { ...properties, [decline]: { type: "boolean", description: "True to give no answer." } },
      // Without this, a refusal such as `{ "approved": false }` would pass for a filled-in form.
      additionalProperties: false,
      anyOf: [
        { required: required.filter((name) => !Object.hasOwn(defaults, name)) },
        { required: [decline], properties: { [decline]: { const: true } } },
      ],
    },
    role,
    expiry: afterMs ? { afterMs, answer: { [decline]: true } } : undefined,
  });
  const { [decline]: declined, ...fields } = z.record(z.string(), fieldValue).parse(answer);
  return declined ? { action: "decline" } : { action: "accept", content: { ...defaults, ...fields } };
}
