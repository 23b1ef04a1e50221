import type { SlackSettings } from "../../config/notifier-settings.ts";
import { expertOf } from "../../config/slack-settings.ts";
import type { Host } from "../../host/host.ts";
import { failureOf, slackClient } from "../../notifiers/slack/api.ts";
import { type Check, failed, note, passed } from "./check.ts";

const TIMEOUT_MS = 10_000;
const FIX = "Compare the app with deploy/slack-manifest.yaml and the notifier with docs/slack.md.";

/** Tries the tokens, the scopes and the channel. It posts nothing, and opens no WebSocket, which could take an event. */
export async function checkSlack(name: string, settings: SlackSettings, host: Host): Promise<Check[]> {
  const { botToken, appToken, channel, users } = settings;
  const subject = `notifier ${name}`;
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const bot = slackClient(settings, botToken, signal);
  const attempt = (what: string, check: () => Promise<Check>): Promise<Check> =>
    check().catch((error: unknown) => failed(subject, `${what}: ${failureOf(error).message}`, FIX));

  const token = await attempt("botToken", async () => {
    const { user, team, response_metadata } = await bot.auth.test();
    const needed = ["chat:write", ...(appToken ? ["app_mentions:read"] : [])];
    const missing = needed.filter((scope) => !response_metadata?.scopes?.includes(scope));
    if (missing.length === 0) return passed(subject, `is @${user} in the Slack workspace ${team}`);
    return failed(
      subject,
      `botToken lacks ${missing.join(" and ")}`,
      "Add that to the app's scopes, and install it again.",
    );
  });
  const reading = await attempt(`the channel ${channel}`, async () => {
    const { messages } = await bot.conversations.history({ channel, limit: 1 });
    const ts = messages?.[0]?.ts;
    if (ts) await bot.conversations.replies({ channel, ts, limit: 1 });
    return passed(subject, `is in the channel ${channel}, and can look for its own messages there`);
  });
  if (!appToken)
    return [token, reading, note(subject, "has no appToken, so it only posts, with no buttons or mentions")];

  const socket = await attempt("appToken", async () => {
    await slackClient(settings, appToken, signal).apps.connections.open();
    return passed(subject, "may use Socket Mode");
  });
  const checks = [token, reading, socket];
  if (Object.keys(users).length === 0) {
    checks.push(note(subject, "lists no users, so it refuses every button and mention", "Add Slack ids under users."));
  }
  const expert = expertOf(name, settings, host.config);
  if (!host.experts.served.has(expert)) {
    checks.push(note(subject, `sends mentions to "${expert}", which is not served`, "Name another with expert."));
  }
  return checks;
}
