import type { CallerContext, Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import { MAIN_BRANCH } from "../core/events.ts";
import type { FactOf, NewEntry, RunSource } from "../core/log.ts";
import type { RunInput } from "../core/middleware.ts";
import type { JsonObject } from "../util/json.ts";
import { expireQuestions } from "./answers.ts";
import { end } from "./ending.ts";
import type { Program } from "./execution.ts";
import type { ThreadState } from "./thread-state.ts";

/** Throws if the caller may not do this to the thread. It is called at the moment of the write. */
export type Guard = (thread: ThreadState) => void;

/** A request for a run. */
export interface Submission extends Pick<FactOf<"run.accepted">, "idempotency" | "sealedToken"> {
  caller: Identity;
  expert: string;
  /** Checks the input. */
  program: Pick<Program, "accept">;
  input: RunInput;
  /** Each of these ids is generated if it is not given. */
  threadId?: string;
  runId?: string;
  context?: JsonObject;
  /** What to do if the thread has an open run: wait behind it (the default), refuse the message, or cancel that run. */
  onBusy?: "queue" | "reject" | "cancel";
  guard?: Guard;
}

/** Gives the `run.accepted` entry of a submission, after the program's `input` middleware has checked or changed it. */
export async function acceptanceOf(submission: Submission, ctx: CallerContext, source?: RunSource): Promise<NewEntry> {
  const { idempotency, sealedToken } = submission;
  const { runId, expert, user, roles, context } = ctx;
  const input = await submission.program.accept(submission.input, ctx);
  const request = { expert, user, roles, context, input, idempotency, sealedToken, source };
  return { type: "run.accepted", runId, branch: MAIN_BRANCH, ...request };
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

/** Gives the entries that precede a new run. Expired questions get their default, and a run that is still paused ends. */
export function entriesBeforeRun({ onBusy, threadId }: Submission, thread: ThreadState): NewEntry[] {
  const [first] = thread.openRuns;
  const expired = expireQuestions(thread);
  const paused = first?.status === "interrupted" && expired.length < first.pending.length ? first : undefined;
  if (onBusy === "reject" && thread.openRuns.length > (paused ? 1 : 0)) {
    throw new BelayError("thread_busy", `thread ${threadId} is busy, and onBusy is "reject"`);
  }
  return paused ? end(paused, { status: "cancelled", cause: "moved_on" }) : expired;
}
