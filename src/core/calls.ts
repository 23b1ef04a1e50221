import type { Infer, Schema } from "../util/schema.ts";
import type { Question, RunContext } from "./context.ts";
import type { Interrupt } from "./events.ts";
import type { CallFacts, FactOf } from "./log.ts";
import type { ToolCall } from "./message.ts";
import type { StateUpdate } from "./state.ts";
import type { ToolContext } from "./tool.ts";

/** What the log knows about a call that has a `tool.started` entry. */
export interface SentCall extends CallFacts {
  /** `sent` may have run. A call that is held on a `question`, or was `not_run`, may be entered again. */
  state: "sent" | "question" | "not_run";
  safe: boolean;
  resumable: boolean;
  attempts: number;
  /** Whether it has ever paused on a question of its own. */
  asked: boolean;
  /** The task that its MCP server has made of it. */
  taskId?: string;
  branch: string;
  /** The `seq` and the time of its first intent. */
  seq: number;
  time: string;
}

/** Whether the call may have changed something. */
export function mayHaveWritten(call: SentCall | undefined): boolean {
  return call !== undefined && !call.safe && call.state !== "not_run";
}

/** Whether the call must never be entered again, except to follow its task. */
export function mustNotResend({ state, safe, resumable, taskId }: SentCall): boolean {
  return (state === "sent" || taskId !== undefined) && !safe && !resumable;
}

export type CallResult = FactOf<"tool.finished">;

/** What the tools node needs from the log. */
export interface CallJournal {
  /** Gives the call with the id that it has in the log. Throws for a model's call that is not logged. */
  identify(call: ToolCall): ToolCall;
  sent(callId: string): SentCall | undefined;
  /** Whether a call that has no result yet is at work as a task of this MCP server. */
  hasTaskOn(server: string): boolean;
  /** Whether the run has come back from a pause or a crash with a call that has no result yet, and may be for this MCP server. */
  resumesCallOn(server: string): boolean;
  /** Gives the call's logged result, abridged if it is large. If there is none yet, it first calls `finish` to log one. */
  resultOf(callId: string, finish: (call: OpenCall, ctx: ToolContext) => Promise<void>): Promise<CallResult>;
}

/** What an approval is about. */
export type ApprovalFacts = Pick<Interrupt, "toolCall" | "approval" | "approvedBy">;

/** The exceptions and limits of the rule that every write waits for a person in a thread that a trigger began. */
export interface TriggerPolicy {
  autoApproves?(tool: Pick<CallFacts, "name" | "server">): boolean;
  /** For an approval that has no time limit of its own. */
  approvalTimeoutMs?: number;
}

/** The part of a tool's context that is made anew for each attempt. */
export type AttemptContext = Pick<RunContext, "signal" | "update" | "emit" | "interrupt" | "once">;

/** One call that has no result yet. What it logs is on disk when it resolves, and it throws `Stopped` if the run is over. */
export interface OpenCall {
  sent(): SentCall | undefined;
  /** What `ctx.update` has been given for this call. */
  readonly updates: readonly StateUpdate[];
  /** Whether the thread has an earlier call of this tool, with these arguments, whose outcome is still `unknown`. */
  repeatsUnknown(call: ToolCall): boolean;
  /** Given if a trigger began the thread. */
  readonly triggerPolicy: TriggerPolicy | undefined;
  /** Gives the answer to an approval, or pauses the run until there is one. */
  ask<S extends Schema>(key: string, question: Question<S>, about: ApprovalFacts): Promise<Infer<S>>;
  /** The question as it stands now. Once it has been answered, `answeredBy` has everyone who had a say, in order. */
  asked(key: string): (Interrupt & { answeredBy: string[] }) | undefined;
  /** The message that started the run, and what the expert said when it made this call. */
  background(): { request?: string; explanation?: string };
  /** Whether a question of this call, or of its sub-agent, has no answer yet. */
  isWaiting(): boolean;
  /** Logs that the call is about to be sent. Throws `Stopped` if the process is about to end. */
  recordIntent(intent: Omit<FactOf<"tool.started">, "type" | "callId">): Promise<void>;
  /** Logs that the last attempt provably did not run. */
  recordNotRun(): Promise<void>;
  recordResult(result: Omit<CallResult, "type" | "callId">): Promise<void>;
  /** Runs one attempt. Its updates count only if it returns, and it can log nothing once it has ended. */
  attempt<T>(signal: AbortSignal, work: (own: AttemptContext) => Promise<T>): Promise<T>;
}
