import { type CallResult, mayHaveWritten, type SentCall } from "../core/calls.ts";
import type { ToolCall } from "../core/message.ts";
import { failedResult } from "../core/results.ts";
import { quoted } from "../util/text.ts";
import type { RunRecord } from "./run-record.ts";

const CUT_OFF_REASONS = {
  cancelled: "the run was cancelled",
  moved_on: "the user sent a new message instead of answering",
  refused: "a person chose not to let the run go on",
  step_limit: "the run reached its step limit",
  failed: "the run failed",
  abandoned: "its sub-agent was cut short",
  forgotten: "its node went on without it",
  skipped: "the graph went on without running its tools",
  restored: "the database was restored from a backup",
};

/** Why a call will never get a result from its tool. */
export type CutOffReason = keyof typeof CUT_OFF_REASONS;

/** Gives the result of a call that was cut off. Its outcome depends on whether the log shows that it may have run. */
export function unfinishedResult(call: ToolCall, run: RunRecord, cause: CutOffReason): CallResult {
  const sent = run.sent.get(call.id);
  return {
    type: "tool.finished",
    callId: call.id,
    name: call.name,
    server: sent?.server,
    arguments: sent?.arguments ?? call.arguments,
    ...judge(call, run, cause),
    attempts: sent?.attempts ?? 0,
    durationMs: sent ? Math.max(0, Date.now() - Date.parse(sent.time)) : 0,
  };
}

function judge(
  { id, name }: ToolCall,
  run: RunRecord,
  cause: CutOffReason,
): Pick<CallResult, "outcome" | "cause" | "text"> {
  const sent = run.sent.get(id);
  const why = CUT_OFF_REASONS[cause];
  // The log ends where the backup was taken. A call that it shows as waiting or not sent may have run since.
  if (cause === "restored") {
    if (sent?.safe && !sent.resumable) return failedResult("cancelled", `${name} has no result, because ${why}`);
    return failedResult("unknown", `${name} may have run, but ${why} that does not have its result`);
  }
  const certain = cause === "moved_on" || cause === "refused" ? "denied" : "cancelled";
  if (!sent || sent.state === "not_run") return failedResult(certain, `${name} was not run, because ${why}`);
  if (sent.resumable) {
    const writes = writesAmong(callsWithin(id, run));
    if (writes.size > 0) return failedResult("unknown", `${name} had already sent ${quoted(writes)} when ${why}`);
  } else if (!sent.safe && (sent.state === "sent" || sent.taskId !== undefined || certain === "cancelled")) {
    return failedResult("unknown", `${name} had been sent, and had not finished when ${why}`);
  }
  return failedResult(certain, `${name} did not finish, because ${why}`);
}

/** The calls that were sent by the sub-agent of a call, however deep in it. */
export function callsWithin(callId: string, { sent, branches }: RunRecord): SentCall[] {
  const isWithin = (branch: string): boolean => {
    const origin = branches.get(branch)?.origin;
    return origin !== undefined && (origin.callId === callId || isWithin(origin.parent));
  };
  return [...sent.values()].filter(({ branch }) => isWithin(branch));
}

export function writesAmong(calls: readonly SentCall[]): Set<string> {
  return new Set(calls.filter((call) => mayHaveWritten(call) && !call.resumable).map(({ name }) => name));
}
