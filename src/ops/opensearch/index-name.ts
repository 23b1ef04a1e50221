import { z } from "zod";

/** A leading underscore would name an API, dots alone a folder, and a colon another cluster. */
function isName(text: string): boolean {
  return /^(?!_|\.+$)[^\s\\/?"<>|#:,\p{Cc}\p{Surrogate}]+$/u.test(text);
}

/** Indices to read: names and wildcard patterns, with commas between them. */
export const indexPattern = z
  .string()
  .max(1000)
  .refine((text) => text.split(",").every(isName), 'must be index names or patterns, such as "logs-*,audit"')
  .describe('Index names or patterns, such as "logs-*".');

/** A change may name only one index, so that the person who approves it sees exactly what it affects. */
export const indexName = z
  .string()
  .max(255)
  .refine((text) => isName(text) && !/^[-+]|\*/.test(text), "must be the name of one index, with no wildcard")
  .describe("The name of one index.");

/** `index` as one segment of a path, with its leading slash; nothing if there is no index. */
export function pathSegment(index: string | undefined): string {
  return index === undefined ? "" : `/${encodeURIComponent(index)}`;
}
