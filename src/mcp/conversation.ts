import { setTimeout as sleep } from "node:timers/promises";
import { isUnwinding } from "../core/context.ts";
import { BelayError, hasCode, messageOf } from "../core/errors.ts";
import type { ToolContext } from "../core/tool.ts";
import { MAX_TIMER_MS } from "../util/abort.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { retry } from "../util/retry.ts";
import { elicit, type FormAnswer } from "./elicitation.ts";
import { Failure } from "./failure.ts";
import { Flight } from "./flights.ts";
import type { RemoteTool } from "./listing.ts";

const MAX_ROUNDS = 32;
const POLL_MS = 250;
const ROUND_RETRIES = 4;
const ROUND_RETRY_BUDGET_MS = 15_000;
/** How long an older server's request is held open for a person, unless the entry gives an expiry. */
const HOLD_MS = 60 * 60_000;

/** What a server needs before it can finish a call. It is logged, so that it outlasts the process. */
interface Round {
  questions: JsonObject;
  requestState?: string;
  /** The older protocol: the call is still open, and waits for the answer. */
  live?: true;
}

interface Answered extends Round {
  answers: Record<string, FormAnswer>;
}

interface Sent {
  flight: Flight;
  reply: Promise<JsonObject>;
}

/** How one call reaches its server. */
export interface Sender {
  /** Sends the call once, with the parameters that continue it if there are any. */
  send(continuation: JsonObject, flight: Flight): Promise<JsonObject>;
  /** Replaces the connection, given the `details.stale` of its failure. */
  refresh(stale: unknown): Promise<void>;
}

/** Sees calls through to their results, by way of any questions that the server has for a person. */
export class Conversations {
  /** Open calls of the older protocol whose runs are paused. */
  readonly #held = new Map<string, Sent & { timer: NodeJS.Timeout }>();

  /** Throws `Paused` at a question. When the call is entered again, the rounds so far come from the log. */
  async hold(tool: RemoteTool, ctx: ToolContext, sender: Sender): Promise<JsonObject> {
    let last: Answered | undefined;
    for (let count = 0; count < MAX_ROUNDS; count++) {
      const key = `mcp-round-${count}`;
      let round = ctx.resumed ? await recall(ctx, key) : undefined;
      if (!round) {
        const advance = (): Promise<Round | { result: JsonObject }> => this.#advance(tool, ctx, sender, last);
        const step = await (last ? laterRound(tool, ctx, sender, advance) : advance());
        if ("result" in step) return step.result;
        round = step;
        await ctx.once(key, () => step);
      }
      last = { ...round, answers: {} };
      for (const [name, params] of Object.entries(round.questions)) {
        last.answers[name] = await elicit(ctx, `${key}-${name}`, tool, params).catch(rethrowAsBegun);
      }
    }
    throw new Failure("unusable", `still had no result after ${MAX_ROUNDS} rounds of questions`).toToolError(
      tool.server,
    );
  }

  async #advance(
    tool: RemoteTool,
    ctx: ToolContext,
    sender: Sender,
    last?: Answered,
  ): Promise<Round | { result: JsonObject }> {
    const id = JSON.stringify([ctx.tenant, ctx.threadId, ctx.callId]);
    const sent = last?.live ? this.#takeUp(id, tool, last) : await begin(tool, ctx, sender, last);
    const result = await replyOrQuestion(sent, ctx);
    if (!result) {
      const timer = setTimeout(
        () => {
          this.#held.delete(id);
          sent.flight.abort(new Failure("unusable", "waited too long for an answer"));
        },
        Math.min(HOLD_MS + (tool.entry.approvalExpiresMs ?? 0), MAX_TIMER_MS),
      );
      this.#held.set(id, { ...sent, timer: timer.unref() });
      return { live: true, questions: { live: sent.flight.questions[0]?.params } };
    }
    if (result.resultType !== "input_required") return { result };
    const requests = Object.entries(isObject(result.inputRequests) ? result.inputRequests : {});
    return {
      questions: Object.fromEntries(
        requests.map(([name, request]) => [name, isObject(request) ? (request.params ?? null) : null]),
      ),
      ...(typeof result.requestState === "string" && { requestState: result.requestState }),
    };
  }

  #takeUp(id: string, tool: RemoteTool, { answers }: Answered): Sent {
    const lost = new Failure("unusable", "was disconnected while its question was open, so it never got the answer");
    const held = this.#held.get(id);
    if (!held) throw lost.toToolError(tool.server);
    this.#held.delete(id);
    clearTimeout(held.timer);
    held.flight.questions.shift()?.answer(answers.live ?? { action: "cancel" });
    // The call has begun, and only this request could finish it.
    const reply = held.reply.catch((error: unknown) => {
      const gone = new Failure("unusable", "did not finish the call after it had asked its question");
      throw hasCode(error, "tool_may_have_run") && !error.retryable ? error : gone.toToolError(tool.server);
    });
    return { flight: held.flight, reply };
  }
}

