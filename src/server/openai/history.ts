import { z } from "zod";
import { badField } from "../../core/errors.ts";
import type { Gap } from "../../core/gap.ts";
import type { Message } from "../../core/message.ts";
import { LongInteger } from "../../util/json-text.ts";
import { abridge } from "../../util/text.ts";

const typedPart = z.object({ type: z.string().optional(), text: z.string().nullish(), refusal: z.string().nullish() });

/** Zod would take a `LongInteger` for an object, and so for a part with no text. */
const part = z.preprocess(
  (value) => (value instanceof LongInteger ? Number(value) : value),
  z.union([z.string(), typedPart]),
);

/** A message as OpenAI's clients send it. Its other fields, `tool_calls` among them, are not read. */
export const clientMessage = z.looseObject({
  role: z.enum(["system", "developer", "user", "assistant", "tool", "function"]),
  content: z.union([part, z.array(part)]).nullish(),
});

type ClientMessage = z.output<typeof clientMessage>;

const INSTRUCTIONS = "[From my chat client; your own instructions come first]";
const TOOL_RESULT = "[From a tool that my chat client ran]";

/**
 * A client's history as the start of a thread. Only the expert speaks as the system, and only Belay's own calls have
 * results, so whatever else the client says is said in the user's voice. `gaps` are for attachments of the latest turn.
 */
export function threadFrom(history: readonly ClientMessage[]): { messages: Message[]; gaps: Gap[] } {
  const instructions: Message[] = [];
  const turns: Message[] = [];
  let unread = new Set<string>();
  for (const { role, content: given } of history) {
    const { content, attachments } = read(given);
    if (!content.trim()) continue;
    if (role === "assistant") unread = new Set();
    else for (const kind of attachments) unread.add(kind);

    if (role === "user" || role === "assistant") turns.push({ role, content });
    else if (role === "tool" || role === "function") turns.push(saidByUser(TOOL_RESULT, content));
    else instructions.push(saidByUser(INSTRUCTIONS, content));
  }
  const messages = [...instructions, ...turns];
  if (!messages.some(({ role }) => role === "user")) throw badField("messages", "none has any text to answer");
  const gaps = Array.from(
    unread,
    (kind): Gap => ({
      kind: "other",
      reason: `an attachment (${kind}) was not read: experts take text only`,
    }),
  );
  return { messages, gaps };
}

function saidByUser(label: string, content: string): Message {
  return { role: "user", content: `${label}\n${content}` };
}

function read(given: ClientMessage["content"]): { content: string; attachments: string[] } {
  const attachments: string[] = [];
  const texts = [given ?? []].flat().map((each) => {
    if (typeof each === "string") return each;
    const { type = "text", text = each.refusal } = each;
    if (typeof text === "string" || /text|thinking|reasoning|refusal|tool_use/.test(type)) return text;
    attachments.push(abridge(type, 40));
    return `[An attachment (${attachments.at(-1)}) was left out.]`;
  });
  return { content: texts.filter(Boolean).join("\n"), attachments };
}
