import { BelayError } from "../core/errors.ts";
import { type Interrupt, MAIN_BRANCH } from "../core/events.ts";
import type { FactOf, NewEntry, RunSource } from "../core/log.ts";
import { isObject } from "../util/json.ts";
import { compileSchema } from "../util/schema.ts";
import type { AskedQuestion, RunRecord } from "./run-record.ts";
import type { ThreadState } from "./thread-state.ts";

export interface Answers {
  /** The answers, by interrupt id. */
  answers: Readonly<Record<string, unknown>>;
  by: string;
  /** Replaces the run's stored token. */
  sealedToken?: string;
  /** Throws if `by` may not answer this question. */
  permit?(interrupt: Interrupt, thread: ThreadState): void;
}

const hasExpired = ({ interrupt }: AskedQuestion): boolean =>
  interrupt.expiresAt !== undefined && Date.parse(interrupt.expiresAt) <= Date.now();

/** `by` is a user, or `null` if nobody gave the answer. */
export function answered(
  run: RunRecord,
  { interrupt }: AskedQuestion,
  answer: unknown,
  by: string | null,
): NewEntry & FactOf<"answer"> {
  return { type: "answer", runId: run.id, branch: MAIN_BRANCH, interruptId: interrupt.id, answer, by };
}

/** Gives the entries that log these answers. If any answer is not acceptable it throws, so that none is logged. */
export function acceptAnswers(
  thread: ThreadState,
  { answers, by, permit, sealedToken }: Answers,
  source?: RunSource,
): NewEntry[] {
  const [run] = thread.openRuns;
  return Object.entries(answers).map(([id, answer]) => {
    const question = run?.unanswered.get(id);
    if (!run || !question) {
      throw thread.interrupts.has(id)
        ? new BelayError("already_settled", `question ${id} has already been answered or withdrawn`)
        : new BelayError("not_found", `this thread has no question ${id}`);
    }
    permit?.(question.interrupt, thread);
    if (hasExpired(question)) {
      throw new BelayError("already_settled", `question ${id} expired at ${question.interrupt.expiresAt}`);
    }
    const checked = compileSchema(question.interrupt.schema).check(answer);
    if (!checked.ok) {
      throw new BelayError("invalid_answer", `the answer to ${id} does not fit its schema: ${checked.problem}`, {
        details: { field: `answers.${id}` },
      });
    }
    const entry = { ...answered(run, question, answer, by), by, sealedToken };
    const { approval, approvedBy = [] } = question.interrupt;
    if (!approval || !isYes(answer)) return { ...entry, source };
    const refusal = refusalOfYes(question.interrupt, by, run.accepted.user);
    if (refusal) throw refusal;
    return approvedBy.length + 1 < (approval.approvers ?? 1) ? { ...entry, type: "approval" } : { ...entry, source };
  });
}

/** Whether this answer to an approval approves. */
export function isYes(answer: unknown): boolean {
  return isObject(answer) && answer.approved === true;
}

/** Says why a yes from `user` would not count, if it would not. A no from them counts all the same. */
export function refusalOfYes(question: Interrupt, user: string, starter: string): BelayError | undefined {
  const { id, approval, approvedBy } = question;
  if (approval?.selfApproval === false && user === starter) {
    return new BelayError("forbidden", `you started this run, so someone else must approve ${id}`);
  }
  if (!approvedBy?.includes(user)) return undefined;
  return new BelayError("already_settled", `you have already approved ${id}, and it waits for someone else`);
}

/** The entries that give each expired question its default answer. */
export function expireQuestions({ openRuns: [run] }: ThreadState): NewEntry[] {
  return run?.pending.filter(hasExpired).map((question) => answered(run, question, question.expiryAnswer, null)) ?? [];
}
