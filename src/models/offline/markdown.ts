import { parse } from "jsonc-parser";
import { isObject, type JsonObject, parseJson } from "../../util/json.ts";
import { abridge } from "../../util/text.ts";
import { humanise, label } from "./humanise.ts";
import { fenced, literal } from "./literal.ts";
import { isCurve, sparkline } from "./sparkline.ts";

const MAX_ROWS = 20;
const MAX_FIELDS = 40;
const MAX_INLINE_FIELDS = 4;
const MAX_COLUMNS = 14;
const MAX_CELL = 100;
const MAX_DEPTH = 8;
const MAX_TEXT = 6000;

type Field = [path: string[], value: unknown];

/** Renders a tool's result as Markdown. JSON becomes lists and tables, and other text keeps its own layout. */
export function renderResult(content: string, truncated: boolean): string {
  const text = content.trim();
  const value = parseJson(text) ? parseJson(quoteLongIntegers(text)) : truncated && parseCutJson(text);
  const isData = typeof value === "object" && value !== null;
  const blocks = isData ? render(value, [], 0) : [prose(text)];
  const shown: string[] = [];
  let room = MAX_TEXT * 2;
  for (const block of blocks) {
    if (room < 0) break;
    shown.push(block);
    room -= block.length;
  }
  const isCut = truncated || (isData ? shown.length < blocks.length : text.length > MAX_TEXT);
  if (isCut) shown.push("_This is only the start of the result._");
  return shown.join("\n\n");
}

/** Renders an expert's answer, which is Markdown already, as a quotation. That contains its headings and any open fence. */
export function renderAnswer(markdown: string): string {
  const lines = abridge(markdown.trim(), MAX_TEXT * 2).split("\n");
  return lines.map((line) => (line ? `> ${line}` : ">")).join("\n");
}

/** Parses the complete values at the start of JSON that was cut off. It drops the last, which the cut may have changed. */
function parseCutJson(text: string): unknown {
  const [start = ""] =
    /^[[{](?:[\s\d[\]{}:,.eE+-]|true|false|null|"(?:[^"\\\n]|\\.)*")*/.exec(text.slice(0, 100_000)) ?? [];
  try {
    return start.includes(",") ? parse(quoteLongIntegers(start.slice(0, start.lastIndexOf(",")))) : undefined;
  } catch {
    return undefined;
  }
}

/** Quotes the integers that a double would round, such as ids and times in nanoseconds. */
function quoteLongIntegers(json: string): string {
  return json.replace(/"(?:[^"\\]|\\.)*"?|-?\d[\d.eE+-]*/g, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token,
  );
}

function prose(text: string): string {
  if (!text) return "_Nothing was returned._";
  const shown = abridge(text, MAX_TEXT);
  return text.includes("\n") ? fenced(shown) : literal(shown);
}

function render(value: object, path: string[], depth: number): string[] {
  const title = path.length > 0 ? [`**${inline(label(path), MAX_CELL)}**`] : [];
  if (Object.keys(value).length === 0) return ["_Nothing was found._"];
  if (depth >= MAX_DEPTH) return [...title, "…"];
  if (Array.isArray(value)) return [...title, ...renderList(value, path, depth)];

  const entries = Object.entries(value).filter(([key, item]) => !countsSibling(key, item, value));
  if (isKeyedList(entries)) {
    const records = entries.map(([name, row]) => ({ "": name, ...row }));
    return [...title, ...renderRecords(records, path, depth)];
  }
  const nested = entries.filter(([key, item]) => !fitsInline(item, key));
  const lines = entries
    .filter(([key, item]) => fitsInline(item, key))
    .map(([key, item]) => `- ${inline(label([key]), MAX_CELL)}: ${cell(item, [...path, key], 600)}`);
  return [
    ...(lines.length > 0 ? [...title, lines.slice(0, MAX_FIELDS).join("\n"), ...more(lines.length - MAX_FIELDS)] : []),
    ...nested
      .slice(0, MAX_ROWS)
      .flatMap(([key, item]) =>
        typeof item === "string"
          ? [`**${inline(label([...path, key]), MAX_CELL)}**`, prose(item)]
          : render(item, [...path, key], depth + 1),
      ),
    ...more(nested.length - MAX_ROWS),
  ];
}

function renderList(items: unknown[], path: string[], depth: number): string[] {
  if (items.every(isObject)) return renderRecords(items, path, depth);
  const lines = items.slice(0, MAX_ROWS).map((item) => `- ${cell(item, path, 600)}`);
  return [lines.join("\n"), ...more(items.length - MAX_ROWS)];
}

