import { coded } from "../core/errors.ts";
import { MAIN_BRANCH } from "../core/events.ts";
import { type EntryOf, type LargeField, LOG_FORMAT, type LogEntry } from "../core/log.ts";
import { abridged, largeFieldsOf } from "../log/large-fields.ts";
import { type JsonObject, parseJson } from "../util/json.ts";
import { decodeJson, encodeJson } from "../util/json-text.ts";
import type { EntryRow } from "./tables.ts";

/** An entry as it is stored. */
export interface EncodedEntry {
  entry: LogEntry;
  row: EntryRow;
  large: { field: LargeField; value: string }[];
}

/** An entry's row, with the text of the result that it quotes, and those of its large fields that were asked for. */
export type ReadRow = Omit<EntryRow, "quotes"> & { runId: string; quoted: string | null } & {
  [Field in LargeField as `large_${Field}`]?: string | null;
};

/**
 * `dataAt` stands for a result's `data` where its text has the same JSON, from that offset to its end. `ageMs` stands for
 * a message's `createdAt`, which is that long before the entry's own time.
 */
type Body = JsonObject & { dataAt?: number; ageMs?: number };

export function encodeEntry(entry: LogEntry): EncodedEntry {
  try {
    const dataAt = entry.type === "tool.finished" ? offsetOfData(entry) : undefined;
    const whole = dataAt === undefined ? entry : { ...entry, data: undefined, dataAt };
    const { seq, type, branch, time, runId: _runId, ...fields } = withShortMessage(abridged(whole));
    const { text, ...body } = { text: undefined, ...fields, ...(type === "setup" && { tools: undefined }) };
    const row = {
      seq,
      format: LOG_FORMAT,
      type,
      branch: branch === MAIN_BRANCH ? null : branch,
      time: Date.parse(time),
      quotes: (entry.type === "message" && entry.quotes?.seq) || null,
      text: text ?? null,
      body: encodeJson(body),
    };
    const values: Partial<Record<LargeField, unknown>> & Pick<LogEntry, "type"> = whole;
    const storedValue = (field: LargeField): string =>
      field === "text" ? String(values.text).slice(row.text?.length) : encodeJson(values[field]);
    const apart = largeFieldsOf(entry).filter((field) => values[field] !== undefined);
    return { entry, row, large: apart.map((field) => ({ field, value: storedValue(field) })) };
  } catch (error) {
    throw coded(error, "invalid_update", `A "${entry.type}" entry cannot be stored, because it is not JSON`);
  }
}

/** `wanted` are the large fields that were read. `data` needs `text` to be among them. */
export function decodeEntry(row: ReadRow, wanted: readonly LargeField[]): LogEntry {
  const { seq, type, runId, branch, time, text, quoted } = row;
  const { dataAt, ageMs, ...fields } = decodeJson(row.body) as Body;
  for (const field of wanted) {
    const value = row[`large_${field}`];
    if (value && field !== "text") fields[field] = decodeJson(value);
  }
  if (text !== null) fields.text = text + (row.large_text ?? "");
  const place = { runId, branch: branch ?? MAIN_BRANCH, seq, time: new Date(Number(time)).toISOString() };
  const entry = { type, ...fields, ...place } as LogEntry;
  if (entry.type === "message" && ageMs !== undefined)
    entry.message.createdAt = new Date(Number(time) - ageMs).toISOString();
  if (entry.type === "message" && entry.quotes) {
    entry.message.content = (quoted ?? "").slice(0, entry.quotes.chars) + entry.message.content;
  }
  if (entry.type === "tool.finished" && dataAt !== undefined && (!entry.large?.data || wanted.includes("data"))) {
    entry.data = decodeJson(entry.text.slice(dataAt));
  }
  return entry;
}

/** Leaves out of a message what can be worked out from elsewhere: the text that it quotes, and most of its time. */
function withShortMessage(entry: LogEntry): LogEntry | (Omit<EntryOf<"message">, "message"> & Body) {
  if (entry.type !== "message") return entry;
  const { createdAt, ...rest } = entry.message;
  const message = { ...rest, content: rest.content.slice(entry.quotes?.chars) };
  const created = new Date(createdAt);
  // A node may give its message a time in any form, and that must come back as it was.
  if (created.toJSON() !== createdAt) return { ...entry, message: { ...message, createdAt } };
  return { ...entry, message, ageMs: Date.parse(entry.time) - created.getTime() };
}

function offsetOfData({ text, data, large }: EntryOf<"tool.finished">): number | undefined {
  // Small data is read with the entry, and a large text is not.
  if (data === undefined || (large?.text && !large.data)) return undefined;
  const json = encodeJson(data);
  if (text.endsWith(json)) return text.length - json.length;
  const start = text.search(/^[[{]/m);
  return start >= 0 && encodeJson(parseJson(text.slice(start))) === json ? start : undefined;
}
