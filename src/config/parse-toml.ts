import { parse as parseToml, TomlError } from "smol-toml";
import type { Parsed } from "./parser.ts";

const PART = `[\\w-]+|"[^"\\n]*"|'[^'\\n]*'`;
const DOTTED = `(?:${PART})(?:[ \\t]*\\.[ \\t]*(?:${PART}))*`;
const LINE = new RegExp(
  `^[ \\t]*(?:\\[+[ \\t]*(${DOTTED})[ \\t]*\\]|(${DOTTED})[ \\t]*=[ \\t]*([\\d.]+(?![\\w+-]))?)`,
  "gm",
);

/** Parses TOML, in which Codex keeps its servers. */
export function parse(text: string): Parsed {
  try {
    const value = parseToml(text);
    const keys = keysIn(text);
    return { value, find: (path) => keys.find((key) => path.every((step, i) => step === key.path[i])) };
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    // The rest of the library's message quotes the text, and so perhaps a secret.
    const fault = error.message.split("\n", 1).join().replace("Invalid TOML document", "not valid TOML");
    return { fault, offset: text.split("\n", error.line).join("\n").length };
  }
}

/** The library gives no positions, so these are the tables and keys that start a line. */
function keysIn(text: string): { path: string[]; offset: number; spelling?: string }[] {
  const partsOf = (dotted: string): string[] =>
    Array.from(dotted.matchAll(new RegExp(PART, "g")), ([part]) => part.replace(/^["']|["']$/g, ""));
  let table: string[] = [];
  return Array.from(text.matchAll(LINE), ({ 1: header, 2: key = "", 3: spelling, index: offset }) => {
    if (header) table = partsOf(header);
    return { path: [...table, ...partsOf(key)], offset, spelling };
  });
}
