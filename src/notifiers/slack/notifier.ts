import type { SlackSettings } from "../../config/notifier-settings.ts";
import type { Host } from "../../host/host.ts";
import type { Notifier } from "../notifier.ts";
import { failureOf, slackClient } from "./api.ts";
import { Conversation } from "./conversation.ts";
import { postNotice } from "./post-notice.ts";

/** Posts each thread's notices in one Slack thread. With an `appToken` it also takes buttons and mentions. */
export async function createSlackNotifier(name: string, settings: SlackSettings, host: Host): Promise<Notifier> {
  const { tenant, apiUrl, botToken, appToken, channel, proxy, tls } = settings;
  const { store } = host;
  return {
    // Slack takes about one message a second in a channel, so more would only meet its rate limit sooner.
    concurrency: 2,
    async send(notice, signal) {
      const posted = await store.posts.list({ tenant, notifier: name }, notice.threadId);
      const conversation = new Conversation(
        slackClient(settings, botToken, signal),
        channel,
        notice,
        store.posts,
        posted,
      );
      await postNotice(notice, { conversation, hasButtons: appToken !== undefined }, store).catch((error: unknown) => {
        throw failureOf(error);
      });
    },
    close: appToken ? (await import("./listener.ts")).listen(host, { apiUrl, appToken, proxy, tls }) : undefined,
  };
}
