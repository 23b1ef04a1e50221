import { type Answer, MAIN_BRANCH, type Reply, type RunEvent, type ToolCallReport } from "../core/events.ts";
import type { Gap } from "../core/gap.ts";
import type { EntryOf, LogEntry, ThreadKey, ThreadLog } from "../core/log.ts";
import type { StoredMessage } from "../core/message.ts";
import { dataOf } from "../log/large-fields.ts";
import { abridge } from "../util/text.ts";
import { isYes } from "./answers.ts";
import { answeredBy, RunRecord } from "./run-record.ts";

const REASON_CHARS = 300;
const RESULT_CUT = "the model was shown only the start of the result";

/** Describes a call for API callers. Large data is left out, unless `isWhole` says that it has been read. */
export function reportOf(result: EntryOf<"tool.finished">, { isWhole = false } = {}): ToolCallReport {
  const { callId: id, name, server, outcome, cause, attempts, durationMs } = result;
  const branch = result.branch === MAIN_BRANCH ? undefined : result.branch;
  const call = {
    id,
    name,
    server,
    branch,
    arguments: result.arguments,
    outcome,
    ...(cause && { cause }),
    attempts,
    durationMs,
  };
  return result.large?.data && !isWhole ? { ...call, dataOmitted: true } : { ...call, data: dataOf(result) };
}

/** Gives a gap for each call that failed or was cut short. A model needs no causes, since it has read the results. */
export function callGaps(run: RunRecord, { withCauses = true } = {}): Gap[] {
  return [...run.results.values()].flatMap(({ callId, name: tool, server, outcome, text, cause = text }): Gap[] => {
    const call = { server, tool, callId };
    if (outcome === "ok") return run.cut.has(callId) ? [{ kind: "result_cut", ...call, reason: RESULT_CUT }] : [];
    const reason = withCauses ? abridge(`[${outcome}] ${cause.split("\n", 1)[0]}`, REASON_CHARS) : outcome;
    return [{ kind: "call_failed", ...call, outcome, reason }];
  });
}

function answersOf({ questions }: RunRecord): Answer[] {
  return [...questions.values()].flatMap((question) => {
    if (!question.answered) return [];
    const { id: interruptId, text, toolCall, approvedBy: earlier } = question.interrupt;
    const { answer, by, time: at } = question.answered;
    const approvedBy = earlier && (isYes(answer) ? answeredBy(question) : earlier);
    return [{ interruptId, text, callId: toolCall?.id, answer, by, at, ...(approvedBy && { approvedBy }) }];
  });
}

export function replyOf(run: RunRecord, threadId: string): Reply {
  const results = [...new Set([...run.asked.keys(), ...run.results.keys()])].flatMap((id) => run.results.get(id) ?? []);
  const answers = answersOf(run);
  return {
    threadId,
    runId: run.id,
    status: run.status,
    answer: run.answer,
    ...(run.output !== undefined && { output: run.output }),
    toolCalls: results.map((result) => reportOf(result)),
    gaps: [...run.gaps, ...callGaps(run)],
    interrupts: run.pending.map((question) => question.interrupt),
    ...(answers.length > 0 && { answers }),
    usage: { ...run.usage },
    ...(run.error && { error: run.error }),
  };
}

/** A message without what is kept only for the model: a provider's reasoning, and the bytes of images. */
export function forCallers(message: StoredMessage): StoredMessage {
  if (message.role === "assistant" && message.replay) return { ...message, replay: undefined };
  return message.role === "tool" && message.images ? { ...message, images: undefined } : message;
}

/** Gives the event for an entry that has just been applied to `run`. The engine's internal entries have none. */
export function eventOf(entry: LogEntry, run: RunRecord, threadId: string): RunEvent | undefined {
  const where = { threadId, runId: entry.runId, branch: entry.branch, time: entry.time, seq: entry.seq };
  switch (entry.type) {
    case "run.started":
      return { type: entry.type, ...where, expert: run.accepted.expert, reason: entry.reason };
    case "run.finished":
      return { type: entry.type, ...where, ...replyOf(run, threadId) };
    case "tool.started": {
      const { type, callId, name, server } = entry;
      return { type, ...where, callId, name, server, arguments: entry.arguments };
    }
    case "tool.finished": {
      const { id: callId, branch: _branch, ...rest } = reportOf(entry);
      return { type: entry.type, ...where, callId, ...rest };
    }
    case "interrupt":
      return { type: entry.type, ...where, interrupt: entry.interrupt };
    case "message":
      return { type: entry.type, ...where, message: forCallers(entry.message) };
    case "state.updated":
    case "custom":
      return { ...entry, threadId };
    default:
      return undefined;
  }
}

/** Builds one run's record from the log, as far as the sequence number `upTo`, and calls `visit` after each entry. */
export async function readRun(
  log: ThreadLog,
  thread: ThreadKey,
  runId: string,
  visit?: (entry: LogEntry, run: RunRecord) => void,
  upTo = Infinity,
): Promise<RunRecord | undefined> {
  const [first, ...rest] = await log.read(thread, { runId });
  if (first?.type !== "run.accepted") return undefined;
  const run = new RunRecord(first);
  for (const entry of rest.filter(({ seq }) => seq <= upTo)) {
    run.apply(entry);
    visit?.(entry, run);
  }
  return run;
}
