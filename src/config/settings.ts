import { createHash } from "node:crypto";
import { isIP } from "node:net";
import { z } from "zod";
import { DEFAULT_MCP_LIMITS } from "../mcp/settings.ts";
import { modelSettingsSchema } from "../models/settings.ts";
import { tlsSchema } from "../net/settings.ts";
import { MAX_TIMER_MS } from "../util/abort.ts";
import { restricting } from "../util/restricting.ts";
import { middlewareListSchema } from "./choice.ts";
import { corsSchema } from "./cors-settings.ts";
import { notifierSettingsSchema } from "./notifier-settings.ts";
import { nameSchema, triggerSettingsSchema } from "./trigger-settings.ts";

const MB = 1024 * 1024;
const text = z.string().min(1);
const names = z.array(text);
const httpUrl = z.url({ protocol: /^https?$/ });
const duration = z.int().max(MAX_TIMER_MS);
const limit = (byDefault: number, meaning: string): z.ZodDefault<z.ZodInt> =>
  z.int().min(1).default(byDefault).describe(meaning);

/** The form in which `auth.apiKeys[].keyHash` holds a key. */
export function hashKey(key: string): string {
  return `sha256:${createHash("sha256").update(key).digest("hex")}`;
}

const apiKey = z
  .strictObject({
    key: z
      .string()
      .min(16, 'must have at least 16 characters; "belay key" makes one')
      .regex(/^[!-~]*$/, 'must have no spaces, and only ASCII, to be sent in a header; "belay key" makes one')
      .optional(),
    keyHash: z
      .string()
      .toLowerCase()
      .regex(/^sha256:[0-9a-f]{64}$/, 'must be "sha256:" and 64 hex digits; "belay key" makes one')
      .optional(),
    tenant: text,
    user: text,
    roles: names.optional(),
  })
  .refine(({ key, keyHash }) => (key === undefined) !== (keyHash === undefined), "needs either key or keyHash");

const apiKeys = z.array(apiKey).superRefine((keys, ctx) => {
  const seen = new Map<string, number>();
  for (const [i, { key, keyHash }] of keys.entries()) {
    const hash = keyHash ?? hashKey(key ?? String(i));
    const first = seen.get(hash);
    if (first === undefined) seen.set(hash, i);
    else ctx.addIssue({ code: "custom", path: [i], message: `has the same key as auth.apiKeys[${first}]` });
  }
});

const oidc = z
  .strictObject({
    issuer: httpUrl,
    audience: text.optional().describe("The API takes the issuer's tokens for this audience."),
    jwksUrl: httpUrl.optional().describe("Default: found through the issuer's discovery document."),
    clientId: text.optional().describe("Lets people sign in to the console through the issuer."),
    clientSecret: text.optional(),
    mcpScopes: names.optional().describe("The scopes that an MCP client is told to ask the issuer for."),
    signInParams: z
      .record(text, z.string())
      .optional()
      .describe("Changes the request to sign in, such as its scope. An empty value leaves a parameter out."),
    tenant: restricting(text).optional().describe("The tenant of every caller, for tokens that name none."),
    claims: z
      .strictObject({
        tenant: text.default("tenant"),
        user: text.default("sub"),
        roles: text.default("roles"),
        groups: text.default("groups"),
      })
      .prefault({})
      .describe("Where in the token each is found, as a dotted path."),
    roleMap: z
      .record(text, z.union([text, names]))
      .optional()
      .describe("The roles that each group gives."),
  })
  .refine(({ audience, clientId }) => audience ?? clientId, {
    path: ["audience"],
    message: "is required, unless clientId is given and people only sign in to the console",
  })
  .refine(({ clientId, clientSecret }) => clientId || !clientSecret, {
    path: ["clientId"],
    message: "is required with clientSecret",
  });

/** An `auth` block that lets nobody in is refused. To read it as left out would let everybody in. */
const EMPTY_AUTH = "has neither apiKeys nor oidc; add one, or remove auth to run without authentication";

const auth = z
  .strictObject(
    { apiKeys: apiKeys.default([]), oidc: oidc.optional() },
    { error: ({ input }) => (input ? undefined : EMPTY_AUTH) },
  )
  .refine((given) => given.apiKeys.length > 0 || given.oidc !== undefined, EMPTY_AUTH);

/** What both an expert's own file and `belay.yaml` can say about it. */
export const expertProfileSchema = z.strictObject({
  description: z.string().optional(),
  nickname: text.optional(),
  role: text.optional().describe("Its job title, as shown to people."),
  icon: text.optional(),
  categories: names.optional(),
  tag: text.optional(),
  model: text.optional().describe("A name under models, or a model id on the default endpoint."),
  tenants: restricting(names).optional().describe("Only these tenants may use it."),
  roles: restricting(names).optional().describe("Only callers with one of these roles may use it."),
});

const days = restricting(z.number().positive()).optional();

