import type { Message } from "../core/message.ts";

/**
 * Remembers what was worked out for each thread's latest request. The next request usually begins with the same
 * messages and goes on with the model's reply, so only the rest of it needs any work.
 */
export class PrefixCache<T> {
  readonly #byFirst = new WeakMap<Message, { messages: readonly Message[]; value: T }>();

  /** `compute` gets the messages that are new, and the earlier value if any messages came before them. */
  update(messages: readonly Message[], compute: (added: readonly Message[], earlier?: T) => T): T {
    const [first] = messages;
    const last = first && this.#byFirst.get(first);
    const continues = last?.messages.every((message, at) => message === messages[at]);
    const known = continues && last && messages[last.messages.length]?.role === "assistant" ? last : undefined;
    const added = messages.slice(known?.messages.length);
    const value = compute(added, known?.value);
    // Logged messages are frozen. Any other may be changed by its owner before the next request.
    if (first && added.every(Object.isFrozen)) this.#byFirst.set(first, { messages: [...messages], value });
    else if (first) this.#byFirst.delete(first);
    return value;
  }
}

/** Gives a function that adds up `measure` over a thread. It measures only the messages that are new since its last call. */
export function threadTotal(measure: (message: Message) => number): (messages: readonly Message[]) => number {
  const totals = new PrefixCache<number>();
  return (messages) =>
    totals.update(messages, (added, earlier = 0) => added.reduce((sum, message) => sum + measure(message), earlier));
}
