import { isImage, textFilesOf } from "../../core/attachments.ts";
import { attachmentsOf, type Message, type ToolCall } from "../../core/message.ts";
import { READ_RESULT } from "../../core/results.ts";
import { abridge } from "../../util/text.ts";
import type { PlannedCall } from "./commands.ts";
import { code } from "./literal.ts";

const MAX_FILES = 5;
const TROUBLE = ["error", "fatal", "warn"];

/** Offline mode cannot read a file, so it searches each for the words that mark trouble in a log. */
export function fileSearches(message: Message): PlannedCall[] {
  return textFilesOf(message)
    .slice(0, MAX_FILES)
    .flatMap(({ id }) => TROUBLE.map((search) => ({ name: READ_RESULT, arguments: { id, search } })));
}

/** The heading of a search in one of the message's files, which names the file and not its id. */
export function searchTitle(call: ToolCall | undefined, message: Message): string | undefined {
  const { id, search } = call?.name === READ_RESULT ? call.arguments : {};
  const file = textFilesOf(message).find((each) => each.id === id);
  return file && typeof search === "string" ? `### ${code(abridge(search, 80))} in ${code(file.name)}` : undefined;
}

/** Says which files were not looked at, and how to search the others. */
export function aboutFiles(message: Message): string[] {
  const texts = textFilesOf(message);
  const unread = [...attachmentsOf(message).filter(isImage), ...texts.slice(MAX_FILES)].map(({ name }) => code(name));
  const command = texts[0] && code(`${READ_RESULT} id=${texts[0].id} search="other words"`);
  const limits = `Offline mode sees no images, and searches ${MAX_FILES} files at most.`;
  return [
    ...(unread.length > 0 ? [`${limits} It did not look at ${unread.join(", ")}.`] : []),
    ...(command ? [`To search for something else, send ${command}.`] : []),
  ];
}
