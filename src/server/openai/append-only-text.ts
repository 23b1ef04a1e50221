import { isSubAgentBranch, type RunEvent } from "../../core/events.ts";

const WITHDRAWN = "\n\n*[The passage above was withdrawn.]*";

/** The text of one assistant message. */
interface Passage {
  sent: string;
  /** After a reset, all of the new text; otherwise what follows `sent`. */
  unsent: string;
  isReset: boolean;
  isWhole: boolean;
}

/**
 * A run's text for a reader from whom nothing can be taken back. Each message is a paragraph, and those of parallel
 * branches wait their turn. After a reset, new text that repeats what was sent goes on from there unseen; other text
 * follows a notice.
 */
export class AppendOnlyText {
  /** The first is being sent. */
  readonly #queue: Passage[] = [];
  readonly #open = new Map<string, Passage>();
  readonly #told: string[] = [];
  #separator = "";

  /** The text that `event` lets out. */
  add(event: RunEvent): string {
    if (isSubAgentBranch(event.branch)) return "";
    const passage = this.#open.get(event.branch);
    if (event.type === "text.delta") {
      (passage ?? this.#begin(event.branch)).unsent += event.text;
    } else if (passage && event.type === "text.reset") {
      Object.assign(passage, { unsent: "", isReset: true });
    } else if (passage && event.type === "message") {
      // A slow reader has missed some deltas.
      const { role, content } = event.message;
      if (role === "assistant" && content.startsWith(passage.sent + passage.unsent)) {
        Object.assign(passage, { unsent: content, isReset: true });
      }
      passage.isWhole = true;
      this.#open.delete(event.branch);
    }
    return this.#flush();
  }

  /** All that is left: the answer if it was not streamed, as one that a node wrote by itself is not, and then `notes`. */
  end(answer: string, notes: readonly string[]): string {
    for (const passage of this.#queue) passage.isWhole = true;
    const rest = this.#flush();
    const paragraphs = this.#told.some((text) => text.endsWith(answer)) ? notes : [answer, ...notes];
    for (const unsent of paragraphs) this.#queue.push({ sent: "", unsent, isReset: false, isWhole: true });
    return rest + this.#flush();
  }

  #begin(branch: string): Passage {
    const passage = { sent: "", unsent: "", isReset: false, isWhole: false };
    this.#queue.push(passage);
    this.#open.set(branch, passage);
    return passage;
  }

  #flush(): string {
    let text = "";
    for (let [passage] = this.#queue; passage; [passage] = this.#queue) {
      text += this.#reconcile(passage);
      if (passage.unsent && !passage.isReset) {
        text += (passage.sent ? "" : this.#separator) + passage.unsent;
        passage.sent += passage.unsent;
        passage.unsent = "";
        this.#separator = "\n\n";
      }
      if (!passage.isWhole) break;
      this.#told.push(passage.sent);
      this.#queue.shift();
    }
    return text;
  }

  /** Ends a reset as soon as it shows whether what was sent still stands. Gives the notice if it does not. */
  #reconcile(passage: Passage): string {
    const { sent, unsent, isReset, isWhole } = passage;
    if (!isReset) return "";
    const stands = unsent.startsWith(sent);
    if (!stands && !isWhole && sent.startsWith(unsent)) return "";
    Object.assign(passage, { isReset: false }, stands ? { unsent: unsent.slice(sent.length) } : { sent: "" });
    return stands ? "" : WITHDRAWN;
  }
}
