import { z } from "zod";
import { OUTCOMES } from "./message.ts";

// Each shape that the API sends is a zod schema, from which both its type and its OpenAPI description are made.
// These are the fields that those schemas share. A comment on a schema's field does not reach the published
// declarations, so a public type explains its fields in its own comment.

export const text = z.string();
export const optionalText = text.optional();
export const count = z.int().min(0);
export const timestamp = text.meta({ format: "date-time" });
export const jsonObject = z.record(text, z.unknown());
export const outcome = z.enum(OUTCOMES);
