import { isDeepStrictEqual } from "node:util";
import type { EntryOf, FactOf } from "../core/log.ts";
import type { StoredMessage } from "../core/message.ts";

/** A shorter text takes less room than a reference to it. */
const SHORTEST_QUOTE = 64;

/** Gives the fact that logs a message. A tool's message refers to the text that it shares with the logged result. */
export function messageFact(message: StoredMessage, result?: EntryOf<"tool.finished">): FactOf<"message"> {
  if (message.role !== "tool" || !result) return { type: "message", message };
  const { images, ...withoutImages } = message;
  const quotes = { seq: result.seq, chars: commonLength(message.content, result.text) };
  if (images && isDeepStrictEqual(images, result.images)) {
    return { type: "message", message: withoutImages, quotes: { ...quotes, images: true } };
  }
  return { type: "message", message, ...(quotes.chars >= SHORTEST_QUOTE && { quotes }) };
}

function commonLength(a: string, b: string): number {
  let length = 0;
  while (length < a.length && a.charCodeAt(length) === b.charCodeAt(length)) length++;
  return length;
}
