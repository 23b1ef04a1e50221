import { BelayError, coded } from "../core/errors.ts";
import { type Attachment, attachmentsOf, lastText, type Message, messagesOf } from "../core/message.ts";
import type { RunInput } from "../core/middleware.ts";
import { quoteName } from "../util/text.ts";

/** Passes an input through the `input` middleware. */
type Screen = (input: RunInput) => Promise<RunInput>;

/**
 * Screens the text of each attachment as a message of its own, and then the input. Middleware that knows nothing of
 * attachments therefore covers them, and does not lose them by building its messages anew.
 */
export async function screenInput(given: RunInput, screen: Screen): Promise<RunInput> {
  if (!messagesOf(given).some((message) => attachmentsOf(message).length > 0)) return screen(given);
  const messages: Message[] = [];
  for (const message of messagesOf(given)) {
    const attachments: Attachment[] = [];
    for (const attachment of attachmentsOf(message)) attachments.push(await screenFile(attachment, screen));
    messages.push(message.role === "user" && attachments.length > 0 ? { ...message, attachments } : message);
  }
  const input = await screen({ ...given, messages });
  const screened = messagesOf(input);
  if (screened.some((message) => message.role === "user" && message.attachments)) return input;
  const last = screened.findLastIndex(({ role }) => role === "user");
  const attachments = messages.flatMap(attachmentsOf);
  return { ...input, messages: screened.map((message, at) => (at === last ? { ...message, attachments } : message)) };
}

async function screenFile(attachment: Attachment, screen: Screen): Promise<Attachment> {
  const { name, mimeType, text } = attachment;
  if (text === undefined) return attachment;
  try {
    const input = await screen({ messages: [{ role: "user", content: text, file: { name, mimeType } }] });
    const messages = messagesOf(input);
    const own = messages.find((message) => message.role === "user" && message.file);
    return { ...attachment, text: own?.content ?? lastText(messages, "user") ?? "" };
  } catch (thrown) {
    const error = coded(thrown, "input_refused", "the input was refused");
    throw new BelayError(error.code, `the attachment ${quoteName(name)}: ${error.message}`, error);
  }
}
