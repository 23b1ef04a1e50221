import type { ToolCall } from "../core/message.ts";
import type { SettledResult } from "../core/middleware.ts";
import { fallback } from "../core/results.ts";
import type { CallResult } from "../core/runtime.ts";
import { quoted } from "../core/text.ts";
import type { RunRecord } from "./run-record.ts";

const CAUSES = {
  cancelled: "the run was cancelled",
  moved_on: "the user sent a new message instead of answering",
  refused: "a person chose not to let the run go on",
  step_limit: "the run reached its step limit",
  failed: "the run failed",
  skipped: "the graph went on without running its tools",
};

/** Why a call will never get a result from its tool. */
export type Cause = keyof typeof CAUSES;

/** The result of a call that was cut off, judged by what the log knows about it. */
export function unfinishedResult(call: ToolCall, run: RunRecord, cause: Cause): CallResult {
  const sent = run.sent.get(call.id);
  const { outcome, text } = judge(call, run, cause);
  return {
    type: "tool.finished",
    callId: call.id,
    name: call.name,
    server: sent?.server,
    arguments: sent?.arguments ?? call.arguments,
    outcome,
    text,
    attempts: sent?.attempts ?? 0,
    durationMs: sent ? Math.max(0, Date.now() - Date.parse(sent.time)) : 0,
  };
}

function judge({ id, name }: ToolCall, run: RunRecord, cause: Cause): SettledResult {
  const sent = run.sent.get(id);
  const why = CAUSES[cause];
  const certain = cause === "moved_on" || cause === "refused" ? "denied" : "cancelled";
  if (!sent || sent.state === "not_run") return fallback(certain, `${name} was not run, because ${why}`);
  if (sent.resumable) {
    const writes = writesWithin(id, run);
    if (writes.size > 0) return fallback("unknown", `${name} had already sent ${quoted(writes)} when ${why}`);
  } else if (!sent.safe && (sent.state === "sent" || certain === "cancelled")) {
    return fallback("unknown", `${name} had been sent, and had not finished when ${why}`);
  }
  return fallback(certain, `${name} did not finish, because ${why}`);
}

/** The calls that a sub-agent sent and that may have changed something. */
export function writesWithin(callId: string, run: RunRecord): Set<string> {
  const writes = [...run.sent.values()].filter(
    (call) => call.branch.includes(callId) && !call.safe && !call.resumable && call.state !== "not_run",
  );
  return new Set(writes.map((call) => call.name));
}
