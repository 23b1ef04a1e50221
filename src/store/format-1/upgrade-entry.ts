import { LRUCache } from "lru-cache";
import type { EntryOf, LogEntry } from "../../core/log.ts";
import { abridged, imagesSize, withSizes } from "../../log/large-fields.ts";
import { messageFact } from "../../log/quotes.ts";

/** A step's results are followed by their messages, so only the latest need to be remembered. */
const REMEMBERED_CHARS = 32 * 1024 * 1024;

/** Turns the entries of one thread, in order, from format 1 into today's. */
export class EntryUpgrader {
  readonly #results = new LRUCache<string, EntryOf<"tool.finished">>({
    maxSize: REMEMBERED_CHARS,
    sizeCalculation: (result) => 1000 + result.text.length + imagesSize(result),
  });

  upgrade(old: LogEntry): LogEntry {
    const entry = withSizes(old);
    if (entry.type === "tool.finished") {
      this.#results.set(`${entry.runId} ${entry.callId}`, {
        ...abridged(entry),
        data: undefined,
        images: entry.images,
      });
    }
    if (entry.type !== "message" || entry.message.role !== "tool") return entry;
    return { ...entry, ...messageFact(entry.message, this.#results.get(`${entry.runId} ${entry.message.toolCallId}`)) };
  }
}
