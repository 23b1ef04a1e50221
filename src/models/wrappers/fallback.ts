import { BelayError, hasCode } from "../../core/errors.ts";
import { DEFAULT_MAX_TOOLS, defineModel, type Model, withGaps } from "../../core/model.ts";

/** How long a model that stayed unavailable is skipped, so that not every step waits for its retries. */
const SKIP_MS = 30_000;

/** Asks `fallback` when `primary` is unavailable. A request that `primary` refused is not passed on. */
export function withFallback(primary: Model, fallback: Model): Model {
  let outage: { error: BelayError; until: number } | undefined;
  return defineModel({
    ...primary,
    maxTools: Math.min(primary.maxTools ?? DEFAULT_MAX_TOOLS, fallback.maxTools ?? DEFAULT_MAX_TOOLS),
    async *stream(request) {
      if (!outage || Date.now() >= outage.until) {
        try {
          return yield* primary.stream(request);
        } catch (error) {
          if (request.signal?.aborted || !hasCode(error, "model_unavailable")) throw error;
          outage = { error, until: Date.now() + SKIP_MS };
        }
      }
      const cause = outage.error.message;
      try {
        for await (const event of fallback.stream(request)) {
          if (event.type !== "done") yield event;
          else {
            const reason = `The fallback model "${event.model}" answered, in place of ${cause}`;
            yield withGaps(event, [{ kind: "fallback", reason }]);
          }
        }
      } catch (error) {
        if (request.signal?.aborted || !(error instanceof BelayError)) throw error;
        // Both models failed, so the next request tries both again.
        outage = undefined;
        throw new BelayError(error.code, `${cause}; then the fallback, ${error.message}`, error);
      }
    },
  });
}
