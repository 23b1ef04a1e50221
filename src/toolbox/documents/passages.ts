import type { Passage } from "../../core/retriever.ts";
import { head } from "../../util/text.ts";

/** A passage ends at the first blank line after this many characters, and is never longer than twice as many. */
const TARGET_CHARS = 1000;

/** Cuts a document at its Markdown headings, and long sections between paragraphs. Each title is the path of headings. */
export function passagesOf(source: string, text: string): Passage[] {
  const passages: Passage[] = [];
  const headings: string[] = [];
  let open: Passage | undefined;
  let inCode = false;
  for (const [index, line] of text.split("\n").entries()) {
    if (/^\s{0,3}(```|~~~)/.test(line)) inCode = !inCode;
    const level = inCode ? 0 : (/^#{1,6}(?= )/.exec(line)?.[0].length ?? 0);
    if (level > 0) {
      headings.length = level - 1;
      headings.push(head(line.slice(level).trim(), 200));
    }
    const size = open?.text.length ?? 0;
    const isBlank = line.trim() === "";
    if (level > 0 || (isBlank && !inCode && size > TARGET_CHARS) || size + line.length >= 2 * TARGET_CHARS)
      open = undefined;
    if (open) open.text += `\n${line}`;
    else if (level === 0 && !isBlank) {
      const title = headings.filter(Boolean).join(" > ") || undefined;
      for (let rest = line; rest; rest = rest.slice(open.text.length)) {
        open = { source, line: index + 1, title, text: head(rest, 2 * TARGET_CHARS) };
        passages.push(open);
      }
    }
  }
  return passages.map((passage) => ({ ...passage, text: passage.text.trimEnd() }));
}
