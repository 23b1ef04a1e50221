import { createHash } from "node:crypto";
import { copyJson, decodeJson, LongInteger } from "./json-text.ts";

/** An object whose values survive `JSON.stringify`. */
export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof LongInteger);
}

/** `value` if it is an array, and otherwise an empty one. */
export function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

/** Parses `text`, or gives nothing if it is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return decodeJson(text);
  } catch {
    return undefined;
  }
}

/** Parses a JSON object, and repairs nothing: a guess at broken JSON could run a call that nobody meant. */
export function parseObject(text: string): JsonObject | undefined {
  const value = parseJson(text);
  return isObject(value) ? value : undefined;
}

/** `value` as it will read back from the log. Throws if JSON cannot hold it. */
export function asStored<T>(value: T): T {
  return value === undefined ? value : (copyJson(value) as T);
}

/** Freezes a JSON value and everything in it. */
export function frozen<T>(value: T): T {
  if (typeof value !== "object" || value === null) return value;
  for (const item of Object.values(value)) frozen(item);
  return Object.freeze(value);
}

/** A digest that is equal for equal JSON values, whatever the order of their keys. */
export function fingerprint(value: unknown): string {
  const sorted = JSON.stringify(value, (_key, item: unknown) =>
    isObject(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item,
  );
  return createHash("sha256").update(String(sorted)).digest("base64url").slice(0, 22);
}

/** How many levels of arrays and objects a value may have. Code that recurses over a much deeper one overflows the stack. */
export const MAX_DEPTH = 500;

/** Whether `value` has more than `depth` levels of arrays and objects. It looks no further, so it also ends on a cycle. */
export function nestsDeeperThan(value: unknown, depth: number): boolean {
  if (!Array.isArray(value) && !isObject(value)) return false;
  const items: unknown[] = Array.isArray(value) ? value : Object.values(value);
  return depth === 0 || items.some((item) => nestsDeeperThan(item, depth - 1));
}

/** A copy of a JSON value, in which each value is what `change` makes of it. Inner values are changed first. */
export function mapJson(value: unknown, change: (item: unknown, key: string) => unknown, key = ""): unknown {
  if (Array.isArray(value)) {
    const items = value.map((item) => mapJson(item, change));
    return change(items, key);
  }
  if (!isObject(value)) return change(value, key);
  const fields = Object.entries(value).map(([name, item]) => [name, mapJson(item, change, name)]);
  return change(Object.fromEntries(fields), key);
}
