/** The keys whose values are written for a model or a person to read. Every character in them may be meant. */
export const PROSE_KEYS = ["prompt", "description", "nickname"];

const INVISIBLE = "\\u200b\\u200e\\u200f\\u2060\\ufeff";
const GAP = "[\\p{Zs}\\t]";
const KEY = `[${INVISIBLE}]*["']?(?:${PROSE_KEYS.join("|")})["']?[${INVISIBLE}\\p{Zs}]*:`;
const QUOTED = `"(?:\\\\.|[^"\\\\])*"|'(?:''|[^'])*'`;

// The three ways to write prose. Each matches what leads up to it as `lead`, and the rest of the match is the prose.
const PROSE = [
  // In quotes, in JSON or YAML.
  `(?<=^|[\\s{,])(?<lead>${KEY}${GAP}*)(?:${QUOTED})`,
  // After a key that starts its line, and on the lines that are indented under that key.
  `^(?<lead>(?<indent>${GAP}*)${KEY}(?!${GAP}*["'])${GAP}*(?:[|>][-+\\d]*${GAP}*)?)[^\\n]*(?:\\n(?:\\k<indent>${GAP}[^\\n]*|${GAP}*(?=\\n)))*`,
  // Between the braces of a YAML map.
  `(?<=[{,]${GAP}*)(?<lead>${KEY}${GAP}+)[^\\n"',}][^\\n,}]*`,
].map((source) => new RegExp(source, "gmsu"));

/**
 * Undoes what copying from a web page or a chat does to a settings file: a code fence around it, no-break spaces, and
 * invisible marks. Prose keeps every character, and each line keeps its number.
 */
export function withoutPasteMarks(pasted: string): string {
  // Windows' `copy` appends an end-of-file mark.
  const text = pasted.replaceAll("\x1a", "").replace(/^(\s*)```\w*(?=\s)([\s\S]*\n)```\s*$/, "$1$2");
  if (plain(text) === text) return text;
  const found = PROSE.flatMap((pattern) => [...text.matchAll(pattern)]).sort((a, b) => a.index - b.index);
  let result = "";
  let done = 0;
  for (const { index, 0: whole, groups } of found) {
    const start = index + (groups?.lead?.length ?? 0);
    // Prose may itself hold something like `description: …`.
    if (start < done) continue;
    result += plain(text.slice(done, start)) + withPlainIndent(text.slice(start, index + whole.length));
    done = index + whole.length;
  }
  return result + plain(text.slice(done));
}

/** Takes off the curly quotes that word processors and chat tools put in place of straight ones. */
export function uncurl(text: string): string {
  return text.replace(/^[“”„]([^“”„]*)[“”]$|^[‘’]([^‘’]*)’$/, "$1$2");
}

function plain(text: string): string {
  return text.replace(new RegExp(`[${INVISIBLE}]`, "g"), "").replace(/\p{Zs}/gu, " ");
}

/** The indentation of a block of prose is YAML's, not the author's. It is as wide as its first line's. */
function withPlainIndent(prose: string): string {
  const [, indent = ""] = /\n( +(?!\p{Zs}*\n)|\p{Zs}+(?!\p{Zs}*\n))/u.exec(prose) ?? [];
  return prose.replace(new RegExp(`(?<=\\n)\\p{Zs}{0,${indent.length}}`, "gu"), plain);
}
