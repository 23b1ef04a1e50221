import type { Message } from "../../core/message.ts";
import { defineModel, type Model } from "../../core/model.ts";

/** Each message keeps one copy, so that its encoding stays cached. */
const joined = new WeakMap<Message, Message>();

/** Puts each message's `addendum` into its text: after a tool's result, and before anything else. */
export function withAddenda(model: Model): Model {
  return defineModel({
    ...model,
    stream: (request) => model.stream({ ...request, messages: request.messages.map(withAddendum) }),
  });
}

function withAddendum(message: Message): Message {
  const { role, content, addendum } = message;
  if (!addendum) return message;
  const known = joined.get(message);
  if (known) return known;
  const copy = { ...message, content: role === "tool" ? `${content}\n\n${addendum}` : `${addendum}\n${content}` };
  // Logged messages are frozen. Any other may be changed by its owner before the next request.
  if (Object.isFrozen(message)) joined.set(message, Object.freeze(copy));
  return copy;
}
