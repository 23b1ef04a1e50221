import { type ErrorCode, hasCode } from "../../core/errors.ts";
import type { Host } from "../../host/host.ts";
import { failureOf, slackClient } from "./api.ts";
import { readPress } from "./buttons.ts";
import { readMention } from "./mentions.ts";
import { escapeText } from "./message.ts";
import type { Listening, UserRequest } from "./request.ts";
import { type Envelope, type SlackApp, Socket } from "./socket.ts";

const LAST_RETRY = 3;
const TOLD_CHARS = 1000;

/** The errors that the same request would only meet again. */
const REFUSALS: ErrorCode[] = [
  "forbidden",
  "not_found",
  "already_settled",
  "invalid_request",
  "invalid_answer",
  "input_refused",
  "too_large",
  "rate_limited",
  "expert_unavailable",
];

interface SharedSocket {
  socket: Socket;
  notifiers: number;
}

const socketsByHost = new WeakMap<Host, Map<string, SharedSocket>>();

/**
 * Takes the app's buttons and mentions until the function that it returns is called. Slack allows an app ten connections,
 * and sends each event over any one of them. So notifiers share their app's connection, which serves all of them.
 */
export function listen(host: Host, app: SlackApp): () => Promise<void> {
  const sockets = socketsByHost.get(host) ?? new Map<string, SharedSocket>();
  socketsByHost.set(host, sockets);
  const key = JSON.stringify(app);
  const shared = sockets.get(key) ?? {
    socket: new Socket(app, (envelope, signal) => handle(envelope, host, app, signal), host.logger),
    notifiers: 0,
  };
  sockets.set(key, shared);
  shared.notifiers++;
  return async () => {
    if (--shared.notifiers > 0) return;
    sockets.delete(key);
    await shared.socket.close();
  };
}

/** The notifiers that use the app. An app can have several app tokens, but has only one bot token. */
function notifiersOf({ config }: Host, { apiUrl, appToken }: SlackApp): Listening[] {
  const all = Object.entries(config.notifiers).flatMap(([name, settings]) =>
    settings.type === "slack" && settings.appToken && settings.apiUrl === apiUrl ? [{ ...settings, name }] : [],
  );
  const botTokens = all.filter((each) => each.appToken === appToken).map(({ botToken }) => botToken);
  return all.filter(({ botToken }) => botTokens.includes(botToken));
}

/** Acknowledges an envelope once its effect is stored, or once it is refused or ignored for good. */
async function handle(envelope: Envelope, host: Host, app: SlackApp, signal: AbortSignal): Promise<void> {
  const { body, retry_num = LAST_RETRY } = envelope;
  const warn = (what: string) => (error: unknown) => host.logger.warn({}, `${what}: ${failureOf(error).message}`);
  // If the connection has gone, Slack sends an event again, and it is then known as a repeat.
  const ack = (): Promise<void> => envelope.ack().catch(() => {});
  const notifiers = notifiersOf(host, app);
  const request = readPress(body, notifiers, host) ?? readMention(body, notifiers, host, signal);
  if (!request) return ack();

  let reply: string | undefined;
  try {
    reply = await request.perform();
    await ack();
  } catch (error) {
    if (hasCode(error, ...REFUSALS)) {
      host.logger.info({ slackUser: request.user }, `a request from Slack was refused: ${error.message}`);
      reply = `Belay has refused that: ${error.message}.`;
      await ack();
    } else {
      warn("a request from Slack could not be stored")(error);
      // A press has no `retry_num`, because Slack never sends one again.
      if (retry_num >= LAST_RETRY) reply = "Belay could not store that just now. Please try again.";
    }
  }
  if (reply) await tell(request, reply, signal).catch(warn("a private reply could not be posted in Slack"));
}

async function tell({ notifier, user, threadTs }: UserRequest, reply: string, signal: AbortSignal): Promise<void> {
  const { botToken, channel } = notifier;
  const text = escapeText(reply, TOLD_CHARS);
  await slackClient(notifier, botToken, signal).chat.postEphemeral({ channel, user, thread_ts: threadTs, text });
}
