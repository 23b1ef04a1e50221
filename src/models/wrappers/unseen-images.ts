import { defineModel, type Model, withGaps } from "../../core/model.ts";
import { withoutAttachedImages } from "../workarounds.ts";

const NOT_SEEN = "The model did not see the attached image. If it takes images, set `vision: true` in its settings.";

/** For a model without `vision`. It is told of the images that it cannot see, and the turn that brought one gets a gap. */
export function withUnseenImages(model: Model): Model {
  return defineModel({
    ...model,
    async *stream(request) {
      const latest = request.messages.findLast((message) => message.role === "user" && message.images);
      if (!latest) return yield* model.stream(request);
      const since = request.messages.slice(request.messages.indexOf(latest));
      const isAnswered = since.some((message) => message.role === "assistant" && !message.toolCalls?.length);
      for await (const event of model.stream(withoutAttachedImages(request)))
        yield event.type === "done" && !isAnswered ? withGaps(event, [{ kind: "other", reason: NOT_SEEN }]) : event;
    },
  });
}
