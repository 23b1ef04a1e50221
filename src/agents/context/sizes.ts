import { callsOf, type Message } from "../../core/message.ts";
import type { ToolSpec } from "../../core/tool.ts";
import { IMAGE_BYTES } from "../../core/usage.ts";
import { head } from "../../util/text.ts";

/** About what a provider puts around each message, call or tool. */
const FRAME_BYTES = 80;

const known = new WeakMap<Message | ToolSpec, number>();

/** Estimates how much of a context window the messages take, on any provider. */
export function messageBytes(messages: readonly Message[]): number {
  return messages.reduce((sum, message) => sum + (known.get(message) ?? measure(message)), 0);
}

export function toolBytes(tools: readonly ToolSpec[]): number {
  return tools.reduce((sum, tool) => {
    const bytes = known.get(tool) ?? FRAME_BYTES + jsonBytes([tool.name, tool.description, tool.parameters]);
    known.set(tool, bytes);
    return sum + bytes;
  }, 0);
}

export function jsonBytes(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value));
}

/** The start of `text` that takes at most `bytes` in a request. It is never empty, unless the text is. */
export function headWithin(text: string, bytes: number): string {
  let part = head(text, Math.max(2, Math.floor(bytes)));
  for (let size = jsonBytes(part); size > bytes && part.length > 2; size = jsonBytes(part))
    part = head(part, Math.max(2, Math.floor((part.length * bytes) / size)));
  return part;
}

function measure(message: Message): number {
  const calls = callsOf(message);
  const replay = message.role === "assistant" ? message.replay?.data : undefined;
  const images = (message.role === "user" && message.images?.length) || 0;
  const bytes = FRAME_BYTES * (1 + calls.length) + jsonBytes([message.content, calls, replay]) + images * IMAGE_BYTES;
  // Logged messages are frozen. Any other may be changed by its owner before the next request.
  if (Object.isFrozen(message)) known.set(message, bytes);
  return bytes;
}
