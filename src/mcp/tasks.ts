import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { Paused } from "../core/context.ts";
import { hasCode } from "../core/errors.ts";
import { DEFAULT_TOOL_TIMEOUT_MS, type ToolContext } from "../core/tool.ts";
import { untilAborted, waitAtMost } from "../util/abort.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { abridge } from "../util/text.ts";
import { askPerson, questionsOf } from "./ask-person.ts";
import { errorReplyIn, Failure } from "./failure.ts";
import type { RemoteTool } from "./listing.ts";
import { type CallPurpose, PendingCall } from "./pending-calls.ts";
import {
  type HeldRequests,
  hold,
  type Requester,
  release,
  replyOrQuestion,
  rethrowAsBegun,
  type SentRequest,
  unusable,
} from "./requests.ts";

// A server may answer a call with a task, which is polled until it ends. Under revision 2026-07-28 a poll brings the
// questions and the result. Under 2025-11-25 they come on a `tasks/result` request, which stays open until the end.

const POLL_MS = { min: 100, usual: 1000 };
/** A server may be out of reach for this share of the time-out. Giving up before the time-out keeps the reason. */
const OUTAGE_SHARE = 0.6;
/** JSON-RPC's "invalid params" and "method not found", which mean that the server does not know the task. */
const UNKNOWN_TASK = [-32602, -32601];
const CANCEL_MS = 2000;
const MAX_QUOTE = 400;

const interval = z.number().optional().catch(undefined);
const object = z.custom<JsonObject>(isObject).optional().catch(undefined);

const taskSchema = z.object({
  status: z.enum(["working", "input_required", "completed", "failed", "cancelled"]),
  resultType: z.unknown().optional(),
  statusMessage: z.string().optional().catch(undefined),
  pollIntervalMs: interval,
  pollInterval: interval,
  inputRequests: object,
  result: object,
  error: object,
});

type Task = z.infer<typeof taskSchema>;

/** The task that a server has made of a call, if `result` is one. */
export function taskIn(result: JsonObject, tool: RemoteTool): (JsonObject & { taskId: string }) | undefined {
  const task = result.resultType === "task" ? result : tool.runsAsTask && result.task;
  if (!isObject(task)) return undefined;
  if (typeof task.taskId !== "string") throw unusable(tool, "began a task, but did not give its id");
  return { ...task, taskId: task.taskId };
}

/** How long the server of a task may be out of reach. */
export function outageLimitMs(timeoutMs: number = DEFAULT_TOOL_TIMEOUT_MS): number {
  return timeoutMs * OUTAGE_SHARE;
}

/** Whether a reply came, and asking again would bring no better one. */
function isUnusable(error: unknown): boolean {
  return hasCode(error, "tool_may_have_run") && !error.retryable;
}

/** Follows one task to its result. It never sends the call, so it may be entered again after a pause or a restart. */
export class TaskFollower {
  readonly #timeoutMs: number;
  /** The keys of the questions that were answered, each with the error if the server refused the answer. */
  readonly #answered = new Map<string, unknown>();
  /** The open `tasks/result` request. */
  #open: SentRequest | undefined;

  constructor(
    private readonly taskId: string,
    private readonly tool: RemoteTool,
    private readonly ctx: ToolContext,
    private readonly requester: Requester,
    private readonly held: HeldRequests,
  ) {
    this.#timeoutMs = tool.timeoutMs ?? DEFAULT_TOOL_TIMEOUT_MS;
    this.#open = release(held, ctx);
  }

  /** `created` is the server's answer to the call, if that has only just come. Throws `Paused` at a question. */
  async result(created?: JsonObject): Promise<JsonObject> {
    const { ctx } = this;
    try {
      if (created) await ctx.recordTask?.(this.taskId);
      if (created?.status === "working") await this.#pause(taskSchema.parse(created));
      return await this.#follow();
    } catch (error) {
      if (error instanceof Paused && this.#open) hold(this.held, this.tool, ctx, this.#open);
      else this.#open?.call.abort(new Failure("unusable", "had not answered when the call was ended"));
      // A shutdown or a takeover also aborts the call, and the task must then go on for the next process to follow.
      if (hasCode(ctx.signal.reason, "tool_may_have_run") || ctx.hasResult?.()) this.#cancel();
      rethrowAsBegun(error);
    }
  }

  async #follow(): Promise<JsonObject> {
    for (let polls = 1; ; polls++) {
      const task = await this.#poll();
      const { status, statusMessage, result, error, inputRequests } = task;
      const isModern = (task.resultType ?? error ?? inputRequests) !== undefined;
      // This extends the call's deadline, as the server's own progress does.
      this.ctx.progress({ progress: polls, message: statusMessage });
      if (status === "completed" && result) return result;
      if (status === "cancelled" || (isModern && (status === "failed" || status === "completed")))
        throw this.#ended(task);
      if (isModern) await this.#answer(questionsOf(inputRequests));
      else if (status !== "working") this.#open ??= this.#start("tasks/result", { taskId: this.taskId });
      const fetched = await this.#pause(task);
      if (fetched) return fetched;
    }
  }

