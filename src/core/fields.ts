import { z } from "zod";

// Each shape that the API sends is a zod schema, from which both its type and its OpenAPI description are made.
// These are the fields that those schemas share. A comment on a schema's field does not reach the published
// declarations, so a public type explains its fields in its own comment.

export const text = z.string();
export const optionalText = text.optional();
export const names = z.array(text).readonly();
export const count = z.int().min(0);
export const timestamp = text.meta({ format: "date-time" });
/** An ISO 8601 time in a request, in any time zone. */
export const instant = z.iso.datetime({ offset: true }).transform((given) => new Date(given).toISOString());
export const jsonObject = z.record(text, z.unknown());
export const outcome = z.enum(["ok", "error", "invalid", "unavailable", "unknown", "denied", "cancelled"]);
