import type { Reply } from "../../src/core/events.ts";
import type { Write } from "../../src/core/writes.ts";

/** The server loses every reply of `lossy_write`, and `drop` needs approval. `broken_read` always reports an error. */
export type ToolName = "read" | "broken_read" | "write" | "lossy_write" | "drop";

export interface PlannedCall {
  /** The job's id, a dot and a number. It is the call's argument, and so tells the server which call it got. */
  key: string;
  tool: ToolName;
  /** What the approvers say, if they are asked. */
  isApproved: boolean;
}

/** A chat message or an alert. Its text has the id, by which the model looks up the steps. */
export interface Job {
  id: string;
  kind: "chat" | "alert";
  tenant: string;
  user: string;
  /** The expert `partial` also has a server that is always down. */
  expert: "whole" | "partial";
  steps: PlannedCall[][];
  /** Every acknowledgement that its sender got, also those of repeats. */
  acks: { threadId: string; runId?: string }[];
  /** The outcomes that its sender saw in a stream, by call id. */
  streamed: Record<string, string>;
  cancel?: "sent" | "confirmed";
  sentAt: number;
  /** When its sender saw that it was over. */
  endedAt?: number;
}

/** A message, as far as the pairing of calls and results goes. */
export interface Pairing {
  asks?: string[];
  answers?: string;
}

/** A request that the model got. */
export interface Prompt {
  at: number;
  /** The jobs that any of its messages name. */
  jobs: string[];
  messages: Pairing[];
  /** The results of the current run, by key. A write that the model has repeated has two. */
  results: Record<string, string[]>;
  /** The keys of the calls that the model then asked for. */
  asked: string[];
  /** False if the server had not listed its tools in time. The model asks for them all the same. */
  hasTools: boolean;
}

/** A call that the MCP server ran. */
export interface Effect {
  at: number;
  key: string;
  tool: ToolName;
  tenant: string;
  user: string;
  /** The tenant whose token came with it. */
  tokenOf: string;
}

/** An approver's answer. It is counted before it is sent. */
export interface Vote {
  at: number;
  key: string;
  interruptId: string;
  by: string;
  approved: boolean;
  isAcknowledged: boolean;
}

/** A request that a tenant's webhook got. */
export interface Delivery {
  id: string;
  tenant: string;
  type: string;
  data: Partial<Reply> & { threadId: string };
  isTaken: boolean;
}

export type Work = "model" | "read" | "write" | "notice" | "request";

export interface Kill {
  /** The signal was sent at `at`, and the process had ended by `until`. */
  at: number;
  until: number;
  moment: "start-up" | "recovery" | "load";
  /** What the process had under way: with the model, the server or a webhook, or a POST that it had not acknowledged. */
  inFlight: Work[];
}

export interface Fault {
  at: number;
  kind: "restart" | "expire tokens" | "expire sessions" | "lose a read's reply";
}

/** A thread as Belay's API gave it after the last kill, or just before it was deleted. */
export interface StoredThread {
  tenant: string;
  id: string;
  messages: (Pairing & { runId?: string; jobs: string[] })[];
  replies: Reply[];
}

/** All that a soak has counted. Only `threads` and `writes` are Belay's own account, which the rest is compared with. */
export interface Tally {
  replicas: number;
  jobs: Record<string, Job>;
  prompts: Prompt[];
  effects: Effect[];
  votes: Vote[];
  deliveries: Delivery[];
  kills: Kill[];
  faults: Fault[];
  /** What no promise names, and still must not happen: a status that a client cannot expect, or an exit without a kill. */
  errors: string[];
  threads: StoredThread[];
  writes: (Write & { tenant: string })[];
}

export function emptyTally(replicas: number): Tally {
  const lists = { prompts: [], effects: [], votes: [], deliveries: [], kills: [], faults: [], errors: [] };
  return { replicas, jobs: {}, ...lists, threads: [], writes: [] };
}

export const jobsIn = (text: string): string[] => [...new Set(text.match(/job-\d+/g))];

export const isWrite = (tool: string): boolean => !tool.endsWith("read");

export const isOver = ({ status }: Pick<Reply, "status">): boolean =>
  status === "completed" || status === "cancelled" || status === "failed";