  async #poll(): Promise<Task> {
    const task = taskSchema.safeParse(await this.#request("tasks/get")).data;
    if (!task) throw unusable(this.tool, "gave no status for its task");
    return task;
  }

  /** Waits until the next poll is due. Gives the result if the open request brings it meanwhile. */
  async #pause({ pollIntervalMs, pollInterval }: Task): Promise<JsonObject | undefined> {
    const { ctx, tool } = this;
    const ms = Math.max(POLL_MS.min, Math.min(pollIntervalMs ?? pollInterval ?? POLL_MS.usual, this.#timeoutMs / 3));
    if (!this.#open) return sleep(ms, undefined, { signal: ctx.signal });
    const { call, reply } = this.#open;
    const { questions } = call;
    const wait = new AbortController();
    const news = new Promise<{ result?: JsonObject; failure?: unknown }>((resolve) => {
      reply.then(
        (result) => resolve({ result }),
        (failure: unknown) => resolve({ failure }),
      );
      call.onQuestion = () => resolve({});
      sleep(questions.length > 0 ? 0 : ms, {}, { signal: wait.signal }).then(resolve, resolve);
    });
    const { result, failure } = await untilAborted(news, ctx.signal).finally(() => wait.abort());
    if (result || failure) this.#open = undefined;
    if (isUnusable(failure)) throw failure;
    // After any other failure, the request is opened again once a poll has worked.
    if (failure) return sleep(ms, undefined, { signal: ctx.signal });
    const [question] = questions;
    if (result || !question) return result;
    question.answer(await askPerson(ctx, `mcp-task-${question.id}`, tool, question.params));
    questions.shift();
    return undefined;
  }

  /** A poll may still show a question that has been answered, so each key is answered once. */
  async #answer(questions: JsonObject): Promise<void> {
    for (const [key, params] of Object.entries(questions)) {
      if (this.#answered.get(key)) throw this.#answered.get(key);
      if (this.#answered.has(key)) continue;
      const inputResponses = { [key]: await askPerson(this.ctx, `mcp-task-${key}`, this.tool, params) };
      this.#answered.set(key, undefined);
      // A task that has ended meanwhile may refuse the answer, so the refusal counts only if the question stays.
      await this.#request("tasks/update", { inputResponses }).catch((error: unknown) => this.#answered.set(key, error));
    }
  }

  /** Sends a request about the task, and sends it again while the server is out of reach. */
  async #request(method: string, params: JsonObject = {}): Promise<JsonObject | undefined> {
    const { signal } = this.ctx;
    const giveUpAt = performance.now() + outageLimitMs(this.#timeoutMs);
    for (let ms = POLL_MS.min; ; ms = Math.min(ms * 2, POLL_MS.usual)) {
      signal.throwIfAborted();
      try {
        return await replyOrQuestion(this.#start(method, { asksNothing: true }, params), this.ctx);
      } catch (error) {
        // Any other error reply may come from a gateway whose server is restarting.
        const reply = errorReplyIn(error);
        const isFinal =
          (reply ? UNKNOWN_TASK.includes(reply.code) : isUnusable(error)) || performance.now() + ms > giveUpAt;
        if (isFinal || !hasCode(error, "tool_not_run", "tool_may_have_run")) throw error;
        if (error.details.stale) await this.requester.refresh(error.details.stale);
        await sleep(ms, undefined, { signal });
      }
    }
  }

  #start(method: string, about: CallPurpose, params: JsonObject = {}): SentRequest {
    const call = new PendingCall(this.ctx, about);
    const reply = this.requester.request(call, method, { taskId: this.taskId, ...params });
    // Nobody waits for the reply while the run is paused, or after a cancellation.
    reply.catch(() => {});
    return { call, reply };
  }

  #cancel(): void {
    const { call, reply } = this.#start("tasks/cancel", { asksNothing: true });
    void waitAtMost(reply, CANCEL_MS).then(
      (hasEnded) => hasEnded || call.abort(new Failure("unusable", "did not answer")),
    );
  }

  /** The task may have done part of its work, so a write is left `unknown`. */
  #ended({ status, statusMessage, error }: Task): Error {
    const why = [statusMessage, error && encodeJson(error)].filter(Boolean).join(" ");
    return unusable(
      this.tool,
      `gave no result, and ended the task as ${status}${why && `: ${abridge(why, MAX_QUOTE)}`}`,
    );
  }
}
