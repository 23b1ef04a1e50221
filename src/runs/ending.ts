import type { CallResult, SentCall } from "../core/calls.ts";
import { type EndStatus, MAIN_BRANCH, type RunError } from "../core/events.ts";
import type { Fact, NewEntry } from "../core/log.ts";
import type { Message } from "../core/message.ts";
import type { StateUpdate } from "../core/state.ts";
import { addUsage } from "../core/usage.ts";
import { answered } from "./answers.ts";
import { closeReservations } from "./reservations.ts";
import type { AskedQuestion, Branch, RunRecord } from "./run-record.ts";
import { parseMessages, Transcript } from "./transcript.ts";
import { type CutOffReason, callsWithin, unfinishedResult } from "./unfinished.ts";

export interface Ending {
  status: Exclude<EndStatus, "interrupted">;
  /** The reason that is given in the results of the calls that are still open. */
  cause: CutOffReason;
  error?: RunError;
  /** The run's input, if its messages should join the thread although the run never began. */
  input?: StateUpdate;
  /** The answers that were being written, which stay in the thread, marked as stopped. */
  stopped?: readonly { branch: string; text: string }[];
}

export function finished(run: RunRecord, status: EndStatus, error?: RunError, usage = run.usage): NewEntry {
  const durationMs = run.workedMs(Date.now());
  return { type: "run.finished", runId: run.id, branch: MAIN_BRANCH, status, error, usage, durationMs };
}

/**
 * Gives the entries that end a run. They depend on its log alone, so this works for a running, paused or queued run.
 * Every open call gets a result. A nested graph that was cut off passes its messages to its parent, so that the thread
 * remembers what it did.
 */
export function end(run: RunRecord, { status, cause, error, input, stopped = [] }: Ending): NewEntry[] {
  const entries: NewEntry[] = [];
  const handedUp = new Map<string, Message[]>();
  const cutOff = closeReservations(run, status === "cancelled" ? stopped : undefined);
  const total = cutOff.reduce((sum, { usage }) => addUsage(sum, usage), run.usage);
  const last = [...cutOff, finished(run, status, error, total)];
  if (run.main.step === 0) {
    if (!input) return last;
    handedUp.set(MAIN_BRANCH, parseMessages(input.messages ?? [], "the input"));
  }
  for (const branch of [...run.branches.values()].reverse()) {
    if (isMerged(branch, run)) continue;
    const transcript = new Transcript(run, branch.history);
    // Nothing here may throw, or the run could never end.
    for (const message of handedUp.get(branch.id) ?? []) if (!transcript.isOrphan(message)) transcript.add(message);
    for (const { id } of transcript.open) transcript.facts.push(...updatesOf(run.results.get(id)));
    transcript.closeCalls(cause);
    for (const message of branch.deferred) if (!transcript.isOrphan(message)) transcript.add(message);
    transcript.closeCalls(cause);
    const content = stopped.find((answer) => answer.branch === branch.id)?.text;
    if (content?.trim()) transcript.add({ role: "assistant", content, stopped: true });
    entries.push(...transcript.facts.map((fact) => ({ ...fact, runId: run.id, branch: branch.id })));
    if (!branch.origin || branch.origin.callId) continue;
    const added = transcript.facts.flatMap((fact) => (fact.type === "message" ? [fact.message] : []));
    const { parent } = branch.origin;
    handedUp.set(parent, [...branch.history.messages, ...added, ...(handedUp.get(parent) ?? [])]);
  }
  // A node may have sent calls, and been cut off before it returned the message that asks for them.
  const closed = new Set(entries.map((entry) => entry.type === "tool.finished" && entry.callId));
  const others = [...run.sent.values()].filter(({ callId }) => !closed.has(callId));
  return [...entries, ...close(others, run, cause === "skipped" ? "forgotten" : cause), ...last];
}

/** Gives the entries that abandon a call's sub-agent: its open `questions` are withdrawn, and its calls are closed. */
export function abandon(callId: string, questions: readonly AskedQuestion[], run: RunRecord): NewEntry[] {
  const withdrawn = questions.map((question) => answered(run, question, null, null));
  return [...withdrawn, ...close(callsWithin(callId, run), run, "abandoned")];
}

function close(calls: readonly SentCall[], run: RunRecord, cause: CutOffReason): NewEntry[] {
  return calls
    .filter(({ callId }) => !run.results.has(callId))
    .map((call) => ({
      ...unfinishedResult({ ...call, id: call.callId }, run, cause),
      runId: run.id,
      branch: call.branch,
    }));
}

/** The state updates of a finished call, whose step was cut off before it could log them. */
function updatesOf(result: CallResult | undefined): Fact[] {
  return (result?.effects?.updates ?? []).map(({ messages: _messages, ...update }) => ({
    type: "state.updated",
    update,
  }));
}

function isMerged({ origin }: Branch, run: RunRecord): boolean {
  return origin !== undefined && !origin.callId && run.branches.get(origin.parent)?.step !== origin.step;
}
