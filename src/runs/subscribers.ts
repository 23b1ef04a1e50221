import type { RunEvent } from "../core/events.ts";
import type { ThreadKey, ThreadLog } from "../core/log.ts";
import { waitAtMost } from "../util/abort.ts";
import { eventOf, readRun } from "./reply.ts";
import { type Feed, Subscription } from "./subscription.ts";
import type { Hold } from "./thread-cache.ts";

type Listener = (event: RunEvent) => void;
type Delta = Extract<RunEvent, { type: "text.delta" }>;

/** How long a peer has to send its text. One that has written none sends nothing. */
const PEER_TEXT_MS = 200;

/** Who is listening to which run. Runs neither know nor care whether anyone is. */
export class Subscribers {
  readonly #listeners = new Map<string, Set<Listener>>();
  readonly #subscriptions = new Set<Subscription>();
  /** For each run and branch, the text since its last message, as one delta. */
  readonly #drafts = new Map<string, Map<string, Delta>>();
  /** Runs whose drafts came from another process, and so are kept only while someone here listens. */
  readonly #foreign = new Set<string>();
  #onNoneLeft: (() => void) | undefined;

  /** Set among replicas, where a run may be at work in another process. */
  watch: ((thread: ThreadKey, isBehind: boolean) => Hold) | undefined;

  constructor(private readonly log: ThreadLog) {}

  publish(event: RunEvent): void {
    // Text that is left at a start was cut off with the run's last owner, and will be written anew.
    if (event.type === "run.started") this.forgetText(event.runId);
    this.#keepDraft(event);
    for (const listener of this.#listeners.get(event.runId) ?? []) listener(event);
  }

  /** Publishes a live event of a run that is at work in another process. */
  passOn(event: RunEvent): void {
    this.#foreign.add(event.runId);
    this.publish(event);
  }

  isFollowed(runId: string): boolean {
    return this.#listeners.has(runId);
  }

  /** Returns the function that stops it. */
  listen(runId: string, listener: Listener): () => void {
    const listeners = this.#listeners.get(runId) ?? new Set();
    this.#listeners.set(runId, listeners.add(listener));
    return () => {
      if (!listeners.delete(listener) || listeners.size > 0) return;
      this.#listeners.delete(runId);
      if (this.#foreign.has(runId)) this.forgetText(runId);
    };
  }

  /** The run's events after the sequence number `after`. `isBehind` says that the log may already hold some. */
  subscribe(thread: ThreadKey, runId: string, after = 0, isBehind = false): Subscription {
    const watch = this.watch?.(thread, isBehind);
    const feed: Feed = {
      replay: async (from) => {
        await watch?.ready;
        const replayed = await this.#replay(thread, runId, from);
        // What a peer has logged but not yet told of comes later, after the live events that went before it.
        const events = replayed.events.filter(({ seq = 0 }) => !watch || seq <= watch.thread.state.seq);
        return { events, hasStopped: replayed.hasStopped && events.length === replayed.events.length };
      },
      textSoFar: () =>
        this.draftsOf(runId).flatMap(({ text, ...where }): RunEvent[] => [
          { ...where, type: "text.reset" },
          { ...where, text },
        ]),
      detach: () => {
        stop();
        if (this.#subscriptions.delete(subscription)) watch?.release();
        if (this.#subscriptions.size === 0) this.#onNoneLeft?.();
      },
    };
    const subscription = new Subscription(thread.threadId, runId, feed, { after, isBehind });
    const stop = this.listen(runId, (event) => {
      subscription.push(event);
      if (event.type === "run.finished" && event.status !== "interrupted") subscription.close();
    });
    this.#subscriptions.add(subscription);
    return subscription;
  }

  /** Ends the subscriptions of one run, or of all, with an error. */
  fail(errorFor: (subscription: Subscription) => unknown, runId?: string): void {
    for (const subscription of this.#subscriptions) {
      if (runId === undefined || subscription.runId === runId) subscription.close(errorFor(subscription));
    }
  }

  /** Resolves once nobody is waiting for a run. */
  noneLeft(): Promise<void> {
    return new Promise((resolve) => {
      this.#onNoneLeft = resolve;
      if (this.#subscriptions.size === 0) resolve();
    });
  }

  /** The text that each branch of the run has written since its last message. */
  draftsOf(runId: string): Delta[] {
    return [...(this.#drafts.get(runId)?.values() ?? [])];
  }

  /** Has `draftsOf` know the text of a run that may be at work on a peer, until the returned function is called. */
  async gatherText(thread: ThreadKey, runId: string): Promise<(() => void) | undefined> {
    if (!this.watch || this.isFollowed(runId) || this.draftsOf(runId).length > 0) return undefined;
    const subscription = this.subscribe(thread, runId, 0, true);
    let stop = (): void => {};
    const heard = new Promise((resolve) => {
      stop = this.listen(runId, resolve);
    });
    await waitAtMost(heard, PEER_TEXT_MS);
    stop();
    return () => subscription.close();
  }

  /** Takes back the text that no message will follow. */
  forgetText(runId: string): void {
    for (const { text: _text, ...where } of this.draftsOf(runId)) this.publish({ ...where, type: "text.reset" });
    this.#foreign.delete(runId);
    this.#drafts.delete(runId);
  }

  #keepDraft(event: RunEvent): void {
    if (event.type === "text.delta") {
      const drafts = this.#drafts.get(event.runId) ?? new Map<string, Delta>();
      const text = (drafts.get(event.branch)?.text ?? "") + event.text;
      this.#drafts.set(event.runId, drafts.set(event.branch, { ...event, text }));
    } else if (event.type === "text.reset" || event.type === "message") {
      this.#drafts.get(event.runId)?.delete(event.branch);
    }
  }

  async #replay(thread: ThreadKey, runId: string, after: number): ReturnType<Feed["replay"]> {
    const events: RunEvent[] = [];
    const run = await readRun(this.log, thread, runId, (entry, soFar) => {
      const event = entry.seq > after && eventOf(entry, soFar, thread.threadId);
      if (event) events.push(event);
    });
    return { events, hasStopped: !run || run.isOver || run.status === "interrupted" };
  }
}
