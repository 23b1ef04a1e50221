import { isObject, type JsonObject } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";

// A server may leave out any field, or send null or another type in its place. The `as` functions read that as empty.

export function asText(value: unknown): string {
  return typeof value === "string" ? value : "";
}

export function asObject(value: unknown): JsonObject {
  return isObject(value) ? value : {};
}

export function asObjects(value: unknown): JsonObject[] {
  return Array.isArray(value) ? value.filter(isObject) : [];
}

export function asCount(value: unknown): number {
  return typeof value === "number" && Number.isSafeInteger(value) && value > 0 ? value : 0;
}

/** Returns a call's arguments as text, even if the server sent them as an object. */
export function asArguments(value: unknown): string {
  return typeof value === "string" || value === null || value === undefined ? (value ?? "") : encodeJson(value);
}

/** Encodes part of a request. Half a surrogate pair, which providers refuse, becomes U+FFFD. */
export function toJson(value: object): string {
  const json = encodeJson(value);
  return json.includes("\\ud") ? json.replace(/(\\\\)|\\ud[89a-f][\da-f]{2}/g, (_all, kept = "\ufffd") => kept) : json;
}
