import { text as readText } from "node:stream/consumers";
import { expect } from "vitest";
import { WebSocketServer } from "ws";
import { z } from "zod";
import { listen } from "../listen.ts";

export const BOT_TOKEN = "xoxb-the-stand-ins-bot-token";
export const APP_TOKEN = "xapp-the-stand-ins-app-token";
export const BOT_USER = "UBELAY";
export const CHANNEL = "C0OPS";
export const OTHER_CHANNEL = "C0LEADS";

const MAX_CONNECTIONS = 10;
/** Slack does not document this limit. Its users report `msg_blocks_too_long` from about 13,200 characters. */
const MAX_BLOCKS_CHARS = 13_000;
/** Slack may give fewer messages than were asked for, so a caller must follow the cursor. */
const PAGE_SIZE = 15;

const chars = (max: number) => z.string().min(1).max(max);
const typed = (type: string, shape = {}) => z.strictObject({ type: z.literal(type), ...shape });
const plainText = (max: number) => typed("plain_text", { text: chars(max), emoji: z.boolean().optional() });
const textObject = (max: number) =>
  z.union([plainText(max), typed("mrkdwn", { text: chars(max), verbatim: z.boolean().optional() })]);
const style = z.partialRecord(z.enum(["bold", "italic", "strike", "code"]), z.boolean()).optional();
const spans = z
  .array(
    z.union([
      typed("text", { text: z.string().min(1), style }),
      typed("link", { url: z.url().max(3000), text: z.string().min(1).optional(), style }),
      typed("broadcast", { range: z.string() }),
      typed("user", { user_id: z.string() }),
      typed("usergroup", { usergroup_id: z.string() }),
    ]),
  )
  .min(1);
const richSection = typed("rich_text_section", { elements: spans });
const richElement = z.union([
  richSection,
  typed("rich_text_quote", { elements: spans }),
  typed("rich_text_preformatted", { elements: spans }),
  typed("rich_text_list", {
    style: z.enum(["bullet", "ordered"]),
    elements: z.array(richSection).min(1),
    indent: z.int().min(0).max(8).optional(),
    offset: z.int().min(0).optional(),
  }),
]);
const button = typed("button", {
  text: plainText(75),
  action_id: chars(255),
  value: chars(2000).optional(),
  style: z.enum(["primary", "danger"]).optional(),
});
const blocksSchema = z
  .array(
    z.union([
      typed("header", { text: plainText(150) }),
      typed("section", { text: textObject(3000) }),
      typed("context", { elements: z.array(textObject(3000)).min(1).max(10) }),
      typed("rich_text", { elements: z.array(richElement).min(1) }),
      typed("actions", { elements: z.array(button).min(1).max(25) }),
    ]),
  )
  .max(50);

const refuse = (error: string, rest = {}) => {
  throw { ok: false, error, ...rest };
};
const isOn = (flag?: string) => flag === "true" || flag === "1";
const nodesOf = (node): object[] =>
  typeof node === "object" && node ? [node, ...Object.values(node).flatMap(nodesOf)] : [];
const unescaped = (text: string) => text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");

/** What a reader sees of a message: its blocks, or else its text. */
export function shown({ blocks, text }): string {
  const read = (node): string => {
    if (!node.elements) return node.text?.text ?? node.text ?? node.url;
    const isInline = /^rich_text_(section|quote|preformatted)$/.test(node.type);
    return node.elements.map(read).join(isInline ? "" : "\n");
  };
  return blocks?.length ? blocks.map(read).join("\n") : unescaped(text);
}

export const buttonsOf = ({ blocks }) => nodesOf(blocks).filter(({ type }) => type === "button");
export const linksOf = ({ blocks }) => nodesOf(blocks).flatMap(({ type, url }) => (type === "link" ? url : []));

/** Whether Slack would notify someone of the message by a mention. Rich text and plain text are never parsed. */
function pagesSomeone({ text = "", link_names, parse }, blocks): boolean {
  const mentions = (markup: string, findsNames: boolean) =>
    /<[!@]/.test(markup) || (findsNames && /\B@\w/.test(markup));
  const pages = (node) =>
    ["broadcast", "user", "usergroup"].includes(node.type) ||
    (node.type === "mrkdwn" && mentions(node.text, !node.verbatim));
  return mentions(text, isOn(link_names) || parse === "full") || nodesOf(blocks).some(pages);
}

function contentOf(args, maxTextChars: number) {
  const blocks = args.blocks && JSON.parse(args.blocks);
  if (!args.text && !blocks?.length) refuse("no_text");
  if (args.text?.length > maxTextChars) refuse("msg_too_long");
  if (blocks && !blocksSchema.safeParse(blocks).success) refuse("invalid_blocks");
  if (args.blocks?.length > MAX_BLOCKS_CHARS) refuse("msg_blocks_too_long");
  return { text: args.text, ...(blocks && { blocks }), pages: pagesSomeone(args, blocks) };
}

