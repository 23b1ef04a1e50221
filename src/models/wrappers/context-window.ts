import { BelayError, hasCode } from "../../core/errors.ts";
import { type ContextWindow, defineModel, type Model, withGaps } from "../../core/model.ts";
import { BYTES_PER_TOKEN } from "../../core/usage.ts";
import type { Sizes } from "../provider.ts";
import type { ModelSettings } from "../settings.ts";
import { fitRequest, requestBytes } from "./fit-request.ts";

/** A learned size expires, because it rests on one thread's text, and the server may since have been given more room. */
const REMEMBER_MS = 3_600_000;
const MAX_CUTS = 10;

/** A context window whose size is configured, or is learned from the server's refusals. */
export class LearningWindow implements ContextWindow {
  readonly compaction: boolean;
  readonly outputTokens: number;
  readonly #configured: number;
  #learned = { bytes: 0, until: 0 };

  constructor({ contextTokens = Infinity, maxOutputTokens = 4096, compaction = true }: ModelSettings) {
    this.compaction = compaction;
    this.outputTokens = maxOutputTokens;
    this.#configured = (contextTokens - Math.min(maxOutputTokens, contextTokens / 4)) * BYTES_PER_TOKEN;
  }

  get bytes(): number {
    return Date.now() < this.#learned.until ? this.#learned.bytes : this.#configured;
  }

  learn(bytes: number): void {
    this.#learned = { bytes: Math.min(bytes, this.bytes), until: Date.now() + REMEMBER_MS };
  }
}

/** Shortens each request to the context window, unless its sender has asked to do that itself. */
export function withContextWindow(model: Model, sizes: Sizes, window: LearningWindow): Model {
  return defineModel({
    ...model,
    async *stream(whole) {
      let maxBytes = window.bytes;
      let { request, gaps } = fitRequest(whole, maxBytes, sizes);
      if (whole.onOverflow && gaps.length > 0) {
        whole.onOverflow(maxBytes / requestBytes(whole, sizes));
        throw new BelayError("context_overflow", "the request is longer than the context window");
      }
      // The note about what was left out is not counted, so that it cannot make a shorter request look longer.
      const sizeNow = (): number => requestBytes({ ...whole, messages: request.messages }, sizes);
      for (let cuts = 0; ; cuts++) {
        try {
          for await (const event of model.stream(request)) {
            // Only a size that worked is remembered, so that one hopeless request does not shrink everyone's window.
            if (event.type === "done" && cuts > 0) window.learn(Math.max(maxBytes, sizeNow()));
            yield event.type === "done" ? withGaps(event, gaps) : event;
          }
          return;
        } catch (error) {
          if (!hasCode(error, "context_overflow")) throw error;
          whole.onOverflow?.(shareToKeep(error, cuts));
          if (whole.onOverflow) throw error;
          const refusedBytes = sizeNow();
          maxBytes = Math.floor(refusedBytes * shareToKeep(error, cuts));
          ({ request, gaps } = fitRequest(whole, maxBytes, sizes));
          if (cuts === MAX_CUTS || sizeNow() >= refusedBytes) throw staysTooLong(error);
        }
      }
    },
  });
}

/** How much of a refused request to keep. It goes by the provider's figures if there are any, and later cuts are larger. */
function shareToKeep({ details: { share } }: BelayError, earlierCuts: number): number {
  if (typeof share === "number") return Math.min(share * 0.85, earlierCuts === 0 ? 1 : 0.5);
  return earlierCuts === 0 ? 0.75 : 0.5;
}

function staysTooLong({ message, details }: BelayError): BelayError {
  const advice = "Shorten the message, offer fewer tools, or use a model with a larger context window.";
  return new BelayError("context_overflow", `the request stays too long. ${advice} (${message})`, { details });
}
