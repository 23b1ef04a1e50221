import { quoteName } from "../util/text.ts";
import { type Attachment, attachmentsOf, type Message } from "./message.ts";
import { READ_RESULT } from "./results.ts";

/** How many files a reminder names. */
const MAX_LISTED = 20;

export function isImage({ mimeType }: Pick<Attachment, "mimeType">): boolean {
  return mimeType.startsWith("image/") && !mimeType.endsWith("+xml");
}

export function textFilesOf(message: Message): Attachment[] {
  return attachmentsOf(message).filter((attachment) => attachment.id && !isImage(attachment));
}

/** Tells a model how to reach the text files of messages that it is not shown whole. It is empty if they have none. */
export function remindOfFiles(messages: readonly Message[]): string {
  const files = messages.flatMap(textFilesOf).slice(-MAX_LISTED);
  const list = files.map(({ id, name }) => `${quoteName(name)} with id "${id}"`).join(", ");
  return list && `${READ_RESULT} has these attached files: ${list}.`;
}
