import type { FactOf } from "../core/log.ts";
import { type Attachment, attachmentsOf, messagesOf } from "../core/message.ts";
import type { RunInput } from "../core/middleware.ts";
import { newId } from "../util/ids.ts";

/** Moves the content of each attachment into a fact of its own, so that it is stored once. Its message keeps the id. */
export function withAttachmentsApart(input: RunInput): { input: RunInput; facts: FactOf<"attachment">[] } {
  const facts: FactOf<"attachment">[] = [];
  const setApart = (attachment: Attachment): Attachment => {
    const { id = newId("file"), name, mimeType, text, base64 } = attachment;
    const content = text === undefined ? base64 && { images: [{ mimeType, base64 }] } : { text };
    if (!content) return attachment;
    facts.push({ type: "attachment", id, name, mimeType, ...content });
    return {
      id,
      name,
      mimeType,
      size: Buffer.byteLength(text ?? base64 ?? "", text === undefined ? "base64" : "utf8"),
    };
  };
  const messages = messagesOf(input).map((message) => {
    const attachments = attachmentsOf(message).map(setApart);
    return attachments.length > 0 ? { ...message, attachments } : message;
  });
  return { input: facts.length > 0 ? { ...input, messages } : input, facts };
}
