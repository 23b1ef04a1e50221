import { setTimeout as sleep } from "node:timers/promises";
import type { RunEvent } from "../core/events.ts";
import type { ThreadKey } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import { decodeJson, encodeJson } from "../util/json-text.ts";
import type { Bus } from "./peers.ts";
import type { RunRecord } from "./run-record.ts";
import type { Subscribers } from "./subscribers.ts";
import type { Thread } from "./thread.ts";
import type { Hold, ThreadCache } from "./thread-cache.ts";

/** A replica sends at most one message in this time, with all of its news. */
const BATCH_MS = 10;
/** News can be lost, as when its sender dies just after a write, so the threads in use are also read this often. */
const RESYNC_MS = 3000;

interface Live {
  event: RunEvent;
  place: string;
  /** For a delta: how much of its message's text came before it. */
  at: number;
}

/** That a thread's log has reached `seq`, and what its sender has to say after that entry. */
interface News extends ThreadKey {
  seq: number;
  live?: Live;
  /** Asks whoever has the run for the text that it has written so far. */
  lacksText?: true;
}

/** Changes when a run changes hands or a branch logs a message, either of which makes earlier live events stale. */
function placeIn(run: RunRecord | undefined, branch: string): string {
  return `${run?.id} ${run?.owner} ${run?.branches.get(branch)?.history.messages.length}`;
}

/**
 * Lets the subscribers of one replica follow a run on another. A logged event is only announced, and each replica reads
 * it from the log, so no lost message can cost one. Live events are sent as they are, in their place between those.
 */
export class Relay {
  #outbox: News[] = [];
  /** Each thread's last news in the outbox. */
  readonly #latest = new Map<Thread, News>();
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
    await this.bus.open({ hear: (message) => this.#hear(message), rejoined: () => void this.#resync() });
    void this.#resyncUntilClosed();
  }

  /** Passes on that this process has added to the thread's log, or else the live `event` that it has published. */
  tell(thread: Thread, event?: RunEvent): void {
    this.#post(thread, event && { live: this.#liveOf(thread, event) });
  }

  /** Keeps up with what other replicas do to the thread, for a subscriber. `isBehind` says that it joins late. */
  watch(key: ThreadKey, isBehind: boolean): Hold {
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

  /** `event` has already been published here. */
  #liveOf(thread: Thread, event: RunEvent): Live {
    const [run] = thread.state.openRuns;
    this.#leases.set(thread, run?.owner);
    const at = event.type === "text.delta" ? this.#textOf(event).length - event.text.length : 0;
    return { event: { ...event }, place: placeIn(run, event.branch), at };
  }

  #post(thread: Thread, more: Pick<News, "live" | "lacksText"> = {}): void {
    const last = this.#latest.get(thread);
    const { seq } = thread.state;
    if (last && !last.live) {
      Object.assign(last, more, { seq });
    } else if (!(last?.live && more.live && extend(last.live, more.live))) {
      const news = { ...thread.key, seq, ...more };
      this.#outbox.push(news);
      this.#latest.set(thread, news);
    }
    this.#sending ??= this.#send();
  }

  async #send(): Promise<void> {
    await sleep(0);
    while (this.#outbox.length > 0) {
      const message = encodeJson(this.#outbox);
      this.#outbox = [];
      this.#latest.clear();
      await Promise.all([this.bus.send(message), sleep(BATCH_MS)]);
    }
    this.#sending = undefined;
  }

  #hear(message: string): void {
    try {
      for (const news of decodeJson(message) as News[]) {
        const thread = this.threads.peek(news);
        // Reads of one thread take turns, which keeps the news in order. The next resync makes up for one that fails.
        if (thread) this.#follow(thread, news).catch(() => {});
      }
    } catch {
      this.logger.warn({}, "ignored a notification that no replica of Belay sent");
    }
  }

  async #follow(thread: Thread, { seq, live, lacksText }: News): Promise<void> {
    await thread.catchUp(seq);
    const [run] = thread.state.openRuns;
    if (run?.status !== "running") return;
    if (live && live.place === placeIn(run, live.event.branch)) this.#show(thread, live);
    if (lacksText && this.#leases.get(thread) === run.owner) {
      for (const draft of this.subscribers.draftsOf(run.id)) this.tell(thread, draft);
    }
  }

  /** Subscribers get text only where it follows on from what they have. */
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
    return this.subscribers.draftsOf(runId).find((draft) => draft.branch === branch)?.text ?? "";
  }

  async #resync(): Promise<void> {
    // One after another, so that the runs still get their turn at the database.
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
  const isSameMessage = last.place === next.place && last.event.branch === next.event.branch;
  if (!isSameMessage || last.at + last.event.text.length !== next.at) return false;
  last.event.text += next.event.text;
  return true;
}
