import { readFile } from "node:fs/promises";
import { decodeText } from "../core/decode-text.ts";
import { messageOf } from "../core/errors.ts";
import { failure, type Outcome } from "./problem.ts";

/** Reads a settings file, without the odd spaces and code fence that pasting brings. `file` is its name in messages. */
export async function readText(path: string, file: string): Promise<Outcome<string>> {
  let text: string;
  try {
    text = decodeText(await readFile(path));
  } catch (error) {
    return failure({ file }, `cannot be read: ${messageOf(error)}`);
  }
  if (text.includes("\0") || text.startsWith("{\\rtf")) {
    return failure({ file }, "is not plain text; save it as UTF-8 text");
  }
  // The last of these is the end-of-file mark that `copy` appends on Windows.
  const visible = text.replace(/[\u200b\u200e\u200f\u2060\ufeff]/g, "").replaceAll("\x1a", "");
  const unfenced = visible.replace(/^(\s*)```\w*(?=\s)([\s\S]*\n)```\s*$/, "$1$2");
  return { ok: true, value: unfenced.replace(/\p{Zs}/gu, " ") };
}

/** Takes off the curly quotes that word processors and chat tools put in place of straight ones. */
export function uncurl(text: string): string {
  return text.replace(/^[“”„]([^“”„]*)[“”]$|^[‘’]([^‘’]*)’$/, "$1$2");
}

/** The line, from 1, that holds this offset. */
export function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split("\n").length;
}
