import { frozen } from "../core/json.ts";
import { callsOf, type Message, type StoredMessage } from "../core/message.ts";
import type { StateUpdate } from "../core/state.ts";

/** Everything that was ever added to one branch's state. The main branch's spans all runs of its thread. */
export class History {
  /** In order; each message is an update of its own. */
  readonly updates: StateUpdate[] = [];
  readonly messages: StoredMessage[] = [];
  /** The ids of its messages and of their calls. */
  readonly ids = new Set<string>();
  /** The run of each call whose result was cut. */
  readonly cut = new Map<string, string>();

  add(message: StoredMessage, runId: string): void {
    this.messages.push(frozen(message));
    this.updates.push({ messages: [message] });
    this.ids.add(message.id);
    for (const call of callsOf(message)) this.ids.add(call.id);
    if (message.role === "tool" && message.truncated) this.cut.set(message.toolCallId, runId);
  }
}

/** The last message that is not a tool's, and the results that follow it. */
export function lastStep(messages: readonly Message[]): Message[] {
  return messages.slice(
    Math.max(
      0,
      messages.findLastIndex((message) => message.role !== "tool"),
    ),
  );
}
