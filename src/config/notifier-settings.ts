import { z } from "zod";
import { networkKeys } from "../net/settings.ts";
import { restricting } from "../util/restricting.ts";

/** The form of the id of a channel or a user. */
export const SLACK_ID = /^[A-Z][A-Z\d]+$/;

const text = z.string().min(1);
const names = z.array(text);
const httpUrl = z.url({ protocol: /^https?$/ });

const token = z.string().regex(/^[!-~]+$/, "must be a token from Slack, which has no spaces or line breaks");

const common = {
  tenant: restricting(text).default("local"),
  approvalsFor: names.default([]).describe("It also hears of questions for these roles, in any thread of its tenant."),
  ...networkKeys,
};

const slack = z.strictObject({
  type: z.literal("slack"),
  ...common,
  botToken: token,
  appToken: token
    .optional()
    .describe("For Socket Mode, which brings buttons and mentions. Without it Belay only posts."),
  channel: z
    .string()
    .regex(SLACK_ID, "must be the channel's id, such as C0123456789, which Slack shows in the channel's details")
    .describe("The channel's id, such as C0123456789."),
  expert: text
    .optional()
    .describe(
      "Answers a mention outside an incident. Default: that of the first trigger that notifies it, or sentinel.",
    ),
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
