import { setMaxListeners } from "node:events";
import { BelayError, messageOf } from "../core/errors.ts";
import type { RunEvent } from "../core/events.ts";
import type { LogEntry, RunSource, ThreadKey, ThreadLog } from "../core/log.ts";
import { type Logger, silentLogger } from "../core/logger.ts";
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
import type { Thread } from "./thread.ts";
import { ThreadCache } from "./thread-cache.ts";
import type { ThreadState } from "./thread-state.ts";

export interface SchedulerOptions {
  log: ThreadLog;
  /** Gives what a run is executed with, each time that it starts or resumes. With nothing, the run stays as it is. */
  resolve(run: RunRecord, key: ThreadKey): RunSetup | undefined;
  /** Missing for the service, which leaves the runs of any other source alone. */
  source?: RunSource;
  peers?: Peers;
  logger?: Logger;
  /** How long an accepted run waits for a failing store before this process gives it up. For ever, if not given. */
  storeWaitMs?: number;
  /** How many runs of one tenant may be at work at once. */
  runsPerTenant?(): number;
  /** Sees each new entry once it is on disk. `isOwn` is false if another process wrote it. It must not throw. */
  observe?(entry: LogEntry, run: RunRecord, key: ThreadKey, isOwn: boolean): void;
}

/** Says whether this process may take a run that the log may show at work in another. */
export type MayTake = (run: RunRecord, thread: ThreadState) => Promise<boolean>;

/** On close, runs that no peer can go on with get this share of the time to end, before they are stopped between steps. */
const GRACE_SHARE = 0.2;

/** Runs each thread's open runs, oldest first and one at a time. It is the same work after a message as after a crash. */
export class Scheduler implements Environment {
  readonly logger: Logger;
  readonly threads: ThreadCache;
  readonly subscribers: Subscribers;
  readonly background = new BackgroundJobs();
  readonly storeRetries: StoreRetries;
  readonly maxCrashes: number;
  isDraining = false;
  #isClosing = false;
  #relay: Relay | undefined;
  readonly #closed = new AbortController();
  /** The loop that works through a thread's runs, for each thread that has one. */
  readonly #workers = new Map<Thread, Promise<void>>();
  readonly #executions = new Map<string, Execution>();
  readonly #crashLoopGuard: CrashLoopGuard;
  readonly #slots: RunSlots;

  constructor(private readonly options: SchedulerOptions) {
    const { log, peers, source, logger = silentLogger, storeWaitMs = Infinity } = options;
    this.logger = logger;
    this.maxCrashes = peers?.maxCrashes ?? MAX_CRASHES;
    this.subscribers = new Subscribers(log);
    this.threads = new ThreadCache(log, (...seen) => this.#onEntry(...seen), Boolean(peers ?? source));
    setMaxListeners(0, this.#closed.signal);
    this.storeRetries = new StoreRetries(log, storeWaitMs, this.#closed.signal, logger);
    this.#crashLoopGuard = new CrashLoopGuard(this.maxCrashes);
    this.#slots = new RunSlots(options.runsPerTenant ?? (() => Infinity));
  }

  /** Begins to exchange events with the peers, if there are any. */
  async join(): Promise<void> {
    if (!this.options.peers) return;
    const { Relay } = await import("./relay.ts");
    const relay = new Relay(this.options.peers.bus, this.threads, this.subscribers, this.logger);
    this.#relay = relay;
    this.subscribers.watch = (thread, isBehind) => relay.watch(thread, isBehind);
    await relay.open();
  }

  get runsAtWork(): number {
    return this.#executions.size;
  }

  /** How many of the tenant's threads have a run that is at work, or waits for a slot. */
  busyThreads(tenant: string): number {
    let count = 0;
    for (const { key } of this.#workers.keys()) if (key.tenant === tenant) count++;
    return count;
  }

  /** Resolves once each thread that is at work now has ended or paused its runs. */
  async settled(): Promise<void> {
    await Promise.all(this.#workers.values());
  }

  /** Throws unless new work can be taken. */
  throwUnlessReady(): void {
    if (this.#isClosing) throw new BelayError("shutting_down", "the service is shutting down", { retryAfterMs: 1000 });
    this.storeRetries.throwIfWaiting();
  }

  publish(event: RunEvent, thread: Thread): void {
    this.subscribers.publish(event);
    this.#relay?.tell(thread, event);
  }

  /** Makes sure that the thread is being worked on, if it has a run that can go on. */
  schedule(thread: Thread): void {
    const { peers } = this.options;
    // A running run needs no dispatch: the write that ends it makes its replica read the new entries.
    if (peers && this.#runnable(thread)?.status === "queued") peers.dispatch(thread.key);
    if (!peers && this.#nextRun(thread)) void this.#worker(thread);
  }

  /** Takes the thread's next run as far as it goes here, and says whether there is then more to do. */
  workOn(key: ThreadKey, mayTake: MayTake): Promise<boolean> {
    return this.threads.use(key, async (thread) => {
      await this.#worker(thread, mayTake);
      // The replica that had the run before may have died after a write, and before it told the others.
      this.#relay?.tell(thread);
      return this.#runnable(thread) !== undefined;
    });
  }

  /** Stops taking work, and lets calls in flight finish for up to `drainMs`. What is left stays open in the log. */
  async close(drainMs: number): Promise<void> {
    const deadline = Date.now() + drainMs;
    this.#isClosing = true;
    this.#slots.review();
    if (!this.options.peers) await waitAtMost(this.settled(), drainMs * GRACE_SHARE);
    this.isDraining = true;
    await waitAtMost(this.settled(), deadline - Date.now());
    for (const execution of this.#executions.values()) execution.abort();
    await waitAtMost(this.settled(), 1000);
    // Peers go on with what was left, so callers who wait here can still get their replies.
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

  #worker(thread: Thread, mayTake?: MayTake): Promise<void> {
    const worker = this.#workers.get(thread) ?? this.threads.use(thread.key, () => this.#work(thread, mayTake), true);
    this.#workers.set(thread, worker);
    return worker;
  }

  async #work(thread: Thread, mayTake?: MayTake): Promise<void> {
    try {
      for (let run = this.#nextRun(thread); run; run = this.#nextRun(thread)) {
        const isResolved = await this.#take(thread, run, mayTake);
        // Among peers each turn must be given anew, or a process that had lost its run would take it back.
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

  /** Waits until the run may start, and executes it. Gives false if this process has nothing to execute it with. */
  async #take(thread: Thread, run: RunRecord, mayTake?: MayTake): Promise<boolean> {
    const { owner } = run;
    const { context = 0, input = 0 } = run.accepted.large ?? {};
    // While it waits, the run may end, or go to another process.
    const isWanted = (): boolean => this.#nextRun(thread) === run && run.owner === owner;
    const slot: SlotRequest = { tenant: thread.key.tenant, bytes: context + input, isWanted };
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

  #onEntry(entry: LogEntry, run: RunRecord, thread: Thread, isOwn: boolean): void {
    this.options.observe?.(entry, run, thread.key, isOwn);
    if (isOwn) {
      this.storeRetries.reset();
      this.#relay?.tell(thread);
    }
    if (run.crashes === 0) this.#crashLoopGuard.release(run);
    const isTakenOver = entry.type === "run.started" && !isOwn;
    if (isTakenOver || entry.type === "run.finished") this.#executions.get(run.id)?.abort();
    if (entry.type === "run.finished" && entry.status === "cancelled") {
      this.background.cancel(run.id);
      this.#slots.review();
    }
    const event = eventOf(entry, run, thread.key.threadId);
    if (event) this.subscribers.publish(event);
  }
}
