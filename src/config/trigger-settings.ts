import { z } from "zod";
import { restricting } from "../util/restricting.ts";
import { HOUR_MS } from "../util/time.ts";

const text = z.string().min(1);
const names = z.array(text);
const milliseconds = z.int().max(366 * 24 * HOUR_MS);

/** The name of a trigger or a notifier, which appears in addresses and in metrics. */
export const nameSchema = z.string().regex(/^[\w-]{1,48}$/, 'must have 1 to 48 letters, digits, "_" or "-"');

/** For each field, the values that it may have. */
const condition = z.record(text, restricting(z.union([z.array(z.string()).min(1), z.string()])));

/** One match is enough to lift an approval, so "!drop" would lift it for every other tool, and take nothing off the list. */
const allowedTool = text.regex(/^[^!]/, 'cannot begin with "!": list only the tools that may write without approval');

const common = {
  expert: text,
  tenant: restricting(text).default("local"),
  roles: names.default([]).describe("The roles with which its runs act."),
  shared: restricting(z.union([z.boolean(), names.min(1)]))
    .default(true)
    .describe("Opens its threads to the whole tenant, or to the holders of these roles."),
  autoApprove: z
    .array(allowedTool)
    .default([])
    .describe("Patterns of the tools that may write without a person's approval."),
  notify: names.default([]).describe("Names under notifiers."),
};

const approvalTimeoutMs = (byDefault: number): z.ZodDefault<z.ZodInt> =>
  milliseconds.min(1).default(byDefault).describe("How long a call waits for approval before it is denied.");

const maxRunsPerHour = z.int().min(0).describe("Beyond this, what arrives is stored with no run.");

const alerting = {
  ...common,
  secret: text.describe("The sender gives this as a bearer token, or signs with it."),
  prompt: text.default("Investigate these alerts. Give the cause and the evidence, and propose one remedy."),
  match: restricting(condition)
    .optional()
    .describe("Only alerts whose labels have one of these values are looked into."),
  cooldownMs: milliseconds
    .min(0)
    .default(600_000)
    .describe("A group that fires again this soon after its recovery goes on in the same thread."),
  maxRunsPerHour: maxRunsPerHour.default(30),
  approvalTimeoutMs: approvalTimeoutMs(24 * HOUR_MS),
};

export const triggerSettingsSchema = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("alertmanager"), ...alerting }),
  z.strictObject({
    type: z.literal("grafana"),
    ...alerting,
    timestampHeader: text.default("X-Grafana-Alerting-Timestamp").describe("As in the contact point's HMAC settings."),
  }),
  z.strictObject({ type: z.literal("pagerduty"), ...alerting }),
  z.strictObject({
    type: z.literal("webhook"),
    ...alerting,
    groupBy: names.min(1).optional().describe("Paths into the body. Requests with the same values share an incident."),
    resolvedWhen: condition.optional().describe("A body that has these values at these paths ends its incident."),
    titleFrom: text.optional().describe("The path of the text that names the incident."),
  }),
  z.strictObject({
    type: z.literal("schedule"),
    ...common,
    cron: text.describe("Five fields, or six with seconds first."),
    timezone: text.default("UTC").describe("An IANA name, such as Europe/Oslo."),
    prompt: text,
    maxRunsPerHour: maxRunsPerHour.optional(),
    approvalTimeoutMs: approvalTimeoutMs(HOUR_MS),
  }),
]);

export type TriggerSettings = z.output<typeof triggerSettingsSchema>;
export type ScheduleSettings = Extract<TriggerSettings, { type: "schedule" }>;
/** The settings of a trigger that a sender posts to. */
export type SenderSettings = Exclude<TriggerSettings, ScheduleSettings>;
export type Condition = z.output<typeof condition>;
