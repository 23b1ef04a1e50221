import type { CallerContext, Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import { MAIN_BRANCH } from "../core/events.ts";
import type { FactOf, NewEntry, RunSource, ThreadFact } from "../core/log.ts";
import type { RunInput } from "../core/middleware.ts";
import type { Recipient } from "../core/notices.ts";
import type { Sharing } from "../core/thread.ts";
import { newId } from "../util/ids.ts";
import type { JsonObject } from "../util/json.ts";
import { expireQuestions } from "./answers.ts";
import { withAttachmentsApart } from "./attachments.ts";
import { end } from "./ending.ts";
import type { Program } from "./execution.ts";
import type { RunRecord } from "./run-record.ts";
import type { AccessCheck } from "./subscribers.ts";
import type { ThreadState } from "./thread-state.ts";

/** Throws if the caller may not do this to the thread. It is called at the moment of the write. */
export type Guard = (thread: ThreadState) => void;

type Acceptance = [accepted: NewEntry, ...attachments: NewEntry[]];

/** A request for a run. */
export interface Submission extends Pick<FactOf<"run.accepted">, "idempotency" | "sealedToken" | "trigger"> {
  caller: Identity;
  expert: string;
  /** Checks the input. */
  program: Pick<Program, "accept">;
  input: RunInput;
  /** Each of these ids is generated if it is not given. */
  threadId?: string;
  runId?: string;
  context?: JsonObject;
  /**
   * What to do if the thread has an open run: go behind it, refuse the message, or cancel that run. A paused run is ended
   * and its questions are denied, except with `wait`. The default is `wait` in a shared thread, and `queue` in any other.
   */
  onBusy?: "queue" | "wait" | "reject" | "cancel";
  /** Who the thread is open to, and which notifiers hear of it, if this message begins it. */
  shared?: Sharing;
  recipients?: readonly Recipient[];
  /** Gives facts that are logged in the same transaction, before the run. */
  facts?(thread: ThreadState): ThreadFact[];
  guard?: Guard;
  checkAccess?: AccessCheck;
}

/** Gives a submission's `run.accepted` entry and its attachments, after the program's `input` middleware has seen them. */
export async function acceptanceOf(
  submission: Submission,
  ctx: CallerContext,
  source?: RunSource,
): Promise<Acceptance> {
  const { idempotency, sealedToken, trigger } = submission;
  const { runId, expert, user, roles, context } = ctx;
  const { input, facts } = withAttachmentsApart(await submission.program.accept(submission.input, ctx));
  const request = { expert, user, roles, context, input, idempotency, sealedToken, source, trigger };
  const place = { runId, branch: MAIN_BRANCH };
  return [{ type: "run.accepted", ...place, ...request }, ...facts.map((fact) => ({ ...fact, ...place }))];
}

/** Throws unless the thread can take the submission. This comes before `onBusy` may cancel anything. */
export function checkSubmission({ caller, idempotency, guard }: Submission, thread: ThreadState): void {
  const isRepeat = thread.openRuns.some(
    ({ accepted }) => idempotency && accepted.user === caller.user && accepted.idempotency?.key === idempotency.key,
  );
  if (isRepeat) throw new BelayError("idempotency_mismatch", "this Idempotency-Key is already in use");
  guard?.(thread);
  thread.throwIfTooLarge();
}

/**
 * Gives the entries that log a submission. Before `accepted`, expired questions get their default, and a paused run ends
 * if the message takes the place of an answer.
 */
export function entriesOf(submission: Submission, accepted: Acceptance, thread: ThreadState): NewEntry[] {
  const { caller, onBusy, threadId, shared, recipients, facts } = submission;
  if (thread.owner === undefined && (shared || recipients)) {
    const [{ runId, branch }] = accepted;
    return [...accepted, { type: "thread.updated", by: caller.user, shared, recipients, runId, branch }];
  }
  const before = facts ? threadEntries(facts(thread), thread) : [];
  const [first] = thread.openRuns;
  const expired = expireQuestions(thread);
  const isPaused = first?.status === "interrupted" && expired.length < first.pending.length;
  const ended = isPaused && endsPause(submission, first, thread) ? first : undefined;
  if (onBusy === "reject" && thread.openRuns.length > (ended ? 1 : 0)) {
    throw new BelayError("thread_busy", `thread ${threadId} is busy, and onBusy is "reject"`);
  }
  return [...before, ...(ended ? end(ended, { status: "cancelled", cause: "moved_on" }) : expired), ...accepted];
}

/** Facts that begin a thread belong to no run, so they get an id of their own. */
export function threadEntries(facts: readonly ThreadFact[], { firstId }: ThreadState): NewEntry[] {
  const runId = firstId || newId("start");
  return facts.map((fact) => ({ ...fact, runId, branch: MAIN_BRANCH }));
}

/** Whether the message denies what a paused run asks. In a shared thread, only the run's starter can do that. */
export function endsPause({ caller, onBusy }: Submission, paused: RunRecord, { shared }: ThreadState): boolean {
  if (onBusy === "wait") return false;
  return !shared || (onBusy !== undefined && caller.user === paused.accepted.user);
}
