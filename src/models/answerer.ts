import { BelayError, hasCode } from "../core/errors.ts";
import type { ModelEvent, ModelRequest, ModelResponse } from "../core/model.ts";

/** How long a model that stayed unavailable is passed over, so that not every step waits for its retries. */
const REST_MS = 30_000;

/** Where an answer's text goes while it is written. */
export interface Live {
  text(text: string): void;
  /** Takes back the text so far, if there is any. */
  reset(): void;
}

/** A model as a plain async function, the form in which retries and fallbacks compose. */
export interface Answerer {
  readonly name: string;
  answer(request: ModelRequest, live: Live): Promise<ModelResponse>;
}

/** An answer as a stream of events. Text that piles up between reads is one event; leaving early ends the request. */
export async function* eventsOf(answerer: Answerer, request: ModelRequest): AsyncGenerator<ModelEvent> {
  const { signal } = request;
  signal?.throwIfAborted();
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  signal?.addEventListener("abort", abort, { once: true });

  const queue: (ModelEvent | { type: "failed"; error: unknown })[] = [];
  let wake: (() => void) | undefined;
  let spoken = false;
  let ended = false;
  const push = (event: (typeof queue)[number]): void => {
    const last = queue.at(-1);
    if (event.type === "text" && last?.type === "text") last.text += event.text;
    else queue.push(event);
    spoken = event.type === "text";
    ended = event.type === "done" || event.type === "failed";
    wake?.();
  };
  const live: Live = { text: (text) => push({ type: "text", text }), reset: () => spoken && push({ type: "reset" }) };
  answerer.answer({ ...request, signal: controller.signal }, live).then(
    (response) => push({ type: "done", ...response }),
    (error: unknown) => push({ type: "failed", error }),
  );

  try {
    for (;;) {
      signal?.throwIfAborted();
      const event = queue.shift();
      if (event?.type === "failed") throw event.error;
      if (event) yield event;
      else
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      if (event?.type === "done") return;
    }
  } finally {
    signal?.removeEventListener("abort", abort);
    if (!ended) abort();
  }
}

/** Asks `second` when `first` stays unavailable. A refusal is an answer of sorts, and is not passed on. */
export function withFallback(first: Answerer, second: Answerer): Answerer {
  let outage: { error: BelayError; until: number } | undefined;
  return {
    name: first.name,
    async answer(request, live) {
      let known = outage;
      if (!known || Date.now() >= known.until) {
        try {
          return await first.answer(request, live);
        } catch (error) {
          if (request.signal?.aborted || !hasCode(error, "model_unavailable")) throw error;
          known = outage = { error, until: Date.now() + REST_MS };
        }
      }
      try {
        const response = await second.answer(request, live);
        const caveat = `The fallback model "${response.model}" answered, in place of ${known.error.message}`;
        return { ...response, caveats: [caveat, ...(response.caveats ?? [])] };
      } catch (error) {
        // With both failing, the next request should try both.
        if (!request.signal?.aborted) outage = undefined;
        if (!(error instanceof BelayError)) throw error;
        throw new BelayError(error.code, `${known.error.message}; then the fallback, ${error.message}`, error);
      }
    },
  };
}
