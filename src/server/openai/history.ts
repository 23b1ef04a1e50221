import { z } from "zod";
import { badField, messageOf } from "../../core/errors.ts";
import type { Gap } from "../../core/gap.ts";
import type { Attachment, Message } from "../../core/message.ts";
import { MAX_ATTACHMENTS, MAX_NAME_CHARS, readUpload, type Upload } from "../../host/read-upload.ts";
import { LongInteger } from "../../util/json-text.ts";
import { abridge } from "../../util/text.ts";

const typedPart = z.object({
  type: z.string().optional(),
  text: z.string().nullish(),
  refusal: z.string().nullish(),
  image_url: z.object({ url: z.string() }).optional().catch(undefined),
  file: z.object({ filename: z.string().nullish(), file_data: z.string() }).optional().catch(undefined),
});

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
type Part = z.output<typeof part>;

const INSTRUCTIONS = "[From my chat client; your own instructions come first]";
const TOOL_RESULT = "[From a tool that my chat client ran]";

/**
 * A client's history as the start of a thread. Only the expert speaks as the system, and only Belay's own calls have
 * results, so whatever else the client says is said in the user's voice. `gaps` are for the files of the latest turn
 * that could not be used.
 */
export function threadFrom(history: readonly ClientMessage[]): { messages: Message[]; gaps: Gap[] } {
  const instructions: Message[] = [];
  const turns: Message[] = [];
  let unread = new Set<string>();
  // A client sends all its files again in each turn, so too many cannot be an error. The latest ones are used.
  const usable = new Set(
    history
      .flatMap(({ role, content }) => (role === "user" ? partsOf(content).filter(uploadOf) : []))
      .slice(-MAX_ATTACHMENTS),
  );
  for (const { role, content: given } of history) {
    const { content, attachments, problems } = read(partsOf(given), usable);
    if (!content.trim() && attachments.length === 0) continue;
    if (role === "assistant") unread = new Set();
    else for (const problem of problems) unread.add(problem);

    if (attachments.length > 0) turns.push({ role: "user", content, attachments });
    else if (role === "user" || role === "assistant") turns.push({ role, content });
    else if (role === "tool" || role === "function") turns.push(saidByUser(TOOL_RESULT, content));
    else instructions.push(saidByUser(INSTRUCTIONS, content));
  }
  const messages = [...instructions, ...turns];
  if (!messages.some(({ role }) => role === "user")) throw badField("messages", "none has any text to answer");
  return { messages, gaps: Array.from(unread, (reason): Gap => ({ kind: "other", reason })) };
}

function saidByUser(label: string, content: string): Message {
  return { role: "user", content: `${label}\n${content}` };
}

function partsOf(content: ClientMessage["content"]): Part[] {
  return [content ?? []].flat();
}

/** The file that a part holds. Belay fetches no URL, and has none of OpenAI's file ids. */
function uploadOf(part: Part): Upload | undefined {
  if (typeof part === "string") return undefined;
  const data = part.file?.file_data ?? part.image_url?.url ?? "";
  const [prefix = "", mimeType] = /^data:([^,]{0,200});base64,/.exec(data) ?? [];
  if (!prefix && !part.file) return undefined;
  const name = abridge(part.file?.filename || (part.file ? "file" : "image"), MAX_NAME_CHARS);
  return { name, mimeType, base64: data.slice(prefix.length) };
}

function read(
  parts: Part[],
  usable: ReadonlySet<Part>,
): { content: string; attachments: Attachment[]; problems: string[] } {
  const attachments: Attachment[] = [];
  const problems: string[] = [];
  const texts = parts.map((each) => {
    if (typeof each === "string") return each;
    const { type = "text", text = each.refusal } = each;
    if (typeof text === "string" || /text|thinking|reasoning|refusal|tool_use/.test(type)) return text;
    const upload = usable.has(each) && uploadOf(each);
    let why = `only a user's latest ${MAX_ATTACHMENTS} images and text files are read, and only as base64`;
    try {
      if (upload) return void attachments.push(readUpload(upload, "messages"));
    } catch (error) {
      why = messageOf(error);
    }
    const kind = abridge(type, 40);
    problems.push(`an attachment (${kind}) was not read: ${why}`);
    return `[An attachment (${kind}) was left out.]`;
  });
  return { content: texts.filter(Boolean).join("\n"), attachments, problems };
}
