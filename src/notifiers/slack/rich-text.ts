import type { RichTextLink, RichTextText } from "@slack/web-api";

// Slack shows the text of a `rich_text` block as it is, and looks for no mention in it. These types have no element that
// mentions anyone, so whatever is built from them cannot page.

export type Span = RichTextText | RichTextLink;
export type Style = NonNullable<RichTextText["style"]>;

/** One line of a message. A line without spans is blank. */
export interface Line {
  kind: "section" | "quote" | "preformatted" | "list";
  spans: Span[];
  /** How deep a list's item is nested. */
  indent?: number;
}

interface Paragraph<Kind extends string> {
  type: `rich_text_${Kind}`;
  elements: Span[];
}

interface List {
  type: "rich_text_list";
  style: "bullet";
  indent: number;
  elements: Paragraph<"section">[];
}

export type RichElement = Paragraph<"section"> | Paragraph<"quote"> | Paragraph<"preformatted"> | List;

/** Slack refuses an empty span. */
export function spansOf(text: string, style: Style = {}): Span[] {
  return text ? [{ type: "text", text, ...(Object.keys(style).length > 0 && { style }) }] : [];
}

export function lineOf(text: string, kind: Line["kind"] = "section", style?: Style): Line {
  return { kind, spans: spansOf(text, style) };
}

export const BLANK = lineOf("");

export function textOf(spans: readonly Span[]): string {
  return spans.map((span) => (span.type === "link" ? span.url : span.text)).join("");
}

export function plainTextOf(lines: readonly Line[]): string {
  return lines.map(({ kind, spans }) => (kind === "list" ? "• " : "") + textOf(spans)).join("\n");
}

/** Joins the neighbouring lines of each kind into one element. */
export function elementsOf(lines: readonly Line[]): RichElement[] {
  const groups: [Line, ...Line[]][] = [];
  for (const line of lines) {
    const group = groups.at(-1);
    if (group?.[0].kind === line.kind && group[0].indent === line.indent) group.push(line);
    else groups.push([line]);
  }
  return groups.flatMap((group): RichElement[] => {
    const [{ kind, indent = 0 }] = group;
    const hasText = ({ spans }: Line): boolean => spans.length > 0;
    if (!group.some(hasText)) return [];
    if (kind === "list") {
      const elements = group
        .filter(hasText)
        .map(({ spans }) => ({ type: "rich_text_section" as const, elements: spans }));
      return [{ type: "rich_text_list", style: "bullet", indent, elements }];
    }
    const trimmed = group.slice(group.findIndex(hasText), group.findLastIndex(hasText) + 1);
    const spans = trimmed.flatMap((line, index) => [...spansOf(index > 0 ? "\n" : ""), ...line.spans]);
    return [{ type: `rich_text_${kind}`, elements: joined(spans) }];
  });
}

function joined(spans: readonly Span[]): Span[] {
  const isPlain = (span?: Span): span is RichTextText => span?.type === "text" && !span.style;
  const result: Span[] = [];
  for (const span of spans) {
    const last = result.at(-1);
    if (isPlain(last) && isPlain(span)) result.splice(-1, 1, { ...last, text: last.text + span.text });
    else result.push(span);
  }
  return result;
}
