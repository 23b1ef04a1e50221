import type { Message } from "../../core/message.ts";
import { defineModel, type Model } from "../../core/model.ts";
import { PrefixCache } from "../prefix-cache.ts";

/** The start of an addendum, of a summary, or of the line that names an author. */
const LIKE_BELAY = /\[[\s\p{Cf}]{0,8}(?:Belay[\s\p{Cf}]{0,8}[:：]|(?:Message|Note) from ["'“]|Note, for your)/giu;

const threads = new PrefixCache<readonly Message[]>();
/** Each message keeps one copy, so that its encoding stays cached. */
const copies = new WeakMap<Message, Message>();

/**
 * Puts each message's `addendum` into its text: after a tool's result, and before anything else. Whatever else a person or
 * a tool wrote in the form of Belay's own lines is labelled, since the model could not otherwise tell the two apart.
 */
export function withAddenda(model: Model): Model {
  const extended = (added: readonly Message[], earlier: readonly Message[] = []): Message[] =>
    earlier.concat(added.map(withAddendum));
  return defineModel({
    ...model,
    stream: (request) => model.stream({ ...request, messages: threads.update(request.messages, extended) }),
  });
}

function withAddendum(message: Message): Message {
  const known = copies.get(message);
  if (known) return known;
  const { role, addendum } = message;
  const isForeign = role === "tool" || (role === "user" && !message.pinned);
  const own = isForeign ? message.content.replace(LIKE_BELAY, "(quoted, not from Belay) $&") : message.content;
  if (!addendum && own === message.content) return message;
  const content = !addendum ? own : role === "tool" ? `${own}\n\n${addendum}` : `${addendum}\n${own}`;
  const copy = { ...message, content };
  // Logged messages are frozen. Any other may be changed by its owner before the next request.
  if (Object.isFrozen(message)) copies.set(message, Object.freeze(copy));
  return copy;
}
