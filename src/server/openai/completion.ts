import type { Reply } from "../../core/events.ts";
import type { Gap } from "../../core/gap.ts";
import type { Logger } from "../../core/logger.ts";
import type { Framing } from "../event-stream.ts";
import { problemOf } from "../problem.ts";
import type { Replies } from "../replies.ts";
import { answerOf, notesOn } from "../reply-text.ts";
import { dataFrame } from "../send.ts";
import { AppendOnlyText } from "./append-only-text.ts";
import { failureOf, openAiError } from "./errors.ts";

type Whole = Replies["OpenAiCompletion"];

/** One run as a chat completion, whole or in chunks. */
export class Completion {
  readonly #head: Pick<Whole, "id" | "created" | "model">;

  /** `gaps` are those of the request, which the run knows nothing of. `address` is the service's. */
  constructor(
    runId: string,
    model: string,
    private readonly gaps: readonly Gap[],
    private readonly address: string,
  ) {
    this.#head = { id: `chatcmpl-${runId}`, created: Math.floor(Date.now() / 1000), model };
  }

  /** For a run that completed or paused. */
  whole(reply: Reply): Whole {
    const { notes, usage, belay } = this.#ending(reply);
    const content = [answerOf(reply), ...notes].filter(Boolean).join("\n\n");
    const message = { role: "assistant", content, refusal: null } as const;
    const choice = { index: 0, message, logprobs: null, finish_reason: "stop" } as const;
    return { ...this.#head, object: "chat.completion", choices: [choice], usage, belay };
  }

  /** A stream that fails ends with an error, and with neither a finish reason nor `[DONE]`. */
  framing(includeUsage: boolean, logger: Logger): Framing {
    const text = new AppendOnlyText();
    const head = { ...this.#head, object: "chat.completion.chunk", usage: includeUsage ? null : undefined };
    const chunk = (delta: object, finish_reason: "stop" | null = null, more?: object): string =>
      dataFrame({ ...head, choices: [{ index: 0, delta, logprobs: null, finish_reason }], ...more });
    const say = (content: string): string => content && chunk({ content });
    const end = (reply: Reply): string => {
      const failure = failureOf(reply);
      if (failure) return dataFrame(openAiError(failure));
      const { notes, usage, belay } = this.#ending(reply);
      const totals = includeUsage ? dataFrame({ ...head, choices: [], usage }) : "";
      return `${say(text.end(answerOf(reply), notes))}${chunk({}, "stop", { belay })}${totals}data: [DONE]\n\n`;
    };
    return {
      start: chunk({ role: "assistant", content: "" }),
      event: (event) => (event.type === "run.finished" ? end(event) : say(text.add(event))),
      error: (error) => dataFrame(openAiError(problemOf(error, logger))),
    };
  }

  #ending(reply: Reply): Pick<Whole, "usage" | "belay"> & { notes: string[] } {
    const { threadId, runId, status, interrupts, usage } = reply;
    const { inputTokens: input, outputTokens: output, cachedInputTokens, reasoningTokens } = usage;
    const { costUsd, unpricedTokens, estimatedTokens } = usage;
    const gaps = [...this.gaps, ...reply.gaps];
    return {
      notes: notesOn({ ...reply, gaps }, this.address),
      usage: {
        prompt_tokens: input,
        completion_tokens: output,
        total_tokens: input + output,
        ...(cachedInputTokens && { prompt_tokens_details: { cached_tokens: cachedInputTokens } }),
        ...(reasoningTokens && { completion_tokens_details: { reasoning_tokens: reasoningTokens } }),
      },
      belay: { threadId, runId, status, gaps, interrupts, costUsd, unpricedTokens, estimatedTokens },
    };
  }
}
