import { setMaxListeners } from "node:events";
import { BelayError, messageOf } from "../core/errors.ts";
import type { RunEvent } from "../core/events.ts";
import type { LogEntry, RunSource, ThreadKey, ThreadLog } from "../core/log.ts";
import { type Logger, silentLogger } from "../core/logger.ts";
import type { Recipient } from "../core/notices.ts";
import { waitAtMost } from "../util/abort.ts";
import { BackgroundJobs } from "./background.ts";
import { CrashLoopGuard } from "./crash-loop-guard.ts";
import { type Environment, Execution, MAX_CRASHES, type RunSetup } from "./execution.ts";
import type { Peers } from "./peers.ts";
import type { Relay } from "./relay.ts";
import { eventOf } from "./reply.ts";
import type { RunRecord } from "./run-record.ts";
import { RunSlots, type SlotRequest } from "./run-slots.ts";
import { StoreRetries } from "./store-retry.ts";
import { Subscribers } from "./subscribers.ts";
import { type Observer, Thread } from "./thread.ts";
import { ThreadCache } from "./thread-cache.ts";
import type { ThreadState } from "./thread-state.ts";

export interface SchedulerOptions {
  log: ThreadLog;
  /** Finds what to execute a run with, each time that it starts or resumes. If it finds nothing, the run stays open. */
  resolve(run: RunRecord, key: ThreadKey): RunSetup | undefined;
  /** Marks the runs that this scheduler accepts. The service sets none, and does not execute runs that have one. */
  source?: RunSource;
  peers?: Peers;
  logger?: Logger;
  /** How long an accepted run waits for a failing store before this process gives it up. There is no limit by default. */
  storeWaitMs?: number;
  /** How many runs of one tenant may be running at once. */
  runsPerTenant?(): number;
  /** The tenant's notifiers that hear of the questions for some roles. */
  roleRecipients?(tenant: string): readonly Recipient[];
  /** Is called with each new entry of a run once it is on disk, and must not throw. `isOwn` is false for another process's. */
  observe?(entry: LogEntry, run: RunRecord, key: ThreadKey, isOwn: boolean): void;
}

/** Says whether this process may take a run, which the log may show as running in another process. */
export type MayTakeOver = (run: RunRecord, thread: ThreadState) => Promise<boolean>;

/** At shutdown without replicas, runs get this share of the drain time to end. Then they are stopped between steps. */
const GRACE_SHARE = 0.2;

/** Executes each thread's open runs, oldest first and one at a time. A new run and a crashed one take the same path. */
export class Scheduler implements Environment {
  readonly logger: Logger;
  readonly threads: ThreadCache;
  readonly subscribers: Subscribers;
  readonly background = new BackgroundJobs();
  readonly storeRetries: StoreRetries;
  readonly maxCrashes: number;
  readonly replica: string | undefined;
  isDraining = false;
  #isClosing = false;
  #relay: Relay | undefined;
  readonly #closed = new AbortController();
  /** For each busy thread, the loop that executes its runs. */
  readonly #workers = new Map<Thread, Promise<void>>();
  readonly #executions = new Map<string, Execution>();
  readonly #crashLoopGuard: CrashLoopGuard;
  readonly #slots: RunSlots;

