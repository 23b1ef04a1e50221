import { z } from "zod";
import { networkKeys } from "../net/settings.ts";
import { restricting } from "../util/restricting.ts";

const text = z.string().min(1);
const patterns = z.array(text);
const strings = z.record(z.string(), z.string());
const duration = z.number().int().positive();

const bearer = z.strictObject({
  token: text.optional(),
  file: text.optional().describe("Holds the token; read again on 401."),
  command: z.array(text).min(1).optional().describe("A program and its arguments; prints the token, run again on 401."),
});

const privateKey = z.strictObject({
  file: text.describe("A PEM file with an RSA, EC or Ed25519 key."),
  id: text.optional().describe("The key's kid."),
  audience: text.optional().describe("Whom the signature is for. Default: tokenUrl."),
});

const oauthClient = z.strictObject({
  tokenUrl: z.url({ protocol: /^https?$/ }).optional(),
  clientId: text.optional(),
  clientSecret: text.optional(),
  privateKey: privateKey.optional().describe("Signs each token request, if there is no clientSecret."),
  scope: text.optional(),
  audience: text.optional(),
  resource: text.optional(),
});

const signIn = z.strictObject({
  type: z.literal("oauth"),
  clientId: text.optional().describe("Without one, Belay registers itself with the server's issuer."),
  clientSecret: text.optional(),
  scope: text.optional().describe("Default: what the server asks for."),
  per: restricting(z.enum(["user", "tenant"]))
    .optional()
    .describe("Whether each user signs in, which is the default, or an admin does so once for the tenant."),
  issuer: restricting(z.url({ protocol: /^https?$/ }))
    .optional()
    .describe("The only issuer that the server may send people to."),
});

const credential = z.discriminatedUnion("type", [
  bearer.extend({
    type: z.literal("bearer"),
    perTenant: restricting(z.record(text, bearer))
      .optional()
      .describe("A tenant's own token, in place of the one above."),
  }),
  oauthClient.extend({
    type: z.literal("client_credentials"),
    perTenant: restricting(z.record(text, oauthClient.extend({ clientId: restricting(text).optional() })))
      .optional()
      .describe("A tenant's own values, over the ones above."),
  }),
  z.strictObject({
    type: z.literal("forward"),
    perTenant: restricting(z.record(text, bearer))
      .optional()
      .describe("A tenant's own token, in place of its callers'."),
  }),
  signIn.refine(({ clientId, clientSecret }) => clientId || !clientSecret, {
    path: ["clientId"],
    message: "is required with clientSecret",
  }),
]);

export const serverEntrySchema = z.strictObject({
  type: z.enum(["stdio", "http", "sse", "websocket"]).optional().describe("For a bare URL: http, then sse."),
  builtin: z.enum(["prometheus", "alertmanager", "opensearch", "kpi", "system"]).optional(),
  command: text.optional(),
  args: z.array(z.string()).optional(),
  env: strings.optional(),
  cwd: text.optional(),
  url: z.url({ protocol: /^(https?|wss?)$/ }).optional(),
  headers: strings.optional(),
  ...networkKeys,
  description: z.string().optional(),
  disabled: restricting(z.boolean()).optional(),
  disabledReason: text.optional().describe("Why it is off. Answers that could have used it list this as a gap."),
  timeoutMs: duration.optional(),
  connectTimeoutMs: duration.optional().describe("For the handshake: 4 s over a network, 60 s for a command."),
  retries: z.number().int().min(0).optional(),
  auth: credential.optional(),
  isolate: restricting(z.enum(["tenant", "user"]))
    .optional()
    .describe("Gives each a connection, or a process, of its own."),
  inject: restricting(
    z.record(z.string(), restricting(z.string().regex(/^(tenant|user|thread|context\..+)$/))),
  ).optional(),
  injectRequired: restricting(z.boolean()).optional(),
  meta: z.boolean().optional().describe("Whether tenant, user and thread are sent in each call's _meta."),
  approval: restricting(z.union([z.enum(["destructive", "writes", "never"]), patterns])).optional(),
  approverRole: restricting(text).optional(),
  approvers: restricting(z.int().min(1)).optional().describe("How many different people must approve a call."),
  selfApproval: restricting(z.boolean())
    .optional()
    .describe("Whether the user who started a run may approve its calls."),
  approvalExpiresMs: restricting(duration).optional(),
  tenants: restricting(z.array(text)).optional(),
  roles: restricting(z.array(text)).optional(),
  tools: z
    .strictObject({
      include: restricting(patterns).optional(),
      exclude: restricting(patterns).optional(),
      overrides: z
        .record(
          z.string(),
          z.strictObject({
            readOnly: restricting(z.boolean()).optional(),
            safe: restricting(z.boolean()).optional(),
            timeoutMs: duration.optional(),
          }),
        )
        .optional(),
    })
    .optional(),
});

/** One MCP server, in Belay's own form. */
export type ServerEntry = z.infer<typeof serverEntrySchema>;

export type SignInSettings = z.infer<typeof signIn>;
export type PrivateKeySettings = z.infer<typeof privateKey>;
export type BearerSettings = z.infer<typeof bearer>;
export type OAuthClientSettings = z.infer<typeof oauthClient>;

/** The credentials that tenants have of their own, by tenant. */
export function perTenantOf({ auth }: ServerEntry): Record<string, BearerSettings | OAuthClientSettings> {
  return (auth?.type !== "oauth" && auth?.perTenant) || {};
}

export type TransportName = NonNullable<ServerEntry["type"]> | "builtin";

/** The transport that an entry asks for, or that is tried first. */
export function transportOf({ builtin, type, url }: ServerEntry): TransportName {
  if (builtin) return "builtin";
  return type ?? (url === undefined ? "stdio" : transportAt(url));
}

/** The transport that is tried first for a bare URL. */
export function transportAt(url: string): "websocket" | "http" {
  return /^ws/i.test(url) ? "websocket" : "http";
}

/** What all connections together may use. */
export interface McpLimits {
  /** For the connections that belong to one tenant or user, over all servers. */
  maxConnections: number;
  /** Such a connection is closed when it has not been used for this long. */
  idleMs: number;
  /** For each message from a server. */
  maxMessageBytes: number;
}

/** Also the defaults of `limits` in `belay.yaml`. */
export const DEFAULT_MCP_LIMITS: McpLimits = {
  maxConnections: 500,
  idleMs: 10 * 60_000,
  maxMessageBytes: 32 * 1024 * 1024,
};
