import { BLANK, type Line, lineOf, type Span, type Style, spansOf, textOf } from "./rich-text.ts";

/** A longer line is broken, at a space if it has one, so that each line fits in a message. */
const LINE_PIECE = /.{1,2500}(?:\s|$)|.{1,2500}/gsu;
/** Slack wraps a wider table, which makes it unreadable. */
const MAX_TABLE_WIDTH = 72;
const MAX_INDENT = 4;

const FENCE = /^\s*(`{3,}(?=[^`]*$)|~{3,})/;
const QUOTE = /^(?: {0,3}>)+ ?/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[\s|:-]+$/;
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /&#(?<space>9|32);/,
    /(?<!`)(?<ticks>`+)(?!`)(?<code>.+?)(?<!`)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]]*)\]\((?<target>https?:\/\/[^\s()]+)\)/,
    /(?<address>https?:\/\/[^\s<>`"]*[^\s<>`"'.,;:!?)\]*_])/,
    /(?<![\p{L}\p{N}_*])(?<mark>\*{1,3}|_|~~)(?![\s*_])(?<marked>(?:`[^`]*`|[^`])+?)(?<![\s*])\k<mark>(?![\p{L}\p{N}_*])/u,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gu",
);

const STYLES: Record<string, Style> = {
  "*": { italic: true },
  _: { italic: true },
  "**": { bold: true },
  "***": { bold: true, italic: true },
  "~~": { strike: true },
};

/** Translates the Markdown that models commonly write. Whatever else there is, such as HTML, stays as it was written. */
export function parseMarkdown(markdown: string): Line[] {
  return parseBlocks(markdown.split(/\r?\n/).flatMap((line) => line.match(LINE_PIECE) ?? [""]));
}

function parseBlocks(source: readonly string[]): Line[] {
  const lines: Line[] = [];
  let next = 0;
  const takeWhile = (belongs: (text: string) => boolean): string[] => {
    const start = next;
    while (next < source.length && belongs(source[next] ?? "")) next++;
    return source.slice(start, next);
  };
  while (next < source.length) {
    const text = source[next++] ?? "";
    const fence = FENCE.exec(text)?.[1];
    if (fence) {
      const closing = new RegExp(`^\\s*${fence}+\\s*$`);
      lines.push(...takeWhile((code) => !closing.test(code)).map((code) => lineOf(code, "preformatted")));
      next++;
    } else if (QUOTE.test(text)) {
      const quoted = [text, ...takeWhile((more) => QUOTE.test(more))].map((each) => each.replace(QUOTE, ""));
      lines.push(
        ...parseBlocks(quoted).map((line): Line => (line.kind === "section" ? { ...line, kind: "quote" } : line)),
      );
    } else if (text.includes("|") && TABLE_RULE.test(source[next] ?? "")) {
      next++;
      lines.push(...tableOf(cellsOf(text), takeWhile((row) => row.includes("|")).map(cellsOf)));
    } else {
      lines.push(parseLine(text));
    }
  }
  return lines;
}

function parseLine(text: string): Line {
  if (/^\s*(?:[-*_]\s*){3,}$/.test(text) || !text.trim()) return BLANK;
  const heading = /^#{1,6} +(.*)/s.exec(text)?.[1];
  if (heading) return { kind: "section", spans: parseInline(heading, { bold: true }) };
  const [, margin = "", item] = /^(\s*)[-*+] +(.*)/s.exec(text) ?? [];
  if (!item) return { kind: "section", spans: parseInline(text) };
  return { kind: "list", spans: parseInline(item), indent: Math.min(Math.ceil(margin.length / 4), MAX_INDENT) };
}

function parseInline(text: string, style: Style = {}): Span[] {
  const spans: Span[] = [];
  let end = 0;
  for (const match of text.matchAll(INLINE)) {
    spans.push(...spansOf(text.slice(end, match.index), style), ...spansOfMarkup(match.groups ?? {}, style));
    end = match.index + match[0].length;
  }
  return [...spans, ...spansOf(text.slice(end), style)];
}

function spansOfMarkup(groups: Record<string, string | undefined>, style: Style): Span[] {
  const { escaped = "", space, code, label, target, address = target, mark = "", marked } = groups;
  if (marked) return parseInline(marked, { ...style, ...STYLES[mark] });
  if (code) return spansOf(code.replace(/^ (.+) $/, "$1"), { ...style, code: true });
  if (!address) return spansOf(space ? String.fromCharCode(Number(space)) : escaped, style);
  const link: Span[] = URL.canParse(address) ? [{ type: "link", url: address }] : spansOf(address, style);
  // An alert can make the model write any link, so a label never hides where one leads.
  return label && label !== address ? [...spansOf(`${label} (`, style), ...link, ...spansOf(")", style)] : link;
}

function cellsOf(row: string): Span[][] {
  const cells = row
    .trim()
    .replace(/^\||(?<!\\)\|$/g, "")
    .split(/(?<!\\)\|/);
  return cells.map((cell) => parseInline(cell.trim().replaceAll("\\|", "|")));
}

/** A narrow table keeps its columns, in a fixed-width font. A wide one becomes a list with an item for each row. */
function tableOf(header: Span[][], rows: Span[][][]): Line[] {
  const texts = [header, ...rows].map((row) => row.map(textOf));
  const widths: number[] = [];
  for (const row of texts) for (const [at, { length }] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, length);
  if (rows.length === 0 || widths.reduce((sum, width) => sum + width + 2, -2) <= MAX_TABLE_WIDTH) {
    const padded = (row: string[]): string => row.map((text, at) => text.padEnd(widths[at] ?? 0)).join("  ");
    return texts.map((row) => lineOf(padded(row).trimEnd(), "preformatted"));
  }
  const [names = []] = texts;
  return rows.map((row) => {
    const fields = row.flatMap((cell, at) =>
      cell.length > 0 ? [[...spansOf(names[at] ? `${names[at]}: ` : ""), ...cell]] : [],
    );
    return { kind: "list", spans: fields.flatMap((field, at) => [...spansOf(at > 0 ? " · " : ""), ...field]) };
  });
}
