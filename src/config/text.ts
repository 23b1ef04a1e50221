import { readFileSync } from "node:fs";
import { hasCode, messageOf } from "../core/errors.ts";
import { decodeText, NOT_UTF8 } from "../util/decode-text.ts";
import { failAt } from "./problem.ts";

/** Reads one of the project's files as it was written. `file` is its name in messages. */
export function readText(path: string, file: string): string {
  let text: string;
  try {
    text = decodeText(readFileSync(path), file);
  } catch (error) {
    failAt({ file }, "unreadable", hasCode(error, "invalid_config") ? NOT_UTF8 : `cannot be read: ${messageOf(error)}`);
  }
  if (text.startsWith("{\\rtf")) failAt({ file }, "unreadable", "is not plain text; save it as UTF-8 text");
  return text;
}

/** The line, from 1, that holds this offset. */
export function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split("\n").length;
}