/**
 * Slack's Web API and Socket Mode on loopback, as its documentation describes them, for one app in two public channels.
 * It ends with the test.
 */
export async function startSlack() {
  let clock = 0;
  let turn = 0;
  let envelopes = 0;
  const acks = new Map<string, (isAcknowledged: boolean) => void>();
  const nextTs = () => {
    clock = Math.max(clock + 1, Date.now() * 1000);
    return String(clock).replace(/\d{6}$/, ".$&");
  };
  const find = (channel: string, ts: string) =>
    slack.messages.find((each) => each.channel === channel && each.ts === ts);
  const need = (scope: string) => slack.scopes.includes(scope) || refuse("missing_scope", { needed: scope });
  const enter = ({ channel }, scope: string) => {
    need(scope);
    if (![CHANNEL, OTHER_CHANNEL].includes(channel)) refuse("channel_not_found");
  };
  const page = (messages, { oldest = 0, cursor = 0, limit = 100, include_all_metadata }) => {
    const all = messages.filter(({ ts }) => Number(ts) > Number(oldest));
    const end = Number(cursor) + Math.min(limit, PAGE_SIZE);
    const reveal = ({ metadata, ...message }) => ({
      ...message,
      metadata: isOn(include_all_metadata) ? metadata : metadata && { event_type: metadata.event_type },
    });
    const response_metadata = { next_cursor: end < all.length ? String(end) : "" };
    return { messages: all.slice(Number(cursor), end).map(reveal), has_more: end < all.length, response_metadata };
  };

  const methods = {
    "auth.test": () => ({ team: "Acme", user: "belay", user_id: BOT_USER, bot_id: "BBELAY" }),
    "apps.connections.open": () => ({ url: `${server.url.replace("http", "ws")}/link?ticket=${nextTs()}` }),
    "chat.postMessage"(args) {
      enter(args, "chat:write");
      const { channel, thread_ts } = args;
      if (thread_ts && !find(channel, thread_ts)) refuse("cannot_reply_to_message");
      const metadata = args.metadata && JSON.parse(args.metadata);
      const message = {
        ...{ channel, ts: nextTs(), thread_ts, user: BOT_USER, bot_id: "BBELAY", ...contentOf(args, 40_000) },
        metadata: /^[\w-]+$/.test(metadata?.event_type ?? "") ? metadata : undefined,
        isInChannel: !thread_ts || isOn(args.reply_broadcast),
        unfurls: args.unfurl_links !== "false" || args.unfurl_media !== "false",
      };
      slack.messages.push(message);
      return { channel, ts: message.ts };
    },
    "chat.update"(args) {
      enter(args, "chat:write");
      const message = find(args.channel, args.ts) ?? refuse("message_not_found");
      if (message.user !== BOT_USER) refuse("cant_update_message");
      Object.assign(message, contentOf(args, 4000));
      return { channel: args.channel, ts: args.ts };
    },
    "chat.postEphemeral"(args) {
      enter(args, "chat:write");
      const { channel, user, thread_ts } = args;
      slack.ephemerals.push({ channel, user, thread_ts, ...contentOf(args, 40_000) });
      return { message_ts: nextTs() };
    },
    "conversations.history"(args) {
      enter(args, "channels:history");
      return page(slack.messages.filter((each) => each.channel === args.channel && each.isInChannel).reverse(), args);
    },
    "conversations.replies"(args) {
      enter(args, "channels:history");
      const root = find(args.channel, args.ts) ?? refuse("thread_not_found");
      return page([root, ...slack.messages.filter(({ thread_ts }) => thread_ts === root.ts)], args);
    },
  };

  function call(method: string, args, token?: string) {
    try {
      if (!methods[method]) refuse("unknown_method");
      if (![BOT_TOKEN, APP_TOKEN].includes(token)) refuse(token ? "invalid_auth" : "not_authed");
      if ((token === APP_TOKEN) !== (method === "apps.connections.open")) refuse("not_allowed_token_type");
      return { ok: true, ...methods[method](args) };
    } catch (refusal) {
      if (refusal instanceof Error) throw refusal;
      return refusal;
    }
  }

  const server = await listen(async (req, res) => {
    const body = await readText(req).catch(() => undefined);
    if (body === undefined) return;
    const [method, args] = [req.url.replace("/api/", ""), Object.fromEntries(new URLSearchParams(body))];
    slack.calls.push({ method, ...args });
    const fault = await slack.fault(method, args);
    if (fault?.status) return res.writeHead(fault.status, fault.headers).end();
    const token = req.headers.authorization?.replace("Bearer ", "");
    const result = fault?.error ? { ok: false, error: fault.error } : call(method, args, token);
    if (fault?.afterwards) await fault.afterwards();
    if (fault?.losesReply) return res.destroy();
    res.writeHead(200, { "content-type": "application/json", "x-oauth-scopes": slack.scopes.join(",") });
    res.end(JSON.stringify(result));
  });

  const sockets = new WebSocketServer({ server: server.http }).on("connection", (socket) => {
    const send = (message: object) => socket.send(JSON.stringify(message));
    socket.on("error", () => {}).on("message", (data) => acks.get(JSON.parse(String(data)).envelope_id)?.(true));
    if (sockets.clients.size > MAX_CONNECTIONS) send({ type: "disconnect", reason: "too_many_websockets" });
    else send({ type: "hello", num_connections: sockets.clients.size });
  });

  const slack = {
    server,
    /** The settings of a notifier that uses the stand-in. */
    settings: {
      type: "slack",
      botToken: BOT_TOKEN,
      appToken: APP_TOKEN,
      channel: CHANNEL,
      apiUrl: `${server.url}/api/`,
    },
    scopes: ["chat:write", "channels:history", "app_mentions:read"],
    /** Everyone's messages, oldest first, as they are now. `pages`, `unfurls` and `isInChannel` say what each would do. */
    messages: [],
    ephemerals: [],
    calls: [],
    /** How long an envelope may wait for its acknowledgement. */
    ackWithinMs: 3000,
    /**
     * Replace this to make calls fail. `{ error }` refuses one as Slack does, and `{ status, headers }` as HTTP does. With
     * `{ afterwards() }` or `{ losesReply: true }` the call takes effect, and its reply is then held up or lost.
     */
    fault: (_method: string, _args): object | undefined | Promise<object | undefined> => undefined,
    /** The app's messages. */
    get posts() {
      return slack.messages.filter(({ user }) => user === BOT_USER);
    },
    get connections() {
      return [...sockets.clients].filter((socket) => socket.readyState === socket.OPEN);
    },
    /** Waits until the app has a message that shows this text, and gives it. */
    async shows(text: string) {
      await expect.poll(() => slack.posts.map(shown).join("\n\n")).toContain(text);
      return slack.posts.find((message) => shown(message).includes(text));
    },
    /** Sends an envelope over one connection, each in turn. Says whether it was acknowledged in time. */
    async deliver(envelope: object): Promise<boolean> {
      await expect.poll(() => slack.connections.length).toBeGreaterThan(0);
      const socket = slack.connections[turn++ % slack.connections.length];
      const envelope_id = `envelope-${++envelopes}`;
      socket.send(JSON.stringify({ envelope_id, accepts_response_payload: false, ...envelope }));
      return new Promise((resolve) => {
        acks.set(envelope_id, resolve);
        setTimeout(resolve, slack.ackWithinMs, false).unref();
      });
    },
    /** Presses the button with this label. Slack does not send a press again. */
    press(user: string, label: string, message) {
      const { channel, ts, thread_ts } = message;
      const pressed = buttonsOf(message).find(({ text }) => text.text === label) ?? expect.fail(`no ${label} button`);
      const payload = {
        type: "block_actions",
        user: { id: user },
        channel: { id: channel },
        container: { type: "message", message_ts: ts, channel_id: channel, thread_ts },
        message,
        actions: [{ ...pressed, action_ts: nextTs() }],
      };
      return slack.deliver({ type: "interactive", payload });
    },
    /** Adds a person's message, of which the app is not told. */
    write(user: string, text: string, { channel = CHANNEL, thread_ts = undefined, ...rest } = {}) {
      const message = { channel, ts: nextTs(), thread_ts, user, text, isInChannel: !thread_ts, ...rest };
      slack.messages.push(message);
      return message;
    },
    /** Writes a message that begins with the app's name. `again` delivers its event once more, as Slack's retries do. */
    async mention(user: string, text: string, rest = {}) {
      const { isInChannel: _, ...message } = slack.write(user, `<@${BOT_USER}> ${text}`, rest);
      const parent_user_id = find(message.channel, message.thread_ts)?.user;
      const payload = {
        type: "event_callback",
        event_id: `Ev${message.ts}`,
        event: { type: "app_mention", ...message, parent_user_id, event_ts: message.ts },
        authorizations: [{ user_id: BOT_USER, is_bot: true }],
      };
      let retries = 0;
      const again = () => slack.deliver({ type: "events_api", payload, retry_attempt: retries++ });
      return { ...message, again, isAcknowledged: await again() };
    },
  };
  return slack;
}
