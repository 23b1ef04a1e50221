import { isSubAgentBranch } from "../core/branch.ts";
import type { RunEvent } from "../core/events.ts";

type Delta = Extract<RunEvent, { type: "text.delta" }>;

/** Works out from a run's events what its answer is so far. */
export class StreamedText {
  /** For each branch, the text that was streamed since its last message, as one delta. */
  readonly #partial = new Map<string, Delta>();
  #lastMessage = "";

  /** The message that is being written for the user, or else the last one that was. */
  get current(): string {
    for (const { branch, text } of this.#partial.values()) if (text && !isSubAgentBranch(branch)) return text;
    return this.#lastMessage;
  }

  take(event: RunEvent): void {
    const { type, branch } = event;
    if (type === "text.delta") {
      this.#partial.set(branch, { ...event, text: (this.#partial.get(branch)?.text ?? "") + event.text });
    }
    if (type === "text.reset" || type === "message") this.#partial.delete(branch);
    if (type === "message" && event.message.role === "assistant" && !isSubAgentBranch(branch)) {
      this.#lastMessage = event.message.content || this.#lastMessage;
    }
  }

  /** The events that withdraw all text that has not become a message. */
  resets(): RunEvent[] {
    return Array.from(this.#partial.values(), ({ threadId, runId, branch, time }) => {
      return { type: "text.reset", threadId, runId, branch, time };
    });
  }
}