/**
 * Sends a round that follows one which the server accepted. If it is turned away, it is sent again from here, since
 * the retry of a whole call would begin at the first round.
 */
async function laterRound<T>(tool: RemoteTool, ctx: ToolContext, sender: Sender, send: () => Promise<T>): Promise<T> {
  const { retries = ROUND_RETRIES } = tool.entry;
  const beforeRetry = async ({ code, details: { stale } }: BelayError): Promise<boolean> => {
    if (code !== "tool_not_run" || (retries === 0 && !stale)) return false;
    if (stale) await sender.refresh(stale);
    return true;
  };
  const policy = { retries: retries || 1, budgetMs: ROUND_RETRY_BUDGET_MS, signal: ctx.signal, beforeRetry };
  return retry(send, policy).catch(rethrowAsBegun);
}

/** Once a server has accepted any round of a call, no later failure shows that the call did not run. */
export function rethrowAsBegun(error: unknown): never {
  if (isUnwinding(error) || hasCode(error, "tool_may_have_run", "store_unavailable")) throw error;
  const message = `the call had begun, and could not be continued: ${messageOf(error)}`;
  throw new BelayError("tool_may_have_run", message, { cause: error });
}

async function begin(tool: RemoteTool, ctx: ToolContext, sender: Sender, last: Answered | undefined): Promise<Sent> {
  const hasAnswers = last !== undefined && Object.keys(last.answers).length > 0;
  if (last && !hasAnswers) await sleep(POLL_MS);
  if (ctx.signal.aborted)
    throw new Failure("refused", "was not called: the call ended before it was sent").toToolError(tool.server);
  const continuation = {
    ...(hasAnswers && { inputResponses: last.answers }),
    ...(last?.requestState !== undefined && { requestState: last.requestState }),
  };
  const flight = new Flight(ctx);
  flight.isAccepted = last !== undefined;
  return { flight, reply: sender.send(continuation, flight) };
}

/** The reply, or nothing as soon as the server has a live question. Only meanwhile does `ctx` govern the flight. */
function replyOrQuestion({ flight, reply }: Sent, ctx: ToolContext): Promise<JsonObject | undefined> {
  const abort = (): void => {
    const timedOut = hasCode(ctx.signal.reason, "tool_may_have_run");
    flight.abort(
      timedOut
        ? new Failure("faulty", "did not answer in time")
        : new Failure("unusable", "had not answered when the call was ended"),
    );
  };
  return new Promise<JsonObject | undefined>((resolve, reject) => {
    reply.then(resolve, reject);
    flight.onProgress = (progress) => ctx.progress(progress);
    flight.onQuestion = () => resolve(undefined);
    ctx.signal.addEventListener("abort", abort);
    if (ctx.signal.aborted) abort();
    else if (flight.questions.length > 0) resolve(undefined);
  }).finally(() => {
    flight.onProgress = undefined;
    ctx.signal.removeEventListener("abort", abort);
  });
}

const NOT_LOGGED = new Error("not logged");

/** What `ctx.once` has logged under `key`, without logging anything if there is nothing. */
async function recall(ctx: ToolContext, key: string): Promise<Round | undefined> {
  try {
    return await ctx.once<Round>(key, () => Promise.reject(NOT_LOGGED));
  } catch (error) {
    if (error === NOT_LOGGED) return undefined;
    throw error;
  }
}