const retention = z.strictObject({
  days: days.describe("A thread is deleted when it has been idle for this long."),
  writesDays: days.describe("How long a write stays on the record of writes."),
  kpiDays: days.describe("How long the KPI figures of deleted threads are kept, from the end of each run."),
  noticesDays: restricting(z.number().min(2))
    .default(30)
    .describe("How long the lists of what triggers received, and of notices, go back."),
});

const budget = restricting(
  z
    .strictObject({
      tokens: restricting(z.int().min(0)).optional().describe("Input and output tokens together."),
      usd: restricting(z.number().min(0)).optional().describe("US dollars, by the price of each model."),
    })
    .refine(({ tokens, usd }) => (tokens ?? usd) !== undefined, "needs tokens, usd or both"),
).optional();

const budgets = z.strictObject({
  run: budget.describe("For one run, with its sub-agents and summaries."),
  tenantPerDay: budget.describe("For all of one tenant's runs in a day, from 00:00 UTC."),
});

const limits = z.strictObject({
  bodyBytes: limit(4 * MB, "The size of a request's body."),
  jsonDepth: limit(64, "How deep a request's JSON may nest."),
  messageChars: limit(200_000, "The length of a chat message."),
  idChars: limit(200, "The length of an id that a client chooses."),
  queuedPerThread: limit(100, "Messages waiting on one thread."),
  concurrentRunsPerTenant: limit(256, "Runs of one tenant in progress at once."),
  requestsPerMinute: limit(60_000, "Requests of one tenant in a minute."),
  steps: limit(100, "Steps in one run."),
  mcpMessageBytes: limit(DEFAULT_MCP_LIMITS.maxMessageBytes, "The size of one message from an MCP server."),
  mcpConnections: limit(DEFAULT_MCP_LIMITS.maxConnections, "Pooled MCP connections."),
  mcpIdleMs: duration
    .min(1)
    .default(DEFAULT_MCP_LIMITS.idleMs)
    .describe("How long an unused per-credential connection stays open."),
});

/** Why `isHost` is false. It follows the name of the key or flag. */
export const NOT_A_HOST =
  "must be a name or an IP address alone, such as localhost, and not a URL; give the port separately";

/** Whether this is something to listen on. */
export function isHost(host: string): boolean {
  return isIP(host) > 0 || /^[\p{L}\p{N}_.-]+$/u.test(host);
}

/** `belay.yaml`. */
export const configSchema = z.strictObject({
  host: text.refine(isHost, NOT_A_HOST).default("127.0.0.1"),
  port: z.int().min(0).max(65_535).default(8787),
  publicUrl: httpUrl.optional().describe("The address in links and redirects. Default: the one that Belay listens on."),
  allowedHosts: names.default([]).describe("Further names by which the service may be reached."),
  cors: corsSchema.optional(),
  allowUnauthenticated: z.boolean().default(false).describe("Needed to listen beyond loopback with no auth."),
  database: text.default(".belay/belay.db").describe("A SQLite file, or a postgres:// URL."),
  temporal: z
    .strictObject({
      address: text,
      namespace: text.default("default"),
      taskQueue: text.default("belay"),
      apiKey: text.optional(),
      tls: restricting(z.union([z.boolean(), tlsSchema])).optional(),
    })
    .optional(),
  secretKey: text
    .optional()
    .describe("Encrypts sign-ins to MCP servers, and forwarded tokens so that a resumed run can use them."),
  logLevel: z.enum(["trace", "debug", "info", "warn", "error", "fatal", "silent"]).default("info"),
  drainMs: duration.min(0).default(10_000).describe("How long a shutdown waits for runs to finish."),
  auth: restricting(auth).optional(),
  localRoles: names.default([]).describe("Without auth, the one user has these roles besides admin and operator."),
  models: z.record(text, modelSettingsSchema).default({}).describe('By name; "default" and "embedding" are special.'),
  experts: z.record(text, expertProfileSchema.extend({ disabled: restricting(z.boolean()).optional() })).default({}),
  middleware: middlewareListSchema
    .default([])
    .describe("Around every expert: each a name, { name: settings } or a file."),
  triggers: z.record(nameSchema, triggerSettingsSchema).default({}).describe("Alerts and schedules that start runs."),
  notifiers: z.record(nameSchema, notifierSettingsSchema).default({}).describe("Where the team is told."),
  retention: retention.prefault({}),
  budgets: restricting(budgets).prefault({}).describe("A run that would pass one fails with budget_exceeded."),
  limits: limits.prefault({}),
});

/** The service's settings, with defaults filled in. `auth` is present only if it lets someone in. */
export type BelayConfig = z.output<typeof configSchema>;

/** Any part of `belay.yaml`, from flags or code. Maps are merged key by key, and `undefined` changes nothing. */
export type ConfigOverrides = DeepPartial<z.input<typeof configSchema>>;

type DeepPartial<T> = T extends unknown[] ? T : T extends object ? { [K in keyof T]?: DeepPartial<T[K]> } : T;