  constructor(private readonly options: SchedulerOptions) {
    const { log, peers, source, logger = silentLogger, storeWaitMs = Infinity } = options;
    this.logger = logger;
    this.maxCrashes = peers?.maxCrashes ?? MAX_CRASHES;
    this.replica = peers?.id;
    this.subscribers = new Subscribers(log);
    const observe: Observer = (...seen) => this.#onEntry(...seen);
    const open = (key: ThreadKey): Thread =>
      new Thread(key, log, observe, () => options.roleRecipients?.(key.tenant) ?? []);
    this.threads = new ThreadCache(open, Boolean(peers ?? source));
    setMaxListeners(0, this.#closed.signal);
    this.storeRetries = new StoreRetries(log, storeWaitMs, this.#closed.signal, logger);
    this.#crashLoopGuard = new CrashLoopGuard(this.maxCrashes);
    this.#slots = new RunSlots(options.runsPerTenant ?? (() => Infinity));
  }

  async join(): Promise<void> {
    if (!this.options.peers) return;
    const { Relay } = await import("./relay.ts");
    const relay = new Relay(this.options.peers.bus, this.threads, this.subscribers, this.logger);
    this.#relay = relay;
    this.subscribers.watch = (thread, isBehind) => relay.watch(thread, isBehind);
    await relay.open();
  }

  get runningCount(): number {
    return this.#executions.size;
  }

  get waitingCount(): number {
    return this.#slots.waitingCount;
  }

  busyThreads(tenant: string): number {
    let count = 0;
    for (const { key, state } of this.#workers.keys()) {
      const [run] = state.openRuns;
      // A storm of alerts must not use up the quota of people's messages, also not with runs that another replica began.
      if (key.tenant === tenant && (!run?.accepted.trigger || this.#executions.has(run.id))) count++;
    }
    return count;
  }

  async settled(): Promise<void> {
    await Promise.all(this.#workers.values());
  }

  throwUnlessReady(): void {
    if (this.#isClosing) throw new BelayError("shutting_down", "the service is shutting down", { retryAfterMs: 1000 });
    this.storeRetries.throwIfWaiting();
  }

  publish(event: RunEvent, thread: Thread): void {
    this.subscribers.publish(event);
    this.#relay?.announce(thread, event);
  }

  /** Has this process or a replica execute the thread's next run, unless it is paused or already running. */
  schedule(thread: Thread): void {
    const { peers } = this.options;
    // A run that is running needs no dispatch. Its replica reads the new entries when it next writes to the thread.
    if (peers && this.#runnable(thread)?.status === "queued") peers.dispatch(thread.key);
    if (!peers && this.#nextRun(thread)) void this.#worker(thread);
  }

  workOn(key: ThreadKey, mayTake: MayTakeOver): Promise<boolean> {
    return this.threads.use(key, async (thread) => {
      await this.#worker(thread, mayTake);
      // The previous replica may have died after a write and before announcing it, so the thread is announced again.
      this.#relay?.announce(thread);
      return this.#runnable(thread) !== undefined;
    });
  }

  async close(drainMs: number): Promise<void> {
    const deadline = Date.now() + drainMs;
    this.#isClosing = true;
    this.#slots.review();
    if (!this.options.peers) await waitAtMost(this.settled(), drainMs * GRACE_SHARE);
    this.isDraining = true;
    await waitAtMost(this.settled(), deadline - Date.now());
    for (const execution of this.#executions.values()) execution.abort();
    await waitAtMost(this.settled(), 1000);
    // Other replicas finish the open runs, so callers who are waiting here can still get their replies.
    if (this.options.peers) await waitAtMost(this.subscribers.noneLeft(), deadline - Date.now());
    this.#closed.abort();
    this.subscribers.fail(({ threadId, runId }) => {
      const message = `the service is shutting down; run ${runId} is stored, and goes on when it is back`;
      return new BelayError("shutting_down", message, { retryAfterMs: 1000, details: { threadId, runId } });
    });
    await Promise.all([this.background.drain(deadline - Date.now()), this.#relay?.close()]);
  }

  #runnable({ state }: Thread): RunRecord | undefined {
    const [run] = state.openRuns;
    const isAnothers = run?.source !== undefined && run.source !== this.options.source;
    return isAnothers || run?.status === "interrupted" ? undefined : run;
  }

  #nextRun(thread: Thread): RunRecord | undefined {
    return this.#isClosing ? undefined : this.#runnable(thread);
  }

  #worker(thread: Thread, mayTake?: MayTakeOver): Promise<void> {
    const worker = this.#workers.get(thread) ?? this.threads.use(thread.key, () => this.#work(thread, mayTake), true);
    this.#workers.set(thread, worker);
    return worker;
  }

  async #work(thread: Thread, mayTake?: MayTakeOver): Promise<void> {
    try {
      for (let run = this.#nextRun(thread); run; run = this.#nextRun(thread)) {
        const isResolved = await this.#take(thread, run, mayTake);
        // In a cluster each run needs a new dispatch. Otherwise a replica that had lost its run would take it back.
        if (!isResolved || this.options.peers) return;
      }
    } catch (error) {
      if (this.#closed.signal.aborted) return;
      this.logger.error({ ...thread.key, err: error }, `the thread's runs stay open: ${messageOf(error)}`);
      for (const { id } of thread.state.openRuns) this.subscribers.fail(() => error, id);
    } finally {
      this.#workers.delete(thread);
    }
  }

  /** Waits until the run may start, and executes it. Gives false if `resolve` has nothing for it. */
  async #take(thread: Thread, run: RunRecord, mayTake?: MayTakeOver): Promise<boolean> {
    const { lease } = run;
    const { context = 0, input = 0 } = run.accepted.large ?? {};
    // While the run waits for a slot, it may be cancelled, or another process may take it.
    const isWanted = (): boolean => this.#nextRun(thread) === run && run.lease === lease;
    const slot: SlotRequest = {
      tenant: thread.key.tenant,
      bytes: context + input,
      isTriggered: !!run.accepted.trigger,
      isWanted,
    };
    if (!(await this.#slots.take(slot))) return true;
    try {
      await this.#crashLoopGuard.admit(run);
      if ((mayTake && !(await mayTake(run, thread.state))) || !isWanted()) return true;
      const setup = this.options.resolve(run, thread.key);
      if (!setup) return false;
      const execution = await Execution.load(thread, run, setup, this);
      if (isWanted()) await this.#perform(execution);
      return true;
    } finally {
      this.#crashLoopGuard.release(run);
      this.#slots.release(slot);
    }
  }

  async #perform(execution: Execution): Promise<void> {
    const { id } = execution.run;
    this.#executions.set(id, execution);
    try {
      await execution.perform();
    } finally {
      execution.abort();
      this.#executions.delete(id);
      this.subscribers.forgetText(id);
    }
  }

  #onEntry(entry: LogEntry, run: RunRecord | undefined, thread: Thread, isOwn: boolean): void {
    if (isOwn) {
      this.storeRetries.reset();
      this.#relay?.announce(thread);
    }
    const hasOtherExperts = entry.type === "run.accepted" && thread.state.experts.size > 1;
    if (entry.type === "thread.updated" || hasOtherExperts) this.subscribers.checkAccess(thread.key, thread.state);
    if (!run) return;
    this.options.observe?.(entry, run, thread.key, isOwn);
    if (run.crashes === 0) this.#crashLoopGuard.release(run);
    const isTakenOver = entry.type === "run.started" && !isOwn;
    if (isTakenOver || entry.type === "run.finished") this.#executions.get(run.id)?.abort();
    const isCancelled = entry.type === "run.finished" && entry.status === "cancelled";
    if (isCancelled) this.background.cancel(run.id);
    // The run may still wait for a slot here, and would hold up the next run of its thread.
    if (isCancelled || (entry.type === "run.finished" && !isOwn)) this.#slots.review();
    const event = eventOf(entry, run, thread.key.threadId);
    if (event) this.subscribers.publish(event);
  }
}
