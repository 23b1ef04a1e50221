import { setTimeout as sleep } from "node:timers/promises";
import { type BelayError, hasCode } from "../core/errors.ts";
import type { ToolContext } from "../core/tool.ts";
import type { JsonObject } from "../util/json.ts";
import { retry } from "../util/retry.ts";
import { askPerson, PAGES_REQUIRED, questionsOf } from "./ask-person.ts";
import { Failure } from "./failure.ts";
import type { RemoteTool } from "./listing.ts";
import { PendingCall } from "./pending-calls.ts";
import {
  type HeldRequests,
  hold,
  release,
  replyOrQuestion,
  rethrowAsBegun,
  type Sender,
  type SentRequest,
  unusable,
} from "./requests.ts";

// A server may need a person's answer before it can finish a call. Under revision 2026-07-28 it replies
// `input_required`, and the call is sent again with the answers. An older server sends its question while the call's
// request stays open. Either way, each set of questions is one round, and the run pauses until it is answered.

const MAX_ROUNDS = 32;
/** A round that asks nothing means "not yet". The pause before it is followed up doubles each time. */
const POLL_MS = { first: 250, max: 2000 };
const ROUND_RETRIES = 4;
const ROUND_RETRY_BUDGET_MS = 15_000;

const DECLINED = {
  isError: true,
  content: [{ type: "text", text: "The server did not run the call, because the person declined to open its page." }],
};

/** What a server needs before it can finish a call. It is logged, so that it outlasts the process. */
interface Round {
  questions: JsonObject;
  requestState?: string;
  /** Set under the older protocol, where the call's request is still open and waits for the answer. */
  live?: true;
  /** Set if an older server has refused the call until a person has been to its pages. The call is then sent anew. */
  refused?: true;
}

type Step = Round | { result: JsonObject };

interface AnsweredRound extends Round {
  answers: Record<string, JsonObject>;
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
        const step = await this.#untilQuestionOrResult(last);
        if ("result" in step) return step.result;
        round = step;
        await ctx.once(key, () => step);
      }
      last = { ...round, answers: {} };
      for (const [name, params] of Object.entries(round.questions)) {
        last.answers[name] = await askPerson(ctx, `${key}-${name}`, tool, params).catch(rethrowAsBegun);
        if (round.refused && last.answers[name].action !== "accept") return DECLINED;
      }
    }
    throw unusable(tool, `still had no result after ${MAX_ROUNDS} rounds of questions`);
  }

  /** Polls are not logged, since nothing resumes from them, and only the call's time-out limits their number. */
  async #untilQuestionOrResult(last: AnsweredRound | undefined): Promise<Step> {
    const { signal } = this.ctx;
    let step = await (last ? this.#nextWithRetries(last) : this.#next());
    for (let ms = POLL_MS.first; isPoll(step); ms = Math.min(ms * 2, POLL_MS.max)) {
      // With no state to hand back, the next round would be the first one over again.
      if (step.requestState === undefined && !this.tool.safe)
        throw unusable(this.tool, "asked for another round, but gave neither a question nor a state");
      await sleep(ms, undefined, { signal }).catch(rethrowAsBegun);
      step = await this.#nextWithRetries({ ...step, answers: {} });
    }
    return step;
  }

  /** A later round that is refused is sent again from here, because a retry of the whole call would repeat the first. */
  #nextWithRetries(last: AnsweredRound): Promise<Step> {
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
  async #next(last?: AnsweredRound): Promise<Step> {
    const sent = last?.live ? this.#answerHeld(last) : this.#send(last);
    const result = await replyOrQuestion(sent, this.ctx);
    if (!result) {
      hold(this.held, this.tool, this.ctx, sent);
      return { live: true, questions: { live: sent.call.questions[0]?.params } };
    }
    if (result.resultType === PAGES_REQUIRED) return { refused: true, questions: questionsOf(result.inputRequests) };
    if (result.resultType !== "input_required") return { result };
    const { inputRequests, requestState } = result;
    return {
      questions: questionsOf(inputRequests),
      ...(typeof requestState === "string" && { requestState }),
    };
  }

  #send(last: AnsweredRound | undefined): SentRequest {
    const hasAnswers = last !== undefined && !last.refused && Object.keys(last.answers).length > 0;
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

  #answerHeld({ answers }: AnsweredRound): SentRequest {
    const { tool } = this;
    const sent = release(this.held, this.ctx);
    if (!sent) throw unusable(tool, "was disconnected while its question was open, so it never got the answer");
    sent.call.questions.shift()?.answer(answers.live ?? { action: "cancel" });
    // The call has begun, and only this request could finish it, so no failure of it may lead to a retry.
    const reply = sent.reply.catch((error: unknown) => {
      if (hasCode(error, "tool_may_have_run") && !error.retryable) throw error;
      throw unusable(tool, "did not finish the call after it had asked its question");
    });
    return { call: sent.call, reply };
  }
}

function isPoll(step: Step): step is Round {
  return "questions" in step && Object.keys(step.questions).length === 0;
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
