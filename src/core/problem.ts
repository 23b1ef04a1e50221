import { z } from "zod";
import { count, optionalText, text } from "./fields.ts";

/** Something wrong in the user's files. docs/configuration.md says what each code means. */
export const problemSchema = z.object({
  severity: z.enum(["error", "warning"]),
  code: z.enum([
    "unreadable",
    "syntax",
    "unknown_key",
    "invalid_value",
    "duplicate",
    "unset_variable",
    "bad_placeholder",
    "ignored",
    "likely_mistake",
    "expert_failed",
    "unknown_expert",
    "unknown_server",
    "missing_api_key",
    "missing_price",
    "server_down",
    "needs_restart",
  ]),
  file: text,
  line: count.optional(),
  message: text.describe("It never quotes a value, since any value may be a secret."),
  server: optionalText.describe("The MCP server that it concerns."),
});

export type Problem = z.infer<typeof problemSchema>;
