import { defineModel, type Model } from "../../core/model.ts";
import { aboutAuthors } from "../authors.ts";
import { toJson } from "../fields.ts";
import { wellFormed } from "../transcript.ts";

/** Gives `model` only requests that every provider accepts: one system prompt, and one result for each call. */
export function withTranscriptGate(model: Model): Model {
  return defineModel({
    ...model,
    stream(request) {
      const { system, messages, responseSchema } = request;
      // Many chat templates take only one system message, so those that open the thread join the prompt.
      const firstOther = messages.findIndex(({ role }) => role !== "system");
      const opening = firstOther < 0 ? messages : messages.slice(0, firstOther);
      const format =
        responseSchema && `Give your final answer as JSON alone, in this schema: ${toJson(responseSchema)}`;
      const parts = [system, ...opening.map(({ content }) => content), aboutAuthors(messages), format];
      return model.stream({
        ...request,
        system: parts.filter(Boolean).join("\n\n"),
        messages: wellFormed(messages.slice(opening.length)),
      });
    },
  });
}
