import type { Interrupt } from "../../core/events.ts";
import { isYes } from "../../runs/answers.ts";
import { type AskedQuestion, answeredBy, type RunRecord } from "../../runs/run-record.ts";
import { isObject } from "../../util/json.ts";
import { encodeJson } from "../../util/json-text.ts";
import { abridge, escapeInvisible } from "../../util/text.ts";
import { remark } from "./describe-reply.ts";
import { type Line, lineOf, spansOf } from "./rich-text.ts";

const SHOWN_CHARS = 2000;
const QUOTED_CHARS = 400;

const bold = (text: string): Line => lineOf(text, "section", { bold: true });
const quote = (text: string): Line => lineOf(abridge(text, QUOTED_CHARS), "quote");
const listed = (users: readonly string[]): string => new Intl.ListFormat("en").format(users);

/** A question as it stands now. With `withBackground`, it is for readers who have not seen the rest of the thread. */
export function describeQuestion(question: AskedQuestion, run: RunRecord, withBackground: boolean): Line[] {
  const { interrupt } = question;
  const { toolCall, approval, text } = interrupt;
  const isOpen = run.pending.includes(question);
  const heading = bold(isOpen ? (toolCall ? "Approval needed" : "A question waits in Belay") : verdictOf(question));
  const rules = isOpen ? rulesOf(interrupt, run.accepted.user) : [];
  if (!toolCall) return [heading, lineOf(abridge(text, SHOWN_CHARS), "quote"), ...rules];

  const args = escapeInvisible(encodeJson(toolCall.arguments, 2));
  const { note, repeatsUnknown, request, explanation } = approval ?? {};
  const background = withBackground ? [request && `${run.accepted.user}: ${request}`, explanation] : [];
  return [
    heading,
    ...(repeatsUnknown ? [bold("An earlier call with these arguments may already have taken effect.")] : []),
    { kind: "section", spans: [...spansOf("Run "), ...spansOf(toolCall.name, { code: true }), ...spansOf(" with:")] },
    lineOf(abridge(args, SHOWN_CHARS), "preformatted"),
    ...(args.length > SHOWN_CHARS ? [remark("The arguments are cut here. Read the whole of them in Belay.")] : []),
    ...[note, ...background].flatMap((said) => (said ? [quote(said)] : [])),
    ...rules,
  ];
}

function verdictOf(question: AskedQuestion): string {
  const { answered, interrupt } = question;
  if (!answered?.by) {
    const hasExpired = answered && interrupt.expiresAt !== undefined && interrupt.expiresAt <= answered.time;
    return hasExpired ? "Expired, because nobody answered in time" : "Withdrawn before anyone decided";
  }
  const { answer, by } = answered;
  if (!interrupt.toolCall) return `Answered by ${by}`;
  if (isYes(answer)) return `Approved by ${listed(answeredBy(question))}`;
  const reason = isObject(answer) && answer.reason ? `: ${abridge(String(answer.reason), QUOTED_CHARS)}` : "";
  return `Denied by ${by}${reason}`;
}

function rulesOf({ role, approval, approvedBy = [], expiresAt }: Interrupt, starter: string): Line[] {
  const rules = [
    role && `It is for someone with the role "${role}".`,
    approval?.approvers && `It needs ${approval.approvers} approvers.`,
    approval?.selfApproval === false && `${starter} asked for it, and may not approve it.`,
    approvedBy.length > 0 && `${listed(approvedBy)} approved so far.`,
    expiresAt && `It expires on ${expiresAt.slice(0, 10)} at ${expiresAt.slice(11, 16)} UTC.`,
  ];
  return [lineOf(rules.filter(Boolean).join(" "))];
}
