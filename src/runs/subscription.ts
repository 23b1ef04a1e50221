import { BelayError } from "../core/errors.ts";
import { type Reply, type RunEvent, replyIn } from "../core/events.ts";

/** A reader that falls further behind than this is served from the log instead, and misses the live-only events. */
const MAX_BUFFERED = { events: 1000, chars: 4 * 1024 * 1024 };
const UNMEASURED = 4;

export interface Feed {
  /** The run's logged events after `seq`, and whether it has stopped. */
  replay(after: number): Promise<{ events: RunEvent[]; hasStopped: boolean }>;
  /** Events that give a late reader the text that is being written now. */
  textSoFar(): RunEvent[];
  detach(): void;
}

/** One reader's view of a run: its events in order, a batch at a time, until it ends or pauses. */
export class Subscription implements AsyncIterable<RunEvent[]> {
  /** The events begin after this sequence number. */
  readonly after: number;
  #buffer: RunEvent[] = [];
  #bufferedChars = 0;
  /** How many of the buffered events are counted in `#bufferedChars`. */
  #measured = 0;
  #isBehind: boolean;
  #last: number;
  #closed: { error?: unknown } | undefined;
  #isRevoked = false;
  #wake: (() => void) | undefined;

  /** Events up to `after` are left out. With `isBehind`, the log may already hold later ones. */
  constructor(
    readonly threadId: string,
    readonly runId: string,
    private readonly feed: Feed,
    start: { after: number; isBehind: boolean },
  ) {
    this.after = start.after;
    this.#last = start.after;
    this.#isBehind = start.isBehind;
  }

  push(event: RunEvent): void {
    if (!this.#isBehind) this.#buffer.push(event);
    if (this.#isOverfull()) {
      this.#empty();
      this.#isBehind = true;
    }
    this.#wake?.();
  }

  /** Ends the iteration after what has already come, by throwing `error` if there is one. The run goes on. */
  close(error?: unknown): void {
    this.#closed ??= { error };
    this.feed.detach();
    this.#wake?.();
  }

  /** Ends the iteration with `error`, and holds back even the events that have already come. */
  revoke(error: unknown): void {
    this.#isRevoked = true;
    this.#closed = { error };
    this.close();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<RunEvent[]> {
    try {
      for (;;) {
        const { events, hasStopped } = this.#isBehind ? await this.#catchUp() : this.#take();
        if (this.#isRevoked) throw this.#closed?.error;
        this.#last = events.findLast((event) => event.seq)?.seq ?? this.#last;
        if (events.length > 0) yield events;
        if (hasStopped) return;
        if (this.#isBehind || this.#buffer.length > 0) continue;
        if (this.#closed?.error) throw this.#closed.error;
        if (this.#closed) return;
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
      }
    } finally {
      this.feed.detach();
    }
  }

  /** Waits until the run ends or pauses, and gives its reply. */
  async reply(): Promise<Reply> {
    let last: RunEvent | undefined;
    for await (const events of this) last = events.at(-1);
    if (last?.type !== "run.finished") throw new BelayError("not_found", `run ${this.runId} has no reply to wait for`);
    return replyIn(last);
  }

  /** Events are measured only once several have piled up, so that a reader who keeps up pays nothing for it. */
  #isOverfull(): boolean {
    const { length } = this.#buffer;
    if (length < UNMEASURED) return false;
    for (const event of this.#buffer.slice(this.#measured)) {
      this.#bufferedChars += event.type === "text.delta" ? event.text.length : JSON.stringify(event).length;
    }
    this.#measured = length;
    return length > MAX_BUFFERED.events || this.#bufferedChars > MAX_BUFFERED.chars;
  }

  #empty(): RunEvent[] {
    this.#bufferedChars = 0;
    this.#measured = 0;
    return this.#buffer.splice(0);
  }

  #take(): { events: RunEvent[]; hasStopped: boolean } {
    const events = this.#empty().filter((event) => !event.seq || event.seq > this.#last);
    const end = events.findIndex((event) => event.type === "run.finished");
    return end < 0 ? { events, hasStopped: false } : { events: events.slice(0, end + 1), hasStopped: true };
  }

  async #catchUp(): Promise<{ events: RunEvent[]; hasStopped: boolean }> {
    this.#isBehind = false;
    const replayed = await this.feed.replay(this.#last);
    // Text that arrived meanwhile may belong to a message that was just replayed, so the partial text is read again.
    this.#buffer = [...this.#empty().filter((event) => event.seq), ...this.feed.textSoFar()];
    return replayed;
  }
}
