import type { JsonObject } from "../util/json.ts";
import type { JsonSchema } from "../util/schema.ts";
import type { ErrorCode } from "./errors.ts";
import type { Gap } from "./gap.ts";
import type { Outcome, StoredMessage } from "./message.ts";
import type { AnyState, StateUpdate } from "./state.ts";
import type { Usage } from "./usage.ts";

export const MAIN_BRANCH = "main";

/** Whether a branch is inside a sub-agent, whose text is addressed to the expert that called it and not to the user. */
export function isSubAgentBranch(branch: string): boolean {
  return branch.includes("/@");
}

/** A question that waits for a person. */
export interface Interrupt {
  id: string;
  text: string;
  schema: JsonSchema;
  /** The call that is to be approved, if this is an approval. */
  toolCall?: { id: string; name: string; server?: string; arguments: JsonObject };
  /** What an approval's `text` says below its question. `repeatsUnknown` means that the same write may already have run. */
  approval?: { note?: string; repeatsUnknown: boolean };
  role?: string;
  expiresAt?: string;
  /** Set if this is asked again, because the answer to that earlier question broke a rule that only zod can state. */
  refused?: { interruptId: string; problem: string };
}

/** A question that has been settled. */
export interface Answer {
  interruptId: string;
  text: string;
  /** The call that was to be approved, if this was an approval. */
  callId?: string;
  answer: unknown;
  /** A user, or `null` if the question expired or was withdrawn. */
  by: string | null;
  at: string;
}

export interface ToolCallReport {
  id: string;
  name: string;
  server?: string;
  /** Given if the call was not made on the main branch. */
  branch?: string;
  arguments: JsonObject;
  outcome: Outcome;
  /** Why it gave no result, if Belay and not the tool says so. */
  cause?: string;
  attempts: number;
  durationMs: number;
  data?: unknown;
  /** Set if `data` was left out for its size. The whole result stays stored. */
  dataOmitted?: true;
}

export type EndStatus = "completed" | "interrupted" | "cancelled" | "failed";
export type RunStatus = "queued" | "running" | EndStatus;

export interface RunError {
  code: ErrorCode;
  message: string;
}

/** What a run has come to so far. */
export interface Reply {
  threadId: string;
  runId: string;
  status: RunStatus;
  /** The run's last assistant text, also if that came before a pause. */
  answer: string;
  /** The value that the run gave the state's `output` key, if it did. */
  output?: unknown;
  toolCalls: ToolCallReport[];
  gaps: Gap[];
  interrupts: Interrupt[];
  /** Who answered what, if the run has had a question answered. */
  answers?: Answer[];
  usage: Usage;
  error?: RunError;
}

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
