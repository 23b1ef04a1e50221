import { setMaxListeners } from "node:events";
import { waitAtMost } from "../core/abort.ts";
import { BelayError, messageOf } from "../core/errors.ts";
import type { RunEvent } from "../core/events.ts";
import type { LogEntry, ThreadKey, ThreadLog } from "../core/log.ts";
import { type Logger, silentLogger } from "../core/logger.ts";
import { BackgroundJobs } from "./background.ts";
import { type Attachment, Execution, MAX_CRASHES, type Stage } from "./execution.ts";
import { Patience } from "./patience.ts";
import type { Peers } from "./peers.ts";
import { Quarantine } from "./quarantine.ts";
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
  /** With these, a run may be worked on anywhere, so `restore` gives it all that it has. */
  peers?: Peers;
  /** How long an accepted run waits for a failing store before this process gives it up. */
  patienceMs: number;
  /** For a run that has nothing attached, as after a restart. Without this, it borrows from a run queued behind it. */
  restore?(run: RunRecord, thread: ThreadKey): Attachment;
  /** Sees each entry that this process writes, once it is on disk. It must not throw. */
  observe?(entry: LogEntry, run: RunRecord, thread: ThreadKey): void;
}

/** On close, runs that no peer can go on with get this share of the time to end, before they are stopped between steps. */
const GRACE_SHARE = 0.2;

type Permit = (run: RunRecord, thread: Thread) => Promise<boolean>;

function nextRun({ state }: Thread): RunRecord | undefined {
  const [run] = state.openRuns;
  return run?.status === "interrupted" ? undefined : run;
}

/** Runs each thread's open runs, oldest first and one at a time. It is the same work after a message as after a crash. */
export class Scheduler implements Stage {
  readonly logger: Logger;
  readonly threads: ThreadCache;
  readonly subscribers: Subscribers;
  readonly background = new BackgroundJobs();
  readonly patience: Patience;
  readonly maxCrashes: number;
  isDraining = false;
  #isClosing = false;
  readonly #closed = new AbortController();
  readonly #drivers = new Map<Thread, Promise<void>>();
  readonly #executions = new Map<string, Execution>();
  readonly #attachments = new Map<string, Attachment>();
  readonly #quarantine: Quarantine;

