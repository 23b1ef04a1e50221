import { z } from "zod";
import { restricting } from "../util/restricting.ts";

const text = z.string().min(1);
const names = z.array(text);
const httpUrl = z.url({ protocol: /^https?$/ });

const common = {
  tenant: restricting(text).default("local"),
  approvalsFor: names.default([]).describe("It also hears of questions for these roles, in any thread of its tenant."),
};

const slack = z.strictObject({
  type: z.literal("slack"),
  ...common,
  botToken: text,
  appToken: text
    .optional()
    .describe("For Socket Mode, which brings buttons and mentions. Without it Belay only posts."),
  channel: text.describe("The channel's id, such as C0123456789."),
  users: z
    .record(text, z.union([text, z.strictObject({ user: text, roles: names.optional() })]))
    .default({})
    .describe("Who each Slack id is. Anyone who is not listed is refused."),
  apiUrl: httpUrl.default("https://slack.com/api/"),
});

const webhook = z.strictObject({
  type: z.literal("webhook"),
  ...common,
  url: httpUrl,
  secret: z
    .string()
    .regex(
      /^(whsec_)?(?=.)([A-Za-z\d+/]{4})*([A-Za-z\d+/]{2}==|[A-Za-z\d+/]{3}=)?$/,
      'must be "whsec_" and then base64, such as "openssl rand -base64 32" prints',
    ),
});

export const notifierSettingsSchema = z.discriminatedUnion("type", [slack, webhook]);

export type NotifierSettings = z.output<typeof notifierSettingsSchema>;
export type SlackSettings = z.output<typeof slack>;
export type WebhookSettings = z.output<typeof webhook>;
