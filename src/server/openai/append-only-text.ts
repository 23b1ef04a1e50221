import { isSubAgentBranch, type RunEvent } from "../../core/events.ts";

const WITHDRAWN = "\n\n*[The passage above was withdrawn.]*";

/** The text of one assistant message. */
interface Paragraph {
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
  readonly #queue: Paragraph[] = [];
  readonly #open = new Map<string, Paragraph>();
  readonly #told: string[] = [];
  #separator = "";

  /** The text that `event` lets out. */
  add(event: RunEvent): string {
    if (isSubAgentBranch(event.branch)) return "";
    const paragraph = this.#open.get(event.branch);
    if (event.type === "text.delta") {
      (paragraph ?? this.#begin(event.branch)).unsent += event.text;
    } else if (paragraph && event.type === "text.reset") {
      Object.assign(paragraph, { unsent: "", isReset: true });
    } else if (paragraph && event.type === "message") {
      // A slow reader has missed some deltas.
      const { role, content } = event.message;
      if (role === "assistant" && content.startsWith(paragraph.sent + paragraph.unsent)) {
        Object.assign(paragraph, { unsent: content, isReset: true });
      }
      paragraph.isWhole = true;
      this.#open.delete(event.branch);
    }
    return this.#flush();
  }

  /** All that is left: the answer if it was not streamed, as one that a node wrote by itself is not, and then `notes`. */
  end(answer: string, notes: readonly string[]): string {
    for (const paragraph of this.#queue) paragraph.isWhole = true;
    const rest = this.#flush();
    const paragraphs = this.#told.some((text) => text.endsWith(answer)) ? notes : [answer, ...notes];
    for (const unsent of paragraphs) this.#queue.push({ sent: "", unsent, isReset: false, isWhole: true });
    return rest + this.#flush();
  }

  #begin(branch: string): Paragraph {
    const paragraph = { sent: "", unsent: "", isReset: false, isWhole: false };
    this.#queue.push(paragraph);
    this.#open.set(branch, paragraph);
    return paragraph;
  }

  #flush(): string {
    let text = "";
    for (let [paragraph] = this.#queue; paragraph; [paragraph] = this.#queue) {
      text += this.#reconcile(paragraph);
      if (paragraph.unsent && !paragraph.isReset) {
        text += (paragraph.sent ? "" : this.#separator) + paragraph.unsent;
        paragraph.sent += paragraph.unsent;
        paragraph.unsent = "";
        this.#separator = "\n\n";
      }
      if (!paragraph.isWhole) break;
      this.#told.push(paragraph.sent);
      this.#queue.shift();
    }
    return text;
  }

  /** Ends a reset as soon as it shows whether what was sent still stands. Gives the notice if it does not. */
  #reconcile(paragraph: Paragraph): string {
    const { sent, unsent, isReset, isWhole } = paragraph;
    if (!isReset) return "";
    const stands = unsent.startsWith(sent);
    if (!stands && !isWhole && sent.startsWith(unsent)) return "";
    Object.assign(paragraph, { isReset: false }, stands ? { unsent: unsent.slice(sent.length) } : { sent: "" });
    return stands ? "" : WITHDRAWN;
  }
}