  constructor(private readonly options: SchedulerOptions) {
    const { log, peers, shared = peers !== undefined } = options;
    this.logger = options.logger ?? silentLogger;
    this.maxCrashes = peers?.maxCrashes ?? MAX_CRASHES;
    this.subscribers = new Subscribers(log, peers);
    this.threads = new ThreadCache(log, (...seen) => this.#onEntry(...seen), shared);
    setMaxListeners(0, this.#closed.signal);
    this.patience = new Patience(options.patienceMs, this.#closed.signal, this.logger);
    this.#quarantine = new Quarantine(this.maxCrashes);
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
    this.patience.throwIfStalled();
  }

  attach(runId: string, attachment: Attachment): void {
    if (!this.options.peers) this.#attachments.set(runId, attachment);
  }

  detach(runId: string): void {
    this.#attachments.delete(runId);
  }

  publish(event: RunEvent, thread: Thread): void {
    this.subscribers.publish(event);
    this.options.peers?.tell(thread, event);
  }

  /** Makes sure that the thread is being worked on, if it has a run that can go on. */
  drive(thread: Thread): void {
    const { peers } = this.options;
    // Whoever has a run at work cannot end it without reading what was written meanwhile, and so needs no telling.
    if (peers && nextRun(thread)?.status === "queued") peers.dispatch(thread.key);
    if (!peers && this.#nextRun(thread)) void this.#driver(thread);
  }

  /**
   * Takes the thread's next run as far as it goes here, and says whether there is then more to do. The run, which the
   * log may show at work elsewhere, is taken only if `mayTake` says so and nobody else has taken it by then.
   */
  workOn(key: ThreadKey, mayTake: Permit): Promise<boolean> {
    return this.threads.use(key, async (thread) => {
      await this.#driver(thread, mayTake);
      // Whoever had the run before may have died between writing and telling.
      this.options.peers?.tell(thread);
      return nextRun(thread) !== undefined;
    });
  }

  /** Stops taking work, and lets calls in flight finish for up to `drainMs`. What is left stays open in the log. */
  async close(drainMs: number): Promise<void> {
    const deadline = Date.now() + drainMs;
    this.#isClosing = true;
    if (!this.options.peers) await waitAtMost(this.settled(), drainMs * GRACE_SHARE);
    this.isDraining = true;
    await waitAtMost(this.settled(), deadline - Date.now());
    for (const execution of this.#executions.values()) execution.abort();
    await waitAtMost(this.settled(), 1000);
    // Peers go on with what was left, so those who wait here can still get their replies.
    if (this.options.peers) await waitAtMost(this.subscribers.noneLeft(), deadline - Date.now());
    this.#closed.abort();
    this.subscribers.fail(({ threadId, runId }) => {
      const message = `the service is shutting down; run ${runId} is stored, and goes on when it is back`;
      return new BelayError("shutting_down", message, { retryAfterMs: 1000, details: { threadId, runId } });
    });
    await this.background.drain(deadline - Date.now());
  }

  #nextRun(thread: Thread): RunRecord | undefined {
    return this.#isClosing ? undefined : nextRun(thread);
  }

  #attachmentOf(run: RunRecord, { key, state }: Thread): Attachment | undefined {
    const own = this.#attachments.get(run.id) ?? this.options.restore?.(run, key);
    if (own) return own;
    const { expert } = run.accepted;
    const lender = state.openRuns.find(({ id }) => this.#attachments.has(id));
    if (!lender) return undefined;
    const load = lender.accepted.expert === expert ? this.#attachments.get(lender.id)?.load : undefined;
    const refuse = (): never => {
      throw new BelayError(
        "expert_changed",
        `the run was left open by "${expert}", and the thread has gone on with another graph`,
      );
    };
    return { load: load ?? refuse };
  }

  /** A thread has one driver at a time in a process. */
  #driver(thread: Thread, mayTake?: Permit): Promise<void> {
    const driver =
      this.#drivers.get(thread) ?? this.threads.use(thread.key, () => this.#workOff(thread, mayTake), true);
    this.#drivers.set(thread, driver);
    return driver;
  }

  async #workOff(thread: Thread, mayTake?: Permit): Promise<void> {
    try {
      for (let run = this.#nextRun(thread); run; run = this.#nextRun(thread)) {
        const attachment = this.#attachmentOf(run, thread);
        if (!attachment) return;
        await this.#take(thread, run, attachment, mayTake);
        // Among peers each turn must be given anew, or a process that had lost its run would take it back.
        if (this.options.peers) return;
      }
    } catch (error) {
      if (this.#closed.signal.aborted) return;
      this.logger.error({ ...thread.key, err: error }, `the thread's runs stay open: ${messageOf(error)}`);
      for (const { id } of thread.state.openRuns) this.subscribers.fail(() => error, id);
    } finally {
      this.#drivers.delete(thread);
    }
  }

  async #take(thread: Thread, run: RunRecord, attachment: Attachment, mayTake?: Permit): Promise<void> {
    const { owner } = run;
    await this.#quarantine.admit(run);
    try {
      if (mayTake && !(await mayTake(run, thread))) return;
      // While it waited, the run may have ended, or gone to another process.
      if (this.#nextRun(thread) === run && run.owner === owner) await this.#execute(thread, run, attachment);
    } finally {
      this.#quarantine.clear(run);
    }
  }

  async #execute(thread: Thread, run: RunRecord, attachment: Attachment): Promise<void> {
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

  #onEntry(entry: LogEntry, run: RunRecord, thread: Thread, isOwn: boolean): void {
    if (isOwn) {
      this.patience.relieve();
      this.options.observe?.(entry, run, thread.key);
      this.options.peers?.tell(thread);
    } else if (entry.type === "run.started") {
      this.#executions.get(run.id)?.abort();
    }
    if (run.crashes === 0) this.#quarantine.clear(run);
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
