import { setMaxListeners } from "node:events";
import { Mutex } from "async-mutex";
import { waitAtMost } from "../core/abort.ts";
import { BelayError, messageOf } from "../core/errors.ts";
import type { LogEntry, ThreadKey, ThreadLog } from "../core/log.ts";
import { type Logger, silentLogger } from "../core/logger.ts";
import type { RetryPolicy } from "../core/retry.ts";
import { BackgroundJobs } from "./background.ts";
import { type Attachment, Execution, type Stage } from "./execution.ts";
import { eventOf } from "./reply.ts";
import type { RunRecord } from "./run-record.ts";
import { Subscribers } from "./subscribers.ts";
import type { Thread } from "./thread.ts";
import { ThreadCache } from "./thread-cache.ts";

export interface SchedulerOptions {
  log: ThreadLog;
  logger?: Logger;
  /** Whether others may write to the same log. */
  shared?: boolean;
  /** How long an accepted run waits for a failing store before this process gives it up. */
  patienceMs: number;
  /** For a run that has nothing attached, as after a restart. Without this, it borrows from a run queued behind it. */
  restore?(run: RunRecord, thread: ThreadKey): Attachment;
  /** Sees each entry once it is on disk. It must not throw. */
  observe?(entry: LogEntry, run: RunRecord, thread: ThreadKey): void;
}

/** On close, runs get this share of the time to end by themselves, before they are stopped between steps. */
const GRACE_SHARE = 0.2;

/** Runs each thread's open runs, oldest first and one at a time. It is the same work after a message as after a crash. */
export class Scheduler implements Stage {
  readonly logger: Logger;
  readonly threads: ThreadCache;
  readonly subscribers: Subscribers;
  readonly background = new BackgroundJobs();
  readonly patience: RetryPolicy;
  isDraining = false;
  #isClosing = false;
  /** The store's latest failure, until a write succeeds or nobody waits for one any more. */
  #stall: { error: BelayError; until: number } | undefined;
  readonly #closed = new AbortController();
  readonly #drivers = new Map<Thread, Promise<void>>();
  readonly #executions = new Map<string, Execution>();
  readonly #attachments = new Map<string, Attachment>();
  /** Runs that were at work in more than one crash go one at a time, so that only the guilty one is failed. */
  readonly #quarantine = new Mutex();

  constructor(private readonly options: SchedulerOptions) {
    this.logger = options.logger ?? silentLogger;
    this.subscribers = new Subscribers(options.log);
    this.threads = new ThreadCache(options.log, (...seen) => this.#onEntry(...seen), options.shared ?? false);
    setMaxListeners(0, this.#closed.signal);
    this.patience = {
      retries: Infinity,
      budgetMs: options.patienceMs,
      pauseMs: 20,
      signal: this.#closed.signal,
      beforeRetry: (error) => {
        if (!this.#stall) this.logger.error({ code: error.code }, `runs are waiting for the store: ${error.message}`);
        this.#stall = { error, until: Date.now() + 5000 };
        return true;
      },
    };
  }

  get runsAtWork(): number {
    return this.#executions.size;
  }

  /** How many of the tenant's threads have a run at work. */
  busyThreads(tenant: string): number {
    let count = 0;
    for (const { key } of this.#drivers.keys()) if (key.tenant === tenant) count++;
    return count;
  }

  /** Resolves once the threads that are at work now have come to rest. */
  async settled(): Promise<void> {
    await Promise.all(this.#drivers.values());
  }

  /** Throws unless new work can be taken. */
  throwUnlessReady(): void {
    if (this.#isClosing) throw new BelayError("shutting_down", "the service is shutting down", { retryAfterMs: 1000 });
    this.throwIfStalled();
  }

  throwIfStalled(): void {
    if (!this.#stall || this.#stall.until < Date.now()) return;
    throw new BelayError("store_unavailable", this.#stall.error.message, { retryAfterMs: 1000 });
  }

  attach(runId: string, attachment: Attachment): void {
    this.#attachments.set(runId, attachment);
  }

  detach(runId: string): void {
    this.#attachments.delete(runId);
  }

  /** Makes sure that the thread is being worked on, if it has a run that can go on. */
  drive(thread: Thread): void {
    if (this.#drivers.has(thread) || !this.#nextRun(thread)) return;
    this.#drivers.set(
      thread,
      this.threads.use(thread.key, () => this.#workOff(thread)),
    );
  }

  /** Stops taking work, and lets calls in flight finish for up to `drainMs`. What is left stays open in the log. */
  async close(drainMs: number): Promise<void> {
    const deadline = Date.now() + drainMs;
    this.#isClosing = true;
    await waitAtMost(this.settled(), drainMs * GRACE_SHARE);
    this.isDraining = true;
    await waitAtMost(this.settled(), deadline - Date.now());
    for (const execution of this.#executions.values()) execution.abort();
    await waitAtMost(this.settled(), 1000);
    this.#closed.abort();
    this.subscribers.fail(({ threadId, runId }) => {
      const message = `the service is shutting down; run ${runId} is stored, and goes on when it is back`;
      return new BelayError("shutting_down", message, { retryAfterMs: 1000, details: { threadId, runId } });
    });
    await this.background.drain(deadline - Date.now());
  }

  #nextRun({ state }: Thread): RunRecord | undefined {
    const [run] = state.openRuns;
    return this.#isClosing || run?.status === "interrupted" ? undefined : run;
  }

  #attachmentOf(run: RunRecord, { key, state }: Thread): Attachment | undefined {
    const own = this.#attachments.get(run.id) ?? this.options.restore?.(run, key);
    if (own) return own;
    const lender = state.openRuns.map(({ id }) => this.#attachments.get(id)).find(Boolean);
    return lender && { load: lender.load };
  }

  async #workOff(thread: Thread): Promise<void> {
    try {
      for (let next = this.#nextRun(thread); next; next = this.#nextRun(thread)) {
        const run = next;
        const attachment = this.#attachmentOf(run, thread);
        if (!attachment) return;
        const work = (): Promise<void> => this.#execute(thread, run, attachment);
        await (run.status === "running" && run.crashes > 0 ? this.#quarantine.runExclusive(work) : work());
      }
    } catch (error) {
      if (this.#closed.signal.aborted) return;
      this.logger.error({ ...thread.key, err: error }, `the thread's runs stay open: ${messageOf(error)}`);
      for (const { id } of thread.state.openRuns) this.subscribers.fail(() => error, id);
    } finally {
      this.#drivers.delete(thread);
    }
  }

  async #execute(thread: Thread, run: RunRecord, attachment: Attachment): Promise<void> {
    if (this.#nextRun(thread) !== run) return;
    const execution = new Execution(thread, run, attachment, this);
    this.#executions.set(run.id, execution);
    try {
      await execution.perform();
    } finally {
      execution.abort();
      this.#executions.delete(run.id);
      this.subscribers.forgetText(run.id);
    }
  }

  #onEntry(entry: LogEntry, run: RunRecord, thread: Thread): void {
    this.#stall = undefined;
    this.options.observe?.(entry, run, thread.key);
    if (entry.type === "run.finished") {
      const execution = this.#executions.get(run.id);
      execution?.abort();
      this.#attachments.get(run.id)?.onStop?.(thread.state.history, execution?.failure);
      if (entry.status === "cancelled") this.background.cancel(run.id);
      if (run.isOver) this.detach(run.id);
    }
    const event = eventOf(entry, run, thread.key.threadId);
    if (event) this.subscribers.publish(event);
  }
}
