import type { Reply } from "../core/events.ts";
import type { ClaimedNotice } from "../core/notices.ts";
import type { Store } from "../core/store.ts";
import { skipReasonSchema } from "../core/triggers.ts";
import { forOutsider } from "../host/questions.ts";
import { readRun, replyOf } from "../runs/reply.ts";
import type { RunRecord } from "../runs/run-record.ts";
import type { OutgoingNotice } from "./notifier.ts";

/** Reads what the notice says from its thread's log. Gives nothing if the thread has been deleted. */
export async function withContent(
  notice: ClaimedNotice,
  store: Store,
  consoleUrl: string,
): Promise<OutgoingNotice | undefined> {
  const { tenant, threadId, runId, seq, recipient } = notice;
  const key = { tenant, threadId };
  const thread = await store.thread(key);
  if (!thread) return undefined;
  // Someone who is asked for their role may not be able to open the thread, and finds the question in their inbox.
  const place = recipient.roles
    ? { url: `${consoleUrl}#/inbox` }
    : { url: `${consoleUrl}#/threads/${encodeURIComponent(threadId)}`, title: thread.title };
  if (runId === undefined) {
    const [entry] = await store.read(key, { after: seq - 1, limit: 1 });
    if (entry?.type !== "alerts") return undefined;
    const skipped = notice.type === "trigger.skipped" ? skipReasonSchema.parse(entry.receipt.outcome) : undefined;
    return { ...notice, ...place, skipped, detail: skipped && entry.receipt.detail };
  }
  const run = await readRun(store, key, runId, undefined, seq);
  return run && { ...notice, ...place, user: run.accepted.user, reply: replyFor(run, threadId, recipient.roles) };
}

function replyFor(run: RunRecord, threadId: string, roles: readonly string[] | undefined): Reply {
  const reply = replyOf(run, threadId);
  if (!roles) return reply;
  const asked = [...run.questions.values()].filter(
    ({ interrupt: { role } }) => role !== undefined && roles.includes(role),
  );
  return forOutsider(
    reply,
    asked.map(({ interrupt }) => interrupt.id),
  );
}
