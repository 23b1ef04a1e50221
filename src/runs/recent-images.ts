import type { EntryOf } from "../core/log.ts";
import type { Image } from "../core/message.ts";
import { abridged, imagesSize } from "../log/large-fields.ts";

/** Providers refuse requests of about this size, so no model could be shown more. */
const MAX_SIZE = 32 * 1024 * 1024;

type Result = EntryOf<"tool.finished" | "attachment">;

/** The images of a thread's latest results and attachments. Earlier ones stay in the store. */
export class RecentImages {
  /** In characters of base64. */
  size = 0;
  /** By the id of the call or the attachment, oldest first. `images` is missing until a result that came from the store has been loaded. */
  readonly #kept = new Map<string, { result: Result; images: Image[] | undefined }>();

  add(result: Result): void {
    if (!result.images && !result.large?.images) return;
    const id = result.type === "attachment" ? result.id : result.callId;
    if (result.type === "attachment" && this.#kept.has(id)) return;
    this.#kept.set(id, { result: abridged(result), images: result.images });
    this.size += imagesSize(result);
    for (const [oldestId, oldest] of this.#kept) {
      if (this.size <= MAX_SIZE || oldestId === id) return;
      this.#kept.delete(oldestId);
      this.size -= imagesSize(oldest.result);
    }
  }

  of(id: string): Image[] | undefined {
    return this.#kept.get(id)?.images;
  }

  async load(read: (result: Result) => Promise<Result>): Promise<void> {
    for (const kept of this.#kept.values()) kept.images ??= (await read(kept.result)).images;
  }
}
