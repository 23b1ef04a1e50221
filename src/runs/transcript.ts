import { z } from "zod";
import type { CallResult } from "../core/calls.ts";
import { BelayError } from "../core/errors.ts";
import type { Fact } from "../core/log.ts";
import {
  type AssistantMessage,
  type Message,
  messageSchema,
  openCalls,
  type ToolCall,
  type ToolMessage,
} from "../core/message.ts";
import { toolMessages } from "../core/results.ts";
import { messageFact } from "../log/quotes.ts";
import { newId } from "../util/ids.ts";
import { describeIssues } from "../util/schema.ts";
import { type History, lastStep } from "./history.ts";
import type { RunRecord } from "./run-record.ts";
import { type CutOffReason, unfinishedResult } from "./unfinished.ts";

const messagesSchema = z.array(messageSchema);

/** The value of the `messages` key of an update, checked. `source` names whoever gave it. */
export function parseMessages(value: unknown, source: string): Message[] {
  const parsed = messagesSchema.safeParse(value);
  if (parsed.success) return parsed.data;
  throw new BelayError("invalid_update", `${source} gave bad messages: ${describeIssues(parsed.error.issues)}`);
}

/**
 * Turns messages into facts for one branch, such that every call gets exactly one result before anything else follows
 * it. All messages reach the log this way, which is why no graph can leave a call dangling.
 */
export class Transcript {
  readonly facts: Fact[] = [];
  #open: ToolCall[];
  readonly #ids = new Set<string>();
  /** Calls that were given a new id, because theirs was taken. */
  readonly #renamed = new Map<string, string>();
  /** Messages that are logged together get one time, by which they can later be told from those that came one by one. */
  #now: string | undefined;

  /** `inherited` are the messages that a nested graph started from. */
  constructor(
    private readonly run: RunRecord,
    private readonly history: History,
    inherited: readonly Message[] = [],
  ) {
    this.#open = openCalls([...lastStep(inherited), ...lastStep(history.messages)]);
  }

  get open(): readonly ToolCall[] {
    return this.#open;
  }

  /** Whether the message is a result for a call that nobody made. `add` throws for such a message. */
  isOrphan(message: Message): boolean {
    if (message.role !== "tool") return false;
    const callId = this.#renamed.get(message.toolCallId) ?? message.toolCallId;
    return !this.#has(callId) && !this.#open.some(({ id }) => id === callId);
  }

  /** Adds a message. It skips one that the branch already has, and a second result for the same call. */
  add(message: Message): void {
    if (message.id && this.#has(message.id)) return;
    if (message.role === "tool") {
      this.#addResult(message);
      return;
    }
    this.closeCalls("skipped");
    this.#push(message.role === "assistant" ? this.#openCallsOf(message) : this.#withAuthor(message));
  }

  /** Gives each open call its logged result, or else the one that says why it has none. */
  closeCalls(cause: CutOffReason): void {
    const results = resultsOf(this.#open, this.run, cause);
    this.facts.push(...results.filter(({ callId }) => !this.run.results.has(callId)));
    for (const message of toolMessages(results)) this.#push(message);
    this.#open = [];
  }

  #addResult(message: ToolMessage): void {
    const callId = this.#renamed.get(message.toolCallId) ?? message.toolCallId;
    if (this.#open.some(({ id }) => id === callId)) {
      this.#open = this.#open.filter(({ id }) => id !== callId);
      this.#push({ ...message, toolCallId: callId });
    } else if (this.isOrphan(message)) {
      throw new BelayError("invalid_update", `a tool message answers the call "${callId}", which nobody made`);
    }
  }

  #openCallsOf(message: AssistantMessage): AssistantMessage {
    if (!message.toolCalls) return message;
    this.#open = message.toolCalls.map((call) => {
      const askedBy = this.run.asked.get(call.id)?.messageId;
      const isTaken = !call.id || this.#has(call.id) || (askedBy !== undefined && askedBy !== message.id);
      const id = isTaken ? newId("call") : call.id;
      this.#renamed.set(call.id, id);
      this.#ids.add(id);
      return { ...call, id };
    });
    return { ...message, toolCalls: this.#open };
  }

  /** What comes before a run's first step is its input. If the service accepted it, then its author is known. */
  #withAuthor(message: Message): Message {
    const { main, accepted } = this.run;
    const isInput = message.role === "user" && this.history === main.history && main.step === 0;
    return isInput && !accepted.source ? { ...message, author: accepted.user } : message;
  }

  #has(id: string): boolean {
    return this.#ids.has(id) || this.history.ids.has(id);
  }

  #push({ id = newId("msg"), createdAt, ...rest }: Message): void {
    this.#now ??= new Date().toISOString();
    this.#ids.add(id);
    const result = rest.role === "tool" ? this.run.result(rest.toolCallId) : undefined;
    this.facts.push(messageFact({ id, ...rest, createdAt: createdAt ?? this.#now }, result));
  }
}

export function resultsOf(calls: readonly ToolCall[], run: RunRecord, cause: CutOffReason): CallResult[] {
  return calls.map((call) => run.result(call.id) ?? unfinishedResult(call, run, cause));
}
