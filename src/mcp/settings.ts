import { z } from "zod";

const text = z.string().min(1);
const patterns = z.array(text);
const strings = z.record(z.string(), z.string());
const duration = z.number().int().positive();

const credential = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("bearer"),
    token: text.optional(),
    file: text.optional().describe("Holds the token; read again on 401."),
    command: z
      .array(text)
      .min(1)
      .optional()
      .describe("A program and its arguments; prints the token, run again on 401."),
  }),
  z.strictObject({
    type: z.literal("client_credentials"),
    tokenUrl: z.url({ protocol: /^https?$/ }).optional(),
    clientId: text.optional(),
    clientSecret: text.optional(),
    scope: text.optional(),
  }),
  z.strictObject({ type: z.literal("forward") }),
]);

export const serverEntrySchema = z.strictObject({
  type: z.enum(["stdio", "http", "sse", "websocket"]).optional().describe("For a bare URL: http, then sse."),
  builtin: z.enum(["opensearch", "kpi", "system"]).optional(),
  command: text.optional(),
  args: z.array(z.string()).optional(),
  env: strings.optional(),
  cwd: text.optional(),
  url: z.url({ protocol: /^(https?|wss?)$/ }).optional(),
  headers: strings.optional(),
  description: z.string().optional(),
  disabled: z.boolean().optional(),
  timeoutMs: duration.optional(),
  retries: z.number().int().min(0).optional(),
  auth: credential.optional(),
  inject: z.record(z.string(), z.string().regex(/^(tenant|user|thread|context\..+)$/)).optional(),
  injectRequired: z.boolean().optional(),
  meta: z.boolean().optional().describe("Whether tenant, user and thread are sent in each call's _meta."),
  approval: z.union([z.enum(["destructive", "writes", "never"]), patterns]).optional(),
  approverRole: text.optional(),
  approvalExpiresMs: duration.optional(),
  tenants: z.array(text).optional(),
  roles: z.array(text).optional(),
  tools: z
    .strictObject({
      include: patterns.optional(),
      exclude: patterns.optional(),
      overrides: z
        .record(
          z.string(),
          z.strictObject({
            readOnly: z.boolean().optional(),
            safe: z.boolean().optional(),
            timeoutMs: duration.optional(),
          }),
        )
        .optional(),
    })
    .optional(),
});

/** One MCP server, in Belay's own form. */
export type ServerEntry = z.infer<typeof serverEntrySchema>;
