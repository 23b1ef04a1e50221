import { z } from "zod";
import type { JsonObject } from "../util/json.ts";
import type { ErrorCode } from "./errors.ts";
import { count, jsonObject, names, optionalText, outcome, text, timestamp } from "./fields.ts";
import { gapSchema } from "./gap.ts";
import type { StoredMessage } from "./message.ts";
import type { AnyState, StateUpdate } from "./state.ts";
import { usageSchema } from "./usage.ts";

export { isSubAgentBranch } from "./branch.ts";

export const MAIN_BRANCH = "main";

const approvalSchema = z.object({
  note: optionalText,
  repeatsUnknown: z.boolean(),
  description: optionalText.describe("What the tool does."),
  request: optionalText.describe("The message that started the run."),
  explanation: optionalText.describe("What the expert said before the call."),
  approvers: count.optional().describe("How many different people must approve, if that is more than one."),
  selfApproval: z.literal(false).optional().describe("Given if the user who started the run may not approve."),
});

export const interruptSchema = z.object({
  id: text,
  text,
  schema: jsonObject.describe("The JSON Schema of an answer."),
  toolCall: z.object({ id: text, name: text, server: optionalText, arguments: jsonObject }).optional(),
  approval: approvalSchema.optional(),
  approvedBy: names.optional().describe("Who has approved so far, if several must."),
  origin: z
    .object({ expert: text, tool: text, server: optionalText })
    .optional()
    .describe("The tool that it is about."),
  role: optionalText,
  expiresAt: timestamp.optional(),
  refused: z
    .object({ interruptId: text, problem: text })
    .optional()
    .describe("Given if this is asked again, because the answer to that question was refused."),
});

/**
 * A question that waits for a person.
 *
 * - `toolCall` is the call to be approved, if this is an approval.
 * - `approval` has what is needed to judge that call, and the rules for approving it. `repeatsUnknown` means that the same
 *   write may already have run.
 * - `approvedBy` lists who has approved so far, if several people must.
 * - `origin` is set if a tool asks, or is to be approved. Its `expert` may be a sub-agent.
 * - `refused` is set if this is asked again, because the earlier answer broke a rule that only zod can state.
 */
export type Interrupt = z.infer<typeof interruptSchema>;

const answerSchema = z.object({
  interruptId: text,
  text,
  callId: optionalText.describe("The call that was to be approved, if this was an approval."),
  answer: z.unknown(),
  by: text.nullable().describe("Null if the question expired or was withdrawn."),
  at: timestamp,
  approvedBy: names.optional().describe("Who approved, if several had to."),
});

/** A question that has been settled. */
export type Answer = z.infer<typeof answerSchema>;

export const toolCallReportSchema = z.object({
  id: text,
  name: text,
  server: optionalText,
  branch: optionalText.describe("Given if the call was not made on the main branch."),
  arguments: jsonObject,
  outcome,
  cause: optionalText.describe("Why the call gave no result, if Belay and not the tool says so."),
  attempts: count,
  durationMs: z.number(),
  data: z.unknown().optional(),
  dataOmitted: z.literal(true).optional().describe("`data` was left out for its size. The whole result stays stored."),
});

export type ToolCallReport = z.infer<typeof toolCallReportSchema>;

export const runStatusSchema = z.enum(["queued", "running", "completed", "interrupted", "cancelled", "failed"]);

export type RunStatus = z.infer<typeof runStatusSchema>;
export type EndStatus = Exclude<RunStatus, "queued" | "running">;

export const runErrorSchema = z.object({
  code: z
    .custom<ErrorCode>((value) => typeof value === "string")
    .meta({ type: "string", description: "Stable. Later releases may add codes." }),
  message: text,
});

export type RunError = z.infer<typeof runErrorSchema>;

export const replySchema = z.object({
  threadId: text,
  runId: text,
  status: runStatusSchema,
  answer: text.describe("The run's last assistant text."),
  output: z.unknown().optional(),
  toolCalls: z.array(toolCallReportSchema),
  gaps: z.array(gapSchema).describe("Servers that were down, and calls that failed or were cut short."),
  interrupts: z.array(interruptSchema).describe("Questions that wait for a person."),
  answers: z.array(answerSchema).optional().describe("Who answered what."),
  usage: usageSchema,
  error: runErrorSchema.optional(),
});

/**
 * The result of a run, or its state so far if it has not ended.
 *
 * - `answer` is the run's last assistant text, also if that came before a pause.
 * - `output` is the value that the run gave the state's `output` key, if it did.
 * - `answers` says who answered what, if the run has had a question answered.
 */
export type Reply = z.infer<typeof replySchema>;

export interface Progress {
  progress?: number;
  total?: number;
  message?: string;
}

export type StartReason = "start" | "resume" | "recover";

/** Events that listeners get as they happen, and that are not logged. */
export type LiveEvent =
  /** `provisional` text has yet to pass middleware, which may change it. */
  | { type: "text.delta"; text: string; provisional?: true }
  /** Discard this branch's text since its last `message`. */
  | { type: "text.reset" }
  | ({ type: "tool.progress"; callId: string } & Progress)
  /** The whole state after a step; only for a library `stream` that asks for snapshots. */
  | { type: "state.snapshot"; state: AnyState };

type LoggedEvent =
  | { type: "run.started"; expert: string; reason: StartReason }
  | { type: "message"; message: StoredMessage }
  | { type: "tool.started"; callId: string; name: string; server?: string; arguments: JsonObject }
  | ({ type: "tool.finished"; callId: string } & Omit<ToolCallReport, "id" | "branch">)
  | { type: "state.updated"; update: StateUpdate }
  | { type: "interrupt"; interrupt: Interrupt }
  | { type: "custom"; name: string; data?: unknown }
  | ({ type: "run.finished" } & Reply);

/** Everything that a listener can see of a run. Logged events have the thread's sequence number as `seq`. */
export type RunEvent = { threadId: string; runId: string; branch: string; time: string } & (
  | (LiveEvent & { seq?: undefined })
  | (LoggedEvent & { seq: number })
);

/** The reply that a run's last event carries. */
export function replyIn(event: Extract<RunEvent, { type: "run.finished" }>): Reply {
  const { type: _type, branch: _branch, time: _time, seq: _seq, ...reply } = event;
  return reply;
}
