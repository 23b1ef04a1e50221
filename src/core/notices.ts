import { z } from "zod";
import { count, optionalText, text, timestamp } from "./fields.ts";
import type { Page, PageQuery } from "./page.ts";

/** A notifier that hears of what happens in a thread. */
export interface Recipient {
  notifier: string;
  /** Set if it keeps its messages about questions up to date, and so also hears of each answer. */
  tracksAnswers?: true;
  /** Set if it may hear only of the questions for these roles, and of what came of their calls. */
  roles?: readonly string[];
  /** Where the notifier posts, if the thread was begun there, as by a mention in Slack. */
  conversation?: string;
}

export const noticeTypeSchema = z.enum([
  "run.finished",
  "run.interrupted",
  "question.answered",
  "incident.resolved",
  "trigger.skipped",
]);

export type NoticeType = z.infer<typeof noticeTypeSchema>;

/** A `retrying` notice has failed and will be tried again. A `failed` one has been given up. */
export const noticeStatusSchema = z.enum(["pending", "retrying", "sent", "failed"]);

export type NoticeStatus = z.infer<typeof noticeStatusSchema>;

/** One event of a thread, on its way to one notifier. */
export const noticeSchema = z.object({
  id: text.describe("A webhook gets this as its webhook-id."),
  notifier: text,
  type: noticeTypeSchema,
  trigger: optionalText,
  threadId: text,
  runId: optionalText,
  createdAt: timestamp,
  status: noticeStatusSchema,
  attempts: count,
  error: optionalText.describe("Why the latest attempt failed."),
  nextAttemptAt: timestamp.optional(),
  sentAt: timestamp.optional(),
});

export type Notice = z.infer<typeof noticeSchema>;

export const notifierSchema = z.object({
  name: text,
  type: text,
  waiting: count.describe("How many notices it has yet to send."),
  oldestAt: timestamp.optional().describe("When the oldest of them was written."),
});

export type NotifierSummary = z.infer<typeof notifierSchema>;

export const noticeFilterSchema = z.object({
  status: noticeStatusSchema.optional(),
  notifier: optionalText,
  threadId: optionalText,
});

export type NoticeFilter = z.infer<typeof noticeFilterSchema>;

export interface NotifierKey {
  readonly tenant: string;
  readonly notifier: string;
}

/** A notice that this process is sending. What it says is read from the entry at `seq`, which caused it. */
export interface ClaimedNotice extends Notice {
  tenant: string;
  seq: number;
  recipient: Recipient;
  firstAttemptAt: string;
}

/** How an attempt ended. A failure with no `retryAt` gives the notice up. */
export type AttemptResult = { error?: undefined } | { error: string; retryAt?: string };

/** The outbox. A notice enters it in the transaction of the entry that causes it, and is deleted with its thread. */
export interface NoticeStore {
  /** Takes notices that are due and first in their thread's order. Nobody else can take them before `until`. */
  claim(notifier: NotifierKey, limit: number, until: string): Promise<ClaimedNotice[]>;
  /** Says false if the claim has passed to another process. */
  extendClaim(notice: ClaimedNotice, until: string): Promise<boolean>;
  finishAttempt(notice: ClaimedNotice, result: AttemptResult): Promise<void>;
  /** Makes a `retrying` or `failed` notice due now. Gives the notice, whatever its status, if the tenant has it. */
  retry(tenant: string, id: string): Promise<Notice | undefined>;
  /** Newest first. */
  list(query: { tenant: string } & NoticeFilter & PageQuery): Promise<Page<Notice>>;
  backlog(notifier: NotifierKey): Promise<Pick<NotifierSummary, "waiting" | "oldestAt">>;
}

/** Remembers the messages that a notifier has posted about a thread, each under a name that the notifier chooses. */
export interface PostStore {
  /** Gives each message's address by its name. */
  list(notifier: NotifierKey, threadId: string): Promise<Map<string, string>>;
  /** Replaces the address of a name that is known. It does nothing if the thread has been deleted. */
  save(notifier: NotifierKey, threadId: string, name: string, address: string): Promise<void>;
  /** The id of the thread that has a message at this address. */
  threadAt(notifier: NotifierKey, address: string): Promise<string | undefined>;
}
