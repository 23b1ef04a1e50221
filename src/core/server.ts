import { z } from "zod";
import { count, optionalText, text, timestamp } from "./fields.ts";

const tool = z.object({
  name: text,
  remoteName: text,
  description: text,
  readOnly: z.boolean(),
  needsApproval: z.boolean(),
});

export const serverSchema = z.object({
  name: text,
  description: optionalText,
  state: z.enum(["connected", "connecting", "down", "idle", "disabled"]),
  reason: optionalText.describe("Why it is not connected."),
  transport: z.enum(["stdio", "http", "sse", "websocket", "builtin"]),
  protocolVersion: optionalText,
  clientId: optionalText,
  toolkitId: optionalText,
  tools: z.array(tool),
  lastError: z.object({ message: text, at: timestamp }).optional(),
  breaker: z.enum(["open", "closed"]),
  refreshes: count.describe("How often the client has been replaced."),
  failedRefreshes: count.describe("How many attempts to connect have failed."),
  refreshFailed: z.literal(true).optional().describe("The last refresh could not connect; the old connection stays."),
  signIn: z
    .object({
      per: z.enum(["user", "tenant"]),
      state: z
        .enum(["signed_out", "signed_in", "insufficient"])
        .describe("`insufficient`: the server wants more scope, or no longer accepts the sign-in."),
    })
    .optional()
    .describe("Given for a server that asks for OAuth."),
});

/**
 * An MCP server as one caller sees it. Addresses and arguments are left out, since they often hold secrets. The state
 * `idle` means that this caller needs a connection of its own, and has none at present.
 */
export type ServerSnapshot = z.infer<typeof serverSchema>;
