import type { RunEvent } from "../core/events.ts";
import type { ThreadKey, ThreadLog } from "../core/log.ts";
import type { ThreadAccess } from "../core/thread.ts";
import { waitAtMost } from "../util/abort.ts";
import { eventOf, readRun } from "./reply.ts";
import { type Feed, Subscription } from "./subscription.ts";
import type { ThreadHandle } from "./thread-cache.ts";

type Listener = (event: RunEvent) => void;
type Delta = Extract<RunEvent, { type: "text.delta" }>;

/** Throws if a subscriber may no longer read the thread. */
export type AccessCheck = (thread: ThreadAccess) => void;

export interface SubscribeOptions {
  /** Events up to this sequence number are left out. */
  after?: number;
  /** Whether the log may already hold later events. */
  isBehind?: boolean;
  checkAccess?: AccessCheck;
}

/** How long to wait for another replica's streamed text. A replica that has streamed none sends nothing. */
const PEER_TEXT_MS = 200;

/** Passes each run's events to its listeners. A run behaves the same whether or not it has any. */
export class Subscribers {
  readonly #listeners = new Map<string, Set<Listener>>();
  readonly #subscriptions = new Map<Subscription, { tenant: string; checkAccess?: AccessCheck }>();
  /** For each run and branch, the text that was streamed since its last message, as one delta. */
  readonly #partialText = new Map<string, Map<string, Delta>>();
  /** The runs whose partial text came from another process. That text is kept only while someone here listens. */
  readonly #foreign = new Set<string>();
  #onNoneLeft: (() => void) | undefined;

  /** Set in a cluster, where another process may execute the run. */
  watch: ((thread: ThreadKey, isBehind: boolean) => ThreadHandle) | undefined;

  constructor(private readonly log: ThreadLog) {}

  publish(event: RunEvent): void {
    // Text that remains when a run starts was cut off by a crash, and the model will write it again.
    if (event.type === "run.started") this.forgetText(event.runId);
    this.#keepPartialText(event);
    for (const listener of this.#listeners.get(event.runId) ?? []) listener(event);
  }

  /** Publishes a live event of a run that another process executes. */
  passOn(event: RunEvent): void {
    this.#foreign.add(event.runId);
    this.publish(event);
  }

  isFollowed(runId: string): boolean {
    return this.#listeners.has(runId);
  }

  /** Calls `listener` with each event of the run, until the returned function is called. */
  listen(runId: string, listener: Listener): () => void {
    const listeners = this.#listeners.get(runId) ?? new Set();
    this.#listeners.set(runId, listeners.add(listener));
    return () => {
      if (!listeners.delete(listener) || listeners.size > 0) return;
      this.#listeners.delete(runId);
      if (this.#foreign.has(runId)) this.forgetText(runId);
    };
  }

  /** The run's events, until it ends or pauses. */
  subscribe(thread: ThreadKey, runId: string, options: SubscribeOptions = {}): Subscription {
    const { after = 0, isBehind = false, checkAccess } = options;
    const watch = this.watch?.(thread, isBehind);
    const feed: Feed = {
      replay: async (from) => {
        await watch?.ready;
        // Another replica may have closed the thread before this one began to watch it.
        if (watch?.thread.state.owner !== undefined) checkAccess?.(watch.thread.state);
        const replayed = await this.#replay(thread, runId, from);
        // Entries that a peer has not announced yet are left for later, so that they follow its earlier live events.
        const events = replayed.events.filter(({ seq = 0 }) => !watch || seq <= watch.thread.state.seq);
        return { events, hasStopped: replayed.hasStopped && events.length === replayed.events.length };
      },
      textSoFar: () =>
        this.partialTextOf(runId).flatMap(({ text, ...where }): RunEvent[] => [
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
    this.#subscriptions.set(subscription, { tenant: thread.tenant, checkAccess });
    return subscription;
  }

  /** Ends the subscriptions of those who may no longer read the thread. */
  checkAccess({ tenant, threadId }: ThreadKey, thread: ThreadAccess): void {
    for (const [subscription, subscriber] of this.#subscriptions) {
      try {
        if (subscription.threadId === threadId && subscriber.tenant === tenant) subscriber.checkAccess?.(thread);
      } catch (error) {
        subscription.revoke(error);
      }
    }
  }

  /** Ends the subscriptions of one run, or of all, with an error. */
  fail(errorFor: (subscription: Subscription) => unknown, runId?: string): void {
    for (const subscription of this.#subscriptions.keys()) {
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
  partialTextOf(runId: string): Delta[] {
    return [...(this.#partialText.get(runId)?.values() ?? [])];
  }

  /**
   * Fetches the partial text of a run that another replica may execute. It is kept until the returned function is
   * called.
   */
  async gatherText(thread: ThreadKey, runId: string): Promise<(() => void) | undefined> {
    if (!this.watch || this.isFollowed(runId) || this.partialTextOf(runId).length > 0) return undefined;
    const subscription = this.subscribe(thread, runId, { isBehind: true });
    let stop = (): void => {};
    const heard = new Promise((resolve) => {
      stop = this.listen(runId, resolve);
    });
    await waitAtMost(heard, PEER_TEXT_MS);
    stop();
    return () => subscription.close();
  }

  /** Sends `text.reset` for streamed text that will never become a message. */
  forgetText(runId: string): void {
    for (const { text: _text, ...where } of this.partialTextOf(runId)) this.publish({ ...where, type: "text.reset" });
    this.#foreign.delete(runId);
    this.#partialText.delete(runId);
  }

  #keepPartialText(event: RunEvent): void {
    if (event.type === "text.delta") {
      const byBranch = this.#partialText.get(event.runId) ?? new Map<string, Delta>();
      const text = (byBranch.get(event.branch)?.text ?? "") + event.text;
      this.#partialText.set(event.runId, byBranch.set(event.branch, { ...event, text }));
    } else if (event.type === "text.reset" || event.type === "message") {
      this.#partialText.get(event.runId)?.delete(event.branch);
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
