import type { CallerContext, Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import { MAIN_BRANCH } from "../core/events.ts";
import type { Draft, FactOf, RunSource } from "../core/log.ts";
import type { RunInput } from "../core/middleware.ts";
import type { JsonObject } from "../util/json.ts";
import { expireQuestions } from "./answers.ts";
import { end } from "./ending.ts";
import type { Program } from "./execution.ts";
import type { ThreadState } from "./thread-state.ts";

/** Throws if the caller may not do this to the thread. It is asked at the moment of the write. */
export type Guard = (thread: ThreadState) => void;

/** A request for a run. */
export interface Submission extends Pick<FactOf<"run.accepted">, "idempotency" | "sealedToken"> {
  caller: Identity;
  expert: string;
  /** Checks the input. */
  program: Pick<Program, "accept">;
  input: RunInput;
  /** New ones are made up if not given. */
  threadId?: string;
  runId?: string;
  context?: JsonObject;
  /** If the thread has a run at work: wait behind it (the default), refuse, or cancel it. */
  onBusy?: "queue" | "reject" | "cancel";
  guard?: Guard;
}

/** The entry that accepts a submission, with its input as the program's middleware has left it. */
export async function acceptanceOf(submission: Submission, ctx: CallerContext, source?: RunSource): Promise<Draft> {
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

/** The entries that go before a new run's: expired questions get their default, and a run that stays paused ends. */
export function makeRoom({ onBusy, threadId }: Submission, thread: ThreadState): Draft[] {
  const [first] = thread.openRuns;
  const expired = expireQuestions(thread);
  const paused = first?.status === "interrupted" && expired.length < first.pending.length ? first : undefined;
  if (onBusy === "reject" && thread.openRuns.length > (paused ? 1 : 0)) {
    throw new BelayError("thread_busy", `thread ${threadId} is busy, and onBusy is "reject"`);
  }
  return paused ? end(paused, { status: "cancelled", cause: "moved_on" }) : expired;
}
