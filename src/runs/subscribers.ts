import type { RunEvent } from "../core/events.ts";
import type { ThreadKey, ThreadLog } from "../core/log.ts";
import { eventOf, readRun } from "./reply.ts";
import { type Feed, Subscription } from "./subscription.ts";

type Listener = (event: RunEvent) => void;
type Delta = Extract<RunEvent, { type: "text.delta" }>;

/** Who is listening to which run. Runs neither know nor care whether anyone is. */
export class Subscribers {
  readonly #listeners = new Map<string, Set<Listener>>();
  readonly #subscriptions = new Set<Subscription>();
  /** For each run and branch, the text since its last message, as one delta. */
  readonly #drafts = new Map<string, Map<string, Delta>>();

  constructor(private readonly log: ThreadLog) {}

  publish(event: RunEvent): void {
    this.#keepDraft(event);
    for (const listener of this.#listeners.get(event.runId) ?? []) listener(event);
  }

  /** Returns the function that stops it. */
  listen(runId: string, listener: Listener): () => void {
    const listeners = this.#listeners.get(runId) ?? new Set();
    this.#listeners.set(runId, listeners.add(listener));
    return () => {
      if (listeners.delete(listener) && listeners.size === 0) this.#listeners.delete(runId);
    };
  }

  /** The run's events after the sequence number `after`. `isBehind` says that the log may already hold some. */
  subscribe(thread: ThreadKey, runId: string, after = 0, isBehind = false): Subscription {
    const feed: Feed = {
      replay: (from) => this.#replay(thread, runId, from),
      textSoFar: () =>
        [...(this.#drafts.get(runId)?.values() ?? [])].flatMap(({ text, ...where }): RunEvent[] => [
          { ...where, type: "text.reset" },
          { ...where, text },
        ]),
      detach: () => {
        stop();
        this.#subscriptions.delete(subscription);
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

  forgetText(runId: string): void {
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
