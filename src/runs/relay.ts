import { setTimeout as sleep } from "node:timers/promises";
import type { RunEvent } from "../core/events.ts";
import type { ThreadKey } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import { decodeJson, encodeJson } from "../util/json-text.ts";
import type { Bus } from "./peers.ts";
import type { RunRecord } from "./run-record.ts";
import type { Subscribers } from "./subscribers.ts";
import type { Thread } from "./thread.ts";
import type { ThreadCache, ThreadHandle } from "./thread-cache.ts";

/** A replica sends at most one message in this time, with all of its announcements. */
const BATCH_MS = 10;
/** An announcement is lost if its sender dies just after a write, so the threads in use are also read this often. */
const RESYNC_MS = 3000;

interface Live {
  event: RunEvent;
  position: string;
  /** For a delta: how much of its message's text came before it. */
  at: number;
}

/** Says that a thread's log has reached `seq`. It may carry a live event that follows that entry. */
interface Announcement extends ThreadKey {
  seq: number;
  live?: Live;
  /** Asks the replica that executes the run for the text that it has streamed so far. */
  lacksText?: true;
}

/** Changes when a run moves to another replica or a branch logs a message. Both make earlier live events stale. */
function positionIn(run: RunRecord | undefined, branch: string): string {
  return `${run?.id} ${run?.lease} ${run?.branches.get(branch)?.history.messages.length}`;
}

/**
 * Lets the subscribers of one replica follow a run on another. A logged event is only announced, and each replica reads
 * it from the log, so a lost message never loses one. Live events are sent whole, in order with the logged ones.
 */
export class Relay {
  #queue: Announcement[] = [];
  /** Each thread's last announcement in the queue. */
  readonly #latest = new Map<Thread, Announcement>();
  #sending: Promise<void> | undefined;
  /** The lease under which this replica last had a live event on each thread. */
  readonly #leases = new WeakMap<Thread, number | undefined>();
  readonly #closed = new AbortController();

  constructor(
    private readonly bus: Bus,
    private readonly threads: ThreadCache,
    private readonly subscribers: Subscribers,
    private readonly logger: Logger,
  ) {}

  async open(): Promise<void> {
    await this.bus.open({ onMessage: (message) => this.#receive(message), onReconnect: () => void this.#resync() });
    void this.#resyncUntilClosed();
  }

  /** Tells the other replicas that the thread's log has grown, or sends them the live `event`. */
  announce(thread: Thread, event?: RunEvent): void {
    this.#post(thread, event && { live: this.#liveOf(thread, event) });
  }

  /** Follows what other replicas do to the thread, for a subscriber. `isBehind` says that the run has already begun. */
  watch(key: ThreadKey, isBehind: boolean): ThreadHandle {
    const hold = this.threads.hold(key, !isBehind);
    const askForText = (): void => {
      if (hold.thread.state.openRuns[0]?.status === "running") this.#post(hold.thread, { lacksText: true });
    };
    hold.ready?.then(askForText, () => {});
    return hold;
  }

  async close(): Promise<void> {
    this.#closed.abort();
    await this.#sending;
    await this.bus.close();
  }

  /** Wraps a live event that has already been published in this process. */
  #liveOf(thread: Thread, event: RunEvent): Live {
    const [run] = thread.state.openRuns;
    this.#leases.set(thread, run?.lease);
    const at = event.type === "text.delta" ? this.#textOf(event).length - event.text.length : 0;
    return { event: { ...event }, position: positionIn(run, event.branch), at };
  }

  #post(thread: Thread, more: Pick<Announcement, "live" | "lacksText"> = {}): void {
    const last = this.#latest.get(thread);
    const { seq } = thread.state;
    if (last && !last.live) {
      Object.assign(last, more, { seq });
    } else if (!(last?.live && more.live && extend(last.live, more.live))) {
      const announcement = { ...thread.key, seq, ...more };
      this.#queue.push(announcement);
      this.#latest.set(thread, announcement);
    }
    this.#sending ??= this.#send();
  }

  async #send(): Promise<void> {
    await sleep(0);
    while (this.#queue.length > 0) {
      const message = encodeJson(this.#queue);
      this.#queue = [];
      this.#latest.clear();
      await Promise.all([this.bus.send(message), sleep(BATCH_MS)]);
    }
    this.#sending = undefined;
  }

  #receive(message: string): void {
    try {
      for (const announcement of decodeJson(message) as Announcement[]) {
        const thread = this.threads.peek(announcement);
        // A thread is read serially, which keeps announcements in order. The next resync makes up for a failed read.
        if (thread) this.#follow(thread, announcement).catch(() => {});
      }
    } catch {
      this.logger.warn({}, "ignored a notification that no replica of Belay sent");
    }
  }

  async #follow(thread: Thread, { seq, live, lacksText }: Announcement): Promise<void> {
    await thread.catchUp(seq);
    const [run] = thread.state.openRuns;
    if (run?.status !== "running") return;
    if (live && live.position === positionIn(run, live.event.branch)) this.#show(thread, live);
    if (lacksText && this.#leases.get(thread) === run.lease) {
      for (const delta of this.subscribers.partialTextOf(run.id)) this.announce(thread, delta);
    }
  }

  /** Publishes a peer's live event. Text is published only if it continues what the subscribers already have. */
  #show(thread: Thread, { event, at }: Live): void {
    const { subscribers } = this;
    if (!subscribers.isFollowed(event.runId)) return;
    const known = this.#textOf(event);
    if (event.type !== "text.delta" || at === known.length) {
      subscribers.passOn(event);
    } else if (at > 0) {
      this.#post(thread, { lacksText: true });
    } else if (!event.text.startsWith(known)) {
      const { text: _text, ...where } = event;
      subscribers.passOn({ ...where, type: "text.reset" });
      subscribers.passOn(event);
    } else if (event.text !== known) {
      subscribers.passOn({ ...event, text: event.text.slice(known.length) });
    }
  }

  #textOf({ runId, branch }: RunEvent): string {
    return this.subscribers.partialTextOf(runId).find((delta) => delta.branch === branch)?.text ?? "";
  }

  async #resync(): Promise<void> {
    // The threads are read one at a time, so that running runs still get their share of the database.
    for (const thread of this.threads.inUse) await thread.catchUp().catch(() => {});
  }

  async #resyncUntilClosed(): Promise<void> {
    const { signal } = this.#closed;
    while (await sleep(RESYNC_MS, true, { signal, ref: false }).catch(() => false)) await this.#resync();
  }
}

/** Adds `next` to `last` if it is the text that directly follows, and says whether it was. */
function extend(last: Live, next: Live): boolean {
  if (last.event.type !== "text.delta" || next.event.type !== "text.delta") return false;
  const isSameMessage = last.position === next.position && last.event.branch === next.event.branch;
  if (!isSameMessage || last.at + last.event.text.length !== next.at) return false;
  last.event.text += next.event.text;
  return true;
}
