import { BelayError } from "../core/errors.ts";
import type { FactOf, LargeField, LargeFields, LogEntry, ThreadKey, ThreadLog } from "../core/log.ts";
import { RESULT_CHARS } from "../core/results.ts";
import { asStored } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { head } from "../util/text.ts";

/** A larger input or context stays in the store. The limit is low because a hundred messages may wait on each thread. */
const LARGE_REQUEST_CHARS = 8 * 1024;
/** A larger part of a result stays in the store. This is also the most of a call's `data` that a reply carries. */
const LARGE_RESULT_BYTES = 64 * 1024;

/** What a caller gets as the `data` of a call. */
export function dataOf({ text, images, data = images ? { text, images } : text }: FactOf<"tool.finished">): unknown {
  return data;
}

/** Gives the entry with a `large` field that lists the sizes of its large fields. */
export function withSizes<Entry extends LogEntry>(entry: Entry): Entry {
  if (entry.type === "run.accepted") {
    const [context, input] = [entry.context, entry.input].map((value) => encodeJson(value ?? {}).length);
    return { ...entry, large: over(LARGE_REQUEST_CHARS, { context, input }) };
  }
  if (entry.type === "attachment")
    return { ...entry, large: over(LARGE_RESULT_BYTES, { text: entry.text?.length ?? 0, images: imagesSize(entry) }) };
  if (entry.type !== "tool.finished") return entry;
  const sizes = { text: entry.text.length, images: imagesSize(entry), data: jsonBytes(dataOf(entry)) };
  return { ...entry, large: over(LARGE_RESULT_BYTES, sizes) };
}

export function imagesSize({ large, images = [] }: FactOf<"tool.finished" | "attachment">): number {
  return large?.images ?? images.reduce((sum, { base64 }) => sum + base64.length, 0);
}

export function largeFieldsOf(entry: LogEntry): LargeField[] {
  return "large" in entry && entry.large ? (Object.keys(entry.large) as LargeField[]) : [];
}

/** The entry without its large fields, as it is kept in memory. */
export function abridged<Entry extends LogEntry>(entry: Entry): Entry {
  const fields = largeFieldsOf(entry);
  if (fields.length === 0) return entry;
  const shortened = fields.map((field) => [
    field,
    field === "text" && "text" in entry ? head(entry.text ?? "", RESULT_CHARS) : undefined,
  ]);
  // A copy, because a slice of a string keeps all of that string in memory.
  return asStored({ ...entry, ...Object.fromEntries(shortened) });
}

/** The entry with these fields whole. The log is read only if one of them is large. */
export async function readWhole<Entry extends LogEntry>(
  log: ThreadLog,
  thread: ThreadKey,
  entry: Entry,
  fields: readonly LargeField[],
): Promise<Entry> {
  if (!largeFieldsOf(entry).some((field) => fields.includes(field))) return entry;
  const [whole] = await log.read(thread, { after: entry.seq - 1, limit: 1, large: fields });
  if (whole?.runId === entry.runId) return whole as Entry;
  throw new BelayError("not_found", `there is no thread "${thread.threadId}"`);
}

function jsonBytes(value: unknown): number {
  const isPlainlyLarge = typeof value === "string" && value.length > LARGE_RESULT_BYTES;
  return isPlainlyLarge ? value.length : Buffer.byteLength(encodeJson(value));
}

function over(limit: number, sizes: LargeFields): LargeFields | undefined {
  const large = Object.entries(sizes).filter(([, size]) => size > limit);
  return large.length > 0 ? Object.fromEntries(large) : undefined;
}
