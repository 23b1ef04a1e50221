import type { Reply } from "../../core/events.ts";
import type { ThreadLog } from "../../core/log.ts";
import type { Store } from "../../core/store.ts";
import { TRIGGER_USER_PREFIX } from "../../core/triggers.ts";
import { readRun } from "../../runs/reply.ts";
import { fingerprint } from "../../util/json.ts";
import { abridge } from "../../util/text.ts";
import type { OutgoingNotice } from "../notifier.ts";
import type { Conversation } from "./conversation.ts";
import { describeQuestion } from "./describe-question.ts";
import { answerOf, notesOn, partsOf, remark, signInLinks } from "./describe-reply.ts";
import { lineOf } from "./rich-text.ts";

const DETAIL_CHARS = 1000;

/** Where a notice goes, and whether a press of a button there can reach Belay. */
interface Destination {
  conversation: Conversation;
  hasButtons: boolean;
}

/** Brings the Slack thread up to date with a notice. Doing so again changes nothing. */
export async function postNotice(notice: OutgoingNotice, destination: Destination, store: Store): Promise<void> {
  const { id, tenant, threadId, type, url, reply, detail = "" } = notice;
  const { conversation } = destination;
  const announce = (text: string): Promise<void> =>
    conversation.post(id, { lines: [lineOf(text)], url }, { broadcast: true });
  if (type === "trigger.skipped") {
    const skipped = `The trigger ${notice.trigger} started no run for this. ${abridge(detail, DETAIL_CHARS)}`;
    return announce(`${skipped} Others that it skips for this reason in the next hour are shown only in Belay.`);
  }
  if (type === "incident.resolved") {
    // The team never hears of an incident that was skipped in a storm. One that has a run may end before its first finding.
    const isShown = conversation.root || (await store.thread({ tenant, threadId }))?.status !== "idle";
    return isShown ? announce("Resolved: none of its alerts is firing.") : undefined;
  }
  if (!reply) return;
  if (type === "run.interrupted") await postAnswer(notice, reply, conversation);
  await showQuestions(notice, reply, destination, store);
  if (type === "run.finished") await postAnswer(notice, reply, conversation);
}

/** Posts what the expert has said, which at a pause is its finding so far. The same words are posted once for each run. */
async function postAnswer(notice: OutgoingNotice, reply: Reply, conversation: Conversation): Promise<void> {
  const { url, user = "", recipient } = notice;
  const answer = answerOf(reply);
  const isOver = notice.type === "run.finished";
  const nameAt = (isEnd: boolean): string => `${reply.runId}/${isEnd ? "end" : fingerprint(answer)}`;
  // Someone who is only asked for their role gets the questions, and then what came of them.
  if (recipient.roles && !(isOver && conversation.root)) return;
  if (!isOver && !answer && reply.gaps.length === 0 && conversation.root) return;

  const [first = [], ...rest] = isOver && conversation.has(nameAt(false)) ? [] : partsOf(answer);
  const isFinding = user.startsWith(TRIGGER_USER_PREFIX);
  const said = [...first, ...notesOn(reply), ...signInLinks(reply, url)];
  const lines = [
    ...(isFinding || first.length === 0 ? [] : [remark(`For ${user}:`)]),
    ...(said.length > 0 ? said : [lineOf(isOver ? "The run has finished." : "The run waits for a person.")]),
  ];
  await conversation.post(nameAt(isOver), { lines, url }, { broadcast: isFinding && !recipient.roles });
  for (const [index, part] of rest.entries()) {
    const link = index === rest.length - 1 ? url : undefined;
    await conversation.post(`${nameAt(isOver)}/${index + 2}`, { lines: part, url: link });
  }
}

/**
 * Posts or updates the questions that the notice is about. They are shown as they stand now and not as they stood then, so
 * that a notice which comes late offers no buttons for what has been decided.
 */
async function showQuestions(
  notice: OutgoingNotice,
  { runId, interrupts }: Reply,
  { conversation, hasButtons }: Destination,
  log: ThreadLog,
): Promise<void> {
  const { tenant, notifier, threadId, type, seq, url, recipient } = notice;
  const run = await readRun(log, { tenant, threadId }, runId);
  if (!run) return;
  for (const question of run.questions.values()) {
    const { id, toolCall, approvedBy } = question.interrupt;
    const isAsked = type === "run.interrupted" && interrupts.some((waiting) => waiting.id === id);
    const isWithdrawn = type === "run.finished" && !question.answered;
    if (!isAsked && !isWithdrawn && question.answered?.seq !== seq) continue;

    const isOpen = run.pending.includes(question);
    const buttonValue = hasButtons && isOpen && toolCall ? JSON.stringify([notifier, threadId, id]) : undefined;
    const message = { lines: describeQuestion(question, run, recipient.roles !== undefined), url, buttonValue };
    if (isAsked && !conversation.has(id)) await conversation.post(id, message, { broadcast: isOpen });
    else if (!isAsked || approvedBy?.length) await conversation.update(id, message);
  }
}
