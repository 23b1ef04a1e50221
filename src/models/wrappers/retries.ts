import { setTimeout as sleep } from "node:timers/promises";
import { BelayError } from "../../core/errors.ts";
import { defineModel, type Model } from "../../core/model.ts";
import type { ModelSettings } from "../settings.ts";

const DEFAULT_RETRIES = 3;
const FIRST_PAUSE_MS = 250;
const MAX_PAUSE_MS = 2000;
const MAX_RETRY_AFTER_MS = 60_000;

/** Asks again after a failure that may pass. It takes back the text of each failed attempt, so no other wrapper has to. */
export function withRetries(model: Model, settings: ModelSettings): Model {
  return defineModel({
    ...model,
    async *stream(request) {
      for (let retries = 0; ; retries++) {
        let hasText = false;
        try {
          for await (const event of model.stream(request)) {
            if (event.type !== "done") hasText = event.type === "text";
            yield event;
          }
          return;
        } catch (error) {
          request.signal?.throwIfAborted();
          if (hasText) yield { type: "reset" };
          await waitToRetry(error, retries, settings, request.signal);
        }
      }
    },
  });
}

/**
 * Waits until the next attempt is due, or throws `error` if there should be none. Attempts are limited by count and not
 * by time, because an answer may stream for minutes before it is cut.
 */
export async function waitToRetry(
  error: unknown,
  retriesMade: number,
  { retries = DEFAULT_RETRIES }: ModelSettings,
  signal: AbortSignal | undefined,
): Promise<void> {
  if (!(error instanceof BelayError && error.retryable) || retriesMade >= retries) throw error;
  const { retryAfterMs = 0 } = error;
  if (retryAfterMs > MAX_RETRY_AFTER_MS) throw error;
  const pauseMs = Math.min(MAX_PAUSE_MS, FIRST_PAUSE_MS * 2 ** retriesMade * (1 + Math.random()));
  await sleep(retryAfterMs + pauseMs, undefined, { signal });
}
