import type { FactOf } from "../core/log.ts";
import { callsOf, type Image, type Message, type StoredMessage, type ToolMessage } from "../core/message.ts";
import type { StateUpdate } from "../core/state.ts";
import { frozen } from "../util/json.ts";
import { RecentImages } from "./recent-images.ts";

/** Everything that was ever added to one branch's state. The main branch's spans all runs of its thread. */
export class History {
  /** The updates in order. Each message is an update of its own. */
  readonly updates: StateUpdate[] = [];
  readonly messages: StoredMessage[] = [];
  /** The ids of its messages and of their calls. */
  readonly ids = new Set<string>();
  /** The `seq` of the whole result that each tool's message shows, by call id. */
  readonly results = new Map<string, number>();
  hasCutResults = false;

  constructor(readonly images: RecentImages = new RecentImages()) {}

  add({ message: stored, quotes }: FactOf<"message">): void {
    const message = frozen(quotes?.images && stored.role === "tool" ? this.#withImages(stored) : stored);
    this.messages.push(message);
    this.updates.push({ messages: [message] });
    this.ids.add(message.id);
    if (message.role === "tool" && message.truncated) this.hasCutResults = true;
    for (const call of callsOf(message)) this.ids.add(call.id);
  }

  /** Keeps only what it takes to close the open calls. No state can be folded from it after this. */
  keepLastStep(): void {
    this.messages.splice(0, this.messages.length - lastStep(this.messages).length);
    this.updates.length = 0;
  }

  /** The message looks its images up on each use, so that it does not keep old ones in memory. */
  #withImages(message: StoredMessage & ToolMessage): StoredMessage {
    const get = (): Image[] | undefined => this.images.of(message.toolCallId);
    return Object.defineProperty({ ...message }, "images", { get, enumerable: true });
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
