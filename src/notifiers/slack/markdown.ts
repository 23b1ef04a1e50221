import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { BLANK, type Line, lineOf, type Span, type Style, spansOf, textOf } from "./rich-text.ts";

/** A longer line is broken, at a space if it has one, so that each line fits in a message. */
const LINE_PIECE = /.{1,2500}(?:\s|$)|.{1,2500}/gsu;
/** Slack wraps a wider table, which makes it unreadable. */
const MAX_TABLE_WIDTH = 72;
const MAX_INDENT = 4;

const STYLES = { em: { italic: true }, strong: { bold: true }, del: { strike: true } };

/** Only an extension makes other kinds of token, and there is none. */
const known = (tokens: Token[] = []): MarkedToken[] => tokens as MarkedToken[];

/** Translates Markdown into Slack's lines. What Slack has no form for, such as HTML, stays as it was written. */
export function parseMarkdown(markdown: string): Line[] {
  const source = markdown.split(/\r?\n/).flatMap((line) => line.match(LINE_PIECE) ?? [""]);
  try {
    return blocksOf(Lexer.lex(source.join("\n"), { gfm: true }));
  } catch {
    // Nesting can be deep enough to overflow the stack.
    return source.map((line) => lineOf(line));
  }
}

function blocksOf(tokens: Token[]): Line[] {
  return known(tokens).flatMap((token): Line[] => {
    switch (token.type) {
      case "space":
        return /\n\s*\n/.test(token.raw) ? [BLANK] : [];
      case "hr":
        return [BLANK];
      case "heading":
        return linesOf(inline(token.tokens, STYLES.strong));
      case "paragraph":
      case "text":
        return linesOf(inline(token.tokens));
      case "code":
        return token.text.split("\n").map((line) => lineOf(line, "preformatted"));
      case "blockquote":
        return blocksOf(token.tokens).map((line) => (line.kind === "section" ? { ...line, kind: "quote" } : line));
      case "list":
        return token.items.flatMap((item, index) =>
          itemOf(item, token.ordered ? Number(token.start) + index : undefined),
        );
      case "table": {
        const cellsOf = (row: Tokens.TableCell[]): Span[][] => row.map((cell) => inline(cell.tokens));
        return tableOf(cellsOf(token.header), token.rows.map(cellsOf));
      }
      default:
        return linesOf(spansOf(token.raw.trimEnd()));
    }
  });
}

/** A numbered item keeps its number as text, because Slack would count anew after each nested list or new message. */
function itemOf(item: Tokens.ListItem, number: number | undefined): Line[] {
  const nested = (line: Line): Line =>
    line.kind === "list" ? { ...line, indent: Math.min((line.indent ?? 0) + 1, MAX_INDENT) } : line;
  const [first = BLANK, ...rest] = blocksOf(item.tokens.filter(({ type }) => type !== "checkbox")).map(nested);
  if (first.kind !== "section") return [first, ...rest];
  const mark = (number === undefined ? "" : `${number}. `) + (item.task ? `[${item.checked ? "x" : " "}] ` : "");
  const spans = [...spansOf(mark), ...first.spans];
  return [number === undefined ? { kind: "list", spans, indent: 0 } : { kind: "section", spans }, ...rest];
}

function linesOf(spans: Span[]): Line[] {
  const lines: Span[][] = [[]];
  for (const span of spans) {
    const pieces = span.type === "text" ? span.text.split("\n").map((text) => spansOf(text, span.style)) : [[span]];
    lines.at(-1)?.push(...(pieces.shift() ?? []));
    lines.push(...pieces);
  }
  return lines.map((line) => ({ kind: "section", spans: line }));
}

function inline(tokens: Token[] = [], style: Style = {}): Span[] {
  return known(tokens).flatMap((token, index, all): Span[] => {
    switch (token.type) {
      case "em":
      case "strong":
      case "del": {
        // In an answer about logs and code, `2*3*4`, `__init__` and `~5 to ~7` are meant as they are written.
        const isLiteral = /[\p{L}\p{N}]$/u.test(all[index - 1]?.raw ?? "") || /^(__|~[^~])/.test(token.raw);
        return isLiteral ? spansOf(token.raw, style) : inline(token.tokens, { ...style, ...STYLES[token.type] });
      }
      case "codespan":
        return spansOf(token.text, { ...style, code: true });
      case "escape":
        return spansOf(token.text, style);
      case "br":
        return spansOf("\n");
      case "link":
      case "image":
        return linkOf(token, style);
      default:
        // These two entities are how Markdown keeps white space at the start of a line.
        return spansOf(
          token.raw.replace(/&#(9|32);/g, (_, code) => String.fromCharCode(Number(code))),
          style,
        );
    }
  });
}

/** An alert can make the model write any link, so a label never hides where one leads. */
function linkOf({ href, text, raw }: Tokens.Link | Tokens.Image, style: Style): Span[] {
  if (!/^https?:\/\//.test(href) || !URL.canParse(href)) return spansOf(raw, style);
  const link: Span = { type: "link", url: href };
  return text && text !== href ? [...spansOf(`${text} (`, style), link, ...spansOf(")", style)] : [link];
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
