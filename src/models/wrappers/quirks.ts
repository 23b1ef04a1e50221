import { hasCode } from "../../core/errors.ts";
import { defineModel, type Model } from "../../core/model.ts";

/** When the server refuses an optional part of a request, asks again without it, and leaves it out from then on. */
export function withQuirks<Quirk>(
  refusals: ReadonlyMap<Quirk, RegExp>,
  modelAvoiding: (quirks: ReadonlySet<Quirk>) => Model,
): Model {
  const learned = new Set<Quirk>();
  return defineModel({
    ...modelAvoiding(learned),
    async *stream(request) {
      for (;;) {
        // This is a copy, because another request may learn a quirk while this one is under way.
        const avoided = new Set(learned);
        try {
          return yield* modelAvoiding(avoided).stream(request);
        } catch (error) {
          // Without a status, it was the model that declined, and its words say nothing about the server.
          if (!hasCode(error, "model_refused") || !error.details.status) throw error;
          const found = [...refusals].filter(([quirk, words]) => !avoided.has(quirk) && words.test(error.message));
          if (found.length === 0) throw error;
          for (const [quirk] of found) learned.add(quirk);
        }
      }
    },
  });
}
