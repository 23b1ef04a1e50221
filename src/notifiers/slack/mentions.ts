import { z } from "zod";
import { expertOf, nameOf } from "../../config/slack-settings.ts";
import { BelayError, hasCode } from "../../core/errors.ts";
import type { Host } from "../../host/host.ts";
import { recipientOf } from "../../host/trigger-policy.ts";
import { fingerprint } from "../../util/json.ts";
import { isRefusal, slackClient } from "./api.ts";
import { addressOf, metadataSchema } from "./conversation.ts";
import { callerOf, type Listening, type UserRequest } from "./request.ts";

const mentionSchema = z.object({
  event: z.object({
    type: z.literal("app_mention"),
    // Two bots that answer each other would never stop.
    bot_id: z.null().optional(),
    user: z.string(),
    channel: z.string(),
    text: z.string(),
    ts: z.string(),
    thread_ts: z.string().optional(),
    parent_user_id: z.string().optional(),
  }),
  authorizations: z.array(z.object({ user_id: z.string() })).default([]),
});

type Mention = z.infer<typeof mentionSchema>["event"] & { botUser?: string };

/** The Belay thread that a mention belongs to, which may not exist yet. */
interface Place {
  notifier: Listening;
  threadId: string;
}

/** Gives nothing unless `body` is a person's mention of the app, in the channel of one of these notifiers. */
export function readMention(
  body: unknown,
  notifiers: Listening[],
  host: Host,
  signal: AbortSignal,
): UserRequest | undefined {
  const { event, authorizations } = mentionSchema.safeParse(body).data ?? {};
  const ofChannel = notifiers.filter(({ channel }) => channel === event?.channel);
  const [first] = ofChannel;
  if (!event || !first) return undefined;
  const mention = { ...event, botUser: authorizations?.[0]?.user_id };
  return {
    user: event.user,
    notifier: first,
    threadTs: event.thread_ts,
    async perform() {
      const place = await knownPlaceOf(mention, ofChannel, host, signal);
      const notifier = ofChannel.find(({ users }) => Object.hasOwn(users, event.user)) ?? first;
      return send(mention, place ?? { notifier, threadId: threadIdOf(mention, notifier) }, host);
    },
  };
}

const rootOf = ({ channel, ts, thread_ts = ts }: Mention): string => addressOf(channel, thread_ts);

/** Every replica gives the same id to the thread that a mention begins. */
function threadIdOf(mention: Mention, { tenant, name }: Listening): string {
  return `slack_${fingerprint([tenant, name, rootOf(mention)])}`;
}

async function knownPlaceOf(
  mention: Mention,
  notifiers: Listening[],
  { store }: Host,
  signal: AbortSignal,
): Promise<Place | undefined> {
  const { channel, thread_ts: ts, parent_user_id, botUser } = mention;
  if (ts === undefined) return undefined;
  for (const notifier of notifiers) {
    const { tenant, name } = notifier;
    const threadId =
      (await store.posts.threadAt({ tenant, notifier: name }, rootOf(mention))) ??
      (await store.thread({ tenant, threadId: threadIdOf(mention, notifier) }))?.id;
    if (threadId !== undefined) return { notifier, threadId };
  }
  if (parent_user_id !== botUser) return undefined;

  // The first message is Belay's, but its address is not stored yet, as after a crash or a lost reply.
  for (const notifier of notifiers) {
    const { botToken, tenant, name } = notifier;
    const { messages } = await slackClient(notifier, botToken, signal)
      .conversations.replies({ channel, ts, limit: 1, include_all_metadata: true })
      .catch((error: unknown) =>
        isRefusal(error, "thread_not_found", "missing_scope") ? { messages: [] } : Promise.reject(error),
      );
    const posted = metadataSchema.safeParse(messages?.[0]?.metadata).data?.event_payload;
    const thread = posted?.notifier === name && (await store.thread({ tenant, threadId: posted.thread }));
    if (thread) return { notifier, threadId: thread.id };
  }
  return undefined;
}

async function send(mention: Mention, { notifier, threadId }: Place, host: Host): Promise<string | undefined> {
  const { config } = host;
  const caller = callerOf(mention.user, notifier, config);
  const message = textOf(mention, notifier);
  if (!message) return "Write your message after the app's name.";
  const key = { tenant: notifier.tenant, threadId };
  const thread = await host.store.thread(key);
  if (
    thread &&
    !(await host.runs.read(key, ({ recipients }) => recipients.some((to) => to.notifier === notifier.name)))
  ) {
    throw new BelayError("forbidden", "this channel does not get that thread's answers, so write to it in the console");
  }

  // Slack's retries have the same `ts`, and so has the event that follows an edit.
  const idempotencyKey = `slack:${addressOf(mention.channel, mention.ts)}`;
  const opening = thread ? { existingThread: true } : { shared: true };
  const request = { message, threadId, idempotencyKey, onBusy: "wait", ...opening } as const;
  const recipients = [{ ...recipientOf(config, notifier.name), conversation: rootOf(mention) }];
  try {
    (
      await host.chats.start(caller, thread?.expert ?? expertOf(notifier.name, notifier, config), request, recipients)
    ).close();
  } catch (error) {
    // A repeat can differ from the first request, because the thread exists by now, or the message has been edited.
    if (hasCode(error, "idempotency_mismatch")) return undefined;
    throw error;
  }
  const isHeld = thread?.status === "interrupted";
  return isHeld
    ? "Belay has your message, and will answer once the open question in this thread is settled."
    : undefined;
}

/** Turns Slack's markup back into what the person wrote, without the app's own name. */
function textOf({ text, botUser }: Mention, { users }: Listening): string {
  const readable = (_markup: string, target: string, label?: string): string => {
    const id = target.slice(1);
    if (target.startsWith("@")) {
      const entry = Object.hasOwn(users, id) ? users[id] : undefined;
      return id === botUser ? "" : `@${nameOf(entry ?? id)}`;
    }
    if (target.startsWith("#")) return `#${label || id}`;
    if (target.startsWith("!")) return label ?? `@${id}`;
    // Slack makes a link of whatever looks like a host's name, and keeps what was typed as its label.
    return !label ? target : target.endsWith(label) ? label : `${label} (${target})`;
  };
  return text
    .replace(/<([^<>|]+)(?:\|([^<>]*))?>/g, readable)
    .replaceAll("&lt;", "<")
    .replaceAll("&gt;", ">")
    .replaceAll("&amp;", "&")
    .trim();
}
