import type { ConversationsHistoryResponse, WebClient } from "@slack/web-api";
import { z } from "zod";
import { BelayError } from "../../core/errors.ts";
import type { NotifierKey, PostStore } from "../../core/notices.ts";
import { fingerprint } from "../../util/json.ts";
import type { OutgoingNotice } from "../notifier.ts";
import { failureOf, isRefusal } from "./api.ts";
import { formsOf, type Message, type MessageForm } from "./message.ts";

const POST_TEXT_CHARS = 12_000;
const UPDATE_TEXT_CHARS = 4000;
/** How far Slack's clock may be behind ours. */
const CLOCK_SKEW_S = 300;
const EVENT_TYPE = "belay_post";

const CONTENT_REFUSALS = ["invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long"];
/** The Slack thread's first message has been deleted, or takes no replies. */
const THREAD_REFUSALS = [
  "thread_not_found",
  "cannot_reply_to_message",
  "restricted_action_thread_locked",
  "restricted_action_non_threadable_channel",
];

/** The `metadata` of each message that Belay posts. */
export const metadataSchema = z.object({
  event_type: z.literal(EVENT_TYPE),
  event_payload: z.object({ post: z.string(), notifier: z.string(), thread: z.string() }),
});

/** A message's `ts` is unique only in its channel. */
export const addressOf = (channel: string, ts: string): string => `${channel}/${ts}`;

/** The Slack thread of one Belay thread, for one attempt at one notice. Each message has a name, and is posted once. */
export class Conversation {
  /** Each message is saved before the next is posted, so only the first unsaved one can have come from an earlier attempt. */
  #isInDoubt: boolean;

  constructor(
    private readonly slack: WebClient,
    private readonly channel: string,
    private readonly notice: OutgoingNotice,
    private readonly store: PostStore,
    private readonly addresses: Map<string, string>,
  ) {
    this.#isInDoubt = notice.attempts > 1;
  }

  /** The `ts` of the first message: the mention that began the thread, or else the notifier's earliest post. */
  get root(): string | undefined {
    const posted = [...this.addresses.values()].flatMap((address) => this.#tsAt(address) ?? []);
    return this.#tsAt(this.notice.recipient.conversation) ?? posted.sort()[0];
  }

  has(name: string): boolean {
    return this.#tsAt(this.addresses.get(name)) !== undefined;
  }

  /** Posts the message unless it has been posted. A reply with `broadcast` also shows in the channel. */
  async post(name: string, message: Message, { broadcast = false } = {}): Promise<void> {
    if (this.has(name)) return;
    const { tenant, notifier, threadId } = this.notice;
    const key: NotifierKey = { tenant, notifier };
    const post = fingerprint([key, threadId, name]);
    const found = this.#isInDoubt ? await this.#find(post) : undefined;
    this.#isInDoubt = false;
    const address = addressOf(this.channel, found ?? (await this.#send(post, message, broadcast)));
    await this.store.save(key, threadId, name, address);
    this.addresses.set(name, address);
  }

  /** Replaces a message's content. It does nothing if there is no such message, or someone has deleted it. */
  async update(name: string, message: Message): Promise<void> {
    const ts = this.#tsAt(this.addresses.get(name));
    if (ts === undefined) return;
    const update = (form: MessageForm): Promise<unknown> =>
      this.slack.chat.update({ channel: this.channel, ts, ...form, parse: "none" });
    await inBestForm(formsOf(message, UPDATE_TEXT_CHARS), update).catch((error: unknown) => {
      if (!isRefusal(error, "message_not_found", "cant_update_message", "edit_window_closed")) throw error;
    });
  }

  /** What was posted in a channel that the notifier no longer uses does not count. */
  #tsAt(address: string | undefined): string | undefined {
    const [channel, ts] = address?.split("/") ?? [];
    return channel === this.channel ? ts : undefined;
  }

  async #send(post: string, message: Message, broadcast: boolean): Promise<string> {
    const { channel, root, notice } = this;
    const metadata = {
      event_type: EVENT_TYPE,
      event_payload: { post, notifier: notice.notifier, thread: notice.threadId },
    };
    const common = { channel, metadata, mrkdwn: false, unfurl_links: false, unfurl_media: false };
    const send = async (thread_ts?: string): Promise<string> => {
      const title = thread_ts ? undefined : notice.title;
      const place = thread_ts && broadcast ? { thread_ts, reply_broadcast: true } : { thread_ts };
      const forms = formsOf({ ...message, title }, POST_TEXT_CHARS);
      const { ts = "" } = await inBestForm(forms, (form) =>
        this.slack.chat.postMessage({ ...common, ...place, ...form }),
      );
      return ts;
    };
    return send(root).catch((error: unknown) =>
      root && isRefusal(error, ...THREAD_REFUSALS) ? send() : Promise.reject(error),
    );
  }

  /** Looks in the Slack thread, and then in the channel, where a reply goes that its thread does not take. */
  async #find(post: string): Promise<string | undefined> {
    const oldest = String(Math.floor(Date.parse(this.notice.createdAt) / 1000) - CLOCK_SKEW_S);
    const search = async (method: string, ts?: string): Promise<string | undefined> => {
      const query = { channel: this.channel, ts, oldest, include_all_metadata: true };
      try {
        for await (const page of this.slack.paginate(method, query)) {
          const { messages = [] }: ConversationsHistoryResponse = page;
          const found = messages.find(
            (each) => metadataSchema.safeParse(each.metadata).data?.event_payload.post === post,
          );
          if (found) return found.ts;
        }
      } catch (error) {
        // If the app may not read the channel, a message that comes twice is better than one that never comes.
        if (!isRefusal(error, "thread_not_found", "missing_scope", "not_allowed_token_type")) throw error;
      }
      return undefined;
    };
    const inThread = this.root && (await search("conversations.replies", this.root));
    return inThread || search("conversations.history");
  }
}

/** Offers each form in turn, for as long as it is the content that Slack refuses. */
async function inBestForm<T>(forms: MessageForm[], send: (form: MessageForm) => Promise<T>): Promise<T> {
  let refusal: unknown;
  for (const form of forms) {
    try {
      return await send(form);
    } catch (error) {
      if (!isRefusal(error, ...CONTENT_REFUSALS)) throw error;
      refusal = error;
    }
  }
  // To try again would only hold up the thread's later notices.
  throw new BelayError("notice_failed", `${failureOf(refusal).message}, even to plain text`);
}