/** Renders records as a table. A few records that hold prose or lists of their own are rendered one by one instead. */
function renderRecords(records: JsonObject[], path: string[], depth: number): string[] {
  const rows = records
    .slice(0, MAX_ROWS)
    .map((record) => new Map(fieldsOf(record, []).map((field) => [field[0].join("\0"), field])));
  const columns = [...new Map(rows.flatMap((row) => [...row].map(([id, [keys]]): [string, string[]] => [id, keys])))];
  const bulky = ([keys, value]: Field): boolean =>
    !fitsInline(value, keys.at(-1)) || textOf(value, keys, MAX_CELL + 1).length > MAX_CELL;
  const wide = columns.length > (records.length === 1 ? 8 : MAX_COLUMNS);
  if (columns.length === 0 || (records.length <= 5 && (wide || rows.some((row) => [...row.values()].some(bulky))))) {
    return records
      .slice(0, MAX_ROWS)
      .flatMap((record, at) => [
        ...(records.length > 1 ? [`_${at + 1} of ${records.length}_`] : []),
        ...render(record, [], depth + 1),
      ]);
  }
  const shown = columns.slice(0, MAX_COLUMNS);
  const cells = rows.map((row) => shown.map(([id, keys]) => cell(row.get(id)?.[1], [...path, ...keys], MAX_CELL)));
  const header = shown.map(([, keys]) => inline(label(keys), MAX_CELL));
  return [
    table(header, cells),
    ...more(records.length - MAX_ROWS),
    ...more(columns.length - MAX_COLUMNS, " column(s)"),
  ];
}

/** Whether a field only says how long the list beside it is, which the reader can see. */
function countsSibling(key: string, count: unknown, parent: object): boolean {
  const lists = /^(total|count)$/.test(key) ? Object.values(parent).filter(Array.isArray) : [];
  return lists.length === 1 && lists[0]?.length === count && Object.keys(parent).length === 2;
}

/** Whether an object is really a list of like records, keyed by name. */
function isKeyedList(entries: [string, unknown][]): boolean {
  const shapes = new Set(entries.map(([, item]) => (isObject(item) ? Object.keys(item).join() : "")));
  return entries.length > 1 && shapes.size === 1 && !shapes.has("");
}

function fieldsOf(record: JsonObject, path: string[]): Field[] {
  return Object.entries(record).flatMap(([key, value]): Field[] =>
    isObject(value) && path.length < 2 ? fieldsOf(value, [...path, key]) : [[[...path, key], value]],
  );
}

function fitsInline(value: unknown, key: string | undefined): boolean {
  if (typeof value === "string") return !value.trim().includes("\n");
  if (typeof value !== "object" || value === null) return true;
  if (isCurve(value, key)) return true;
  const items = Object.values(value);
  const short = items.every((item) => typeof item !== "object" && String(item).length <= 40);
  return short && items.length <= (Array.isArray(value) ? MAX_ROWS : MAX_INLINE_FIELDS);
}

function cell(value: unknown, path: string[], length: number): string {
  return inline(textOf(value, path, length), length);
}

/** Returns a value as plain text. Past `length` characters, the rest may be missing. */
function textOf(value: unknown, path: string[], length: number, depth = 0): string {
  if (typeof value !== "object" || value === null) return humanise(value, path);
  if (isCurve(value, path.at(-1))) return sparkline(value);
  if (depth >= 3) return "…";
  const parts = Object.entries(value)
    .slice(0, length)
    .map(([key, item]) =>
      Array.isArray(value)
        ? textOf(item, path, length, depth + 1)
        : `${label([key], false)} ${textOf(item, [...path, key], length, depth + 1)}`,
    );
  return abridge(parts.join(", "), length) || "none";
}

/** Turns plain text into one line of Markdown. */
export function inline(text: string, length: number): string {
  const lines = text.split(/[\r\n]+/).filter(Boolean);
  return literal(abridge(lines.join(" "), length));
}

export function more(count: number, unit = ""): string[] {
  return count > 0 ? [`…and ${count} more${unit}.`] : [];
}

/** The cells are padded, so that the table also reads well in a terminal. */
export function table(header: string[], rows: string[][]): string {
  const lines = [header, ...rows].map((row) => row.map((text) => text.replaceAll("|", "\\|")));
  const widths = header.map((_, column) => Math.max(3, ...lines.map((line) => line[column]?.length ?? 0)));
  const rule = widths.map((width) => "-".repeat(width));
  return lines
    .toSpliced(1, 0, rule)
    .map((line) => `| ${line.map((text, column) => text.padEnd(widths[column] ?? 0)).join(" | ")} |`)
    .join("\n");
}
