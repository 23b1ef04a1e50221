import { BelayError, badField, hasCode, messageOf } from "../core/errors.ts";
import type { Reply } from "../core/events.ts";
import type { NewEntry, ThreadFact, ThreadKey } from "../core/log.ts";
import type { RunSummary, Store } from "../core/store.ts";
import type { ThreadAccess } from "../core/thread.ts";
import { newId } from "../util/ids.ts";
import { type Answers, acceptAnswers, expireQuestions } from "./answers.ts";
import { end, finished } from "./ending.ts";
import { Idempotency } from "./idempotency.ts";
import { replyOf } from "./reply.ts";
import type { RunRecord } from "./run-record.ts";
import { type MayTakeOver, Scheduler, type SchedulerOptions } from "./scheduler.ts";
import { RETRY_BRIEFLY } from "./store-retry.ts";
import {
  acceptanceOf,
  checkSubmission,
  endsPause,
  entriesOf,
  type Guard,
  type Submission,
  threadEntries,
} from "./submission.ts";
import type { AccessCheck, SubscribeOptions } from "./subscribers.ts";
import type { Subscription } from "./subscription.ts";
import type { Thread } from "./thread.ts";
import type { ThreadState } from "./thread-state.ts";
import type { CutOffReason } from "./unfinished.ts";

export interface RunsOptions extends SchedulerOptions {
  /** The store that holds the log. Idempotency keys, `recover`, `expire` and `delete` need its lookups. */
  store?: Store;
}

/** Throws if the thread must not be deleted. */
export type DeleteGuard = (thread: ThreadAccess & { updatedAt: string }) => void;

/** The entry point to the runs of one log. Each method writes to a thread, and the scheduler acts on what was written. */
export class Runs {
  readonly #scheduler: Scheduler;
  readonly #idempotency: Idempotency | undefined;

  constructor(private readonly options: RunsOptions) {
    this.#scheduler = new Scheduler(options);
    this.#idempotency = options.store && new Idempotency(options.store);
  }

  /** Starts or queues a run, and resolves once its input is on disk. The run goes on even if nobody listens. */
  submit(submission: Submission): Promise<Subscription> {
    const accept = (): Promise<Subscription> => this.#accept(submission);
    const repeat = async ({ threadId, id }: RunSummary): Promise<Subscription> => {
      const key = { tenant: submission.caller.tenant, threadId };
      await this.#wake(key);
      if (submission.checkAccess) await this.read(key, submission.checkAccess);
      return this.follow(key, id, { checkAccess: submission.checkAccess });
    };
    return this.#idempotency?.once(submission, accept, repeat) ?? accept();
  }

  /** Logs the answers that `choose` gives, and resumes the run as the user who started it. `choose` may throw to refuse. */
  answer(key: ThreadKey, choose: (thread: ThreadState) => Answers, checkAccess?: AccessCheck): Promise<Subscription> {
    this.throwUnlessReady();
    const decide = (state: ThreadState): NewEntry[] => {
      const entries = acceptAnswers(state, choose(state), this.options.source);
      if (entries.length === 0) throw badField("answers", "give at least one");
      const [run] = state.openRuns;
      // A run that lacks further approvals stays paused. That is logged again, so that its listeners get a reply.
      const staysPaused = run?.status === "interrupted" && entries.every(({ type }) => type === "approval");
      return staysPaused ? [...entries, finished(run, "interrupted")] : entries;
    };
    return this.#scheduler.threads.use(key, async (thread) => {
      const [{ runId = "", seq: after = 0 } = {}] = await thread.write(decide, RETRY_BRIEFLY);
      return this.#goOn(thread, runId, { after, checkAccess });
    });
  }

  /** Logs the facts that `decide` gives about the thread as a whole. It must throw if the thread neither exists nor is begun. */
  async amend(key: ThreadKey, decide: (thread: ThreadState) => ThreadFact[]): Promise<void> {
    this.throwUnlessReady();
    const entries = (state: ThreadState): NewEntry[] => threadEntries(decide(state), state);
    await this.#scheduler.threads.use(key, (thread) => thread.write(entries, RETRY_BRIEFLY));
  }

  /** Resumes the thread's open run after a crash. If the run waits for a person, the caller only gets that pause again. */
  rejoin(key: ThreadKey): Promise<Subscription> {
    return this.#scheduler.threads.use(key, async (thread) => {
      await thread.write(expireQuestions, RETRY_BRIEFLY);
      const [run] = thread.state.openRuns;
      if (!run) throw new BelayError("not_found", `thread ${key.threadId} has no open run`);
      return this.#goOn(thread, run.id, { after: run.status === "interrupted" ? run.pausedAt - 1 : thread.state.seq });
    });
  }

  /** Cancels the thread's current run, or the named one, and gives its reply. Runs that are queued behind it go on. */
  cancel(key: ThreadKey, options: { runId?: string; guard?: Guard } = {}): Promise<Reply | undefined> {
    return this.#scheduler.threads.use(key, async (thread) => {
      options.guard?.(thread.state);
      const run = thread.state.openRuns.find(({ id }) => id === (options.runId ?? id));
      if (!run) return undefined;
      await this.#cancel(thread, run, "cancelled");
      this.#scheduler.schedule(thread);
      return replyOf(run, key.threadId);
    });
  }

  /** The run's events, until it ends or pauses. */
  follow(key: ThreadKey, runId: string, options: Omit<SubscribeOptions, "isBehind"> = {}): Subscription {
    return this.#scheduler.subscribers.subscribe(key, runId, { ...options, isBehind: true });
  }

  /** Calls `look` with the current state of the thread, and gives its result. */
  read<T>(key: ThreadKey, look: (thread: ThreadState) => T): Promise<T> {
    return this.#scheduler.threads.use(key, ({ state }) => look(state));
  }

  /** Cancels the open runs, and deletes the thread. This also works on a full store, and for an unreadable thread. */
  async delete(key: ThreadKey, guard: DeleteGuard): Promise<void> {
    const { thread, ready, release } = this.#scheduler.threads.hold(key);
    try {
      await ready;
    } catch {
      release();
      const summary = await this.#store.thread(key);
      guard({ owner: summary?.user, shared: false, experts: new Set(), updatedAt: summary?.updatedAt ?? "" });
      return this.#store.deleteThread(key);
    }
    try {
      guard(thread.state);
      const known = [...thread.state.openRuns];
      await this.#cancelAll(thread).catch((error: unknown) => {
        if (!hasCode(error, "store_unavailable")) throw error;
      });
      const check = (state: ThreadState): void => {
        guard(state);
        if (state.openRuns.every((run) => known.includes(run))) return;
        throw new BelayError("thread_busy", "the thread got a new message meanwhile");
      };
      await thread.erase(check, (seq) => this.#store.deleteThread(key, seq));
    } finally {
      release();
    }
  }

  /** Schedules every open run that is neither running nor paused, such as those that a crash left behind. */
  async recover(signal: AbortSignal): Promise<void> {
    await this.#wakeEach(await this.#store.unfinishedThreads(), signal);
  }

  /** Gives each expired question its default answer, and lets its run go on. */
  async expire(signal: AbortSignal): Promise<void> {
    await this.#wakeEach(await this.#store.threadsWithExpiredQuestions(new Date().toISOString()), signal);
  }

  /** Starts to exchange events with the other replicas, if there are any. */
  join(): Promise<void> {
    return this.#scheduler.join();
  }

  /** Executes the thread's next run on this replica until it ends or pauses. Says whether another run is ready. */
  workOn(key: ThreadKey, mayTake: MayTakeOver): Promise<boolean> {
    return this.#scheduler.workOn(key, mayTake);
  }

  get runningCount(): number {
    return this.#scheduler.runningCount;
  }

  /** How many runs wait for a slot. */
  get waitingCount(): number {
    return this.#scheduler.waitingCount;
  }

  /** Counts the tenant's threads that have a run which is running here, or which a person started and waits for a slot. */
  busyThreads(tenant: string): number {
    return this.#scheduler.busyThreads(tenant);
  }

  /** Resolves once the runs of every thread that is busy now have ended or paused. */
  settled(): Promise<void> {
    return this.#scheduler.settled();
  }

  /** Throws if a new message would be refused now, because of a shutdown or a failing store. */
  throwUnlessReady(): void {
    this.#scheduler.throwUnlessReady();
  }

  /** Refuses new runs, and lets calls in flight finish for up to `drainMs`. Unfinished runs stay open in the log. */
  close(drainMs: number): Promise<void> {
    return this.#scheduler.close(drainMs);
  }

  get #store(): Store {
    if (this.options.store) return this.options.store;
    throw new BelayError("internal", "this needs a store, and these runs have only a log");
  }

  async #accept(submission: Submission): Promise<Subscription> {
    const { caller, expert, context = {}, threadId = newId("thread"), runId = newId("run") } = submission;
    const { tenant, user, roles } = caller;
    const { logger, threads, subscribers } = this.#scheduler;
    this.throwUnlessReady();
    const log = logger.child({ tenant, threadId, runId });
    const ctx = { tenant, user, roles, context, expert, threadId, runId, log };
    const accepted = await acceptanceOf(submission, ctx, this.options.source);

    const write = async (thread: Thread): Promise<Subscription> => {
      this.throwUnlessReady();
      const subscription = subscribers.subscribe(thread.key, runId, { checkAccess: submission.checkAccess });
      try {
        if (submission.onBusy === "cancel") await this.#cancelAll(thread, submission);
        await thread.write((state) => {
          checkSubmission(submission, state);
          return entriesOf(submission, accepted, state);
        }, RETRY_BRIEFLY);
        return subscription;
      } catch (error) {
        subscription.close();
        throw error;
      } finally {
        this.#scheduler.schedule(thread);
      }
    };
    return threads.use({ tenant, threadId }, write, submission.threadId === undefined);
  }

  /** `next` is the message that takes the place of the runs, if there is one. */
  async #cancelAll(thread: Thread, next?: Submission): Promise<void> {
    for (const run of [...thread.state.openRuns]) {
      const isDenied = run.status === "interrupted" && (!next || endsPause(next, run, thread.state));
      await this.#cancel(
        thread,
        run,
        isDenied ? "moved_on" : "cancelled",
        next && ((state) => checkSubmission(next, state)),
      );
    }
  }

  async #cancel(thread: Thread, run: RunRecord, cause: CutOffReason, guard?: Guard): Promise<void> {
    const { subscribers } = this.#scheduler;
    const { input } = run.main.step === 0 ? await thread.readWhole(run.accepted, "input") : run.accepted;
    const release = run.status === "running" ? await subscribers.gatherText(thread.key, run.id) : undefined;
    const decide = (state: ThreadState): NewEntry[] => {
      guard?.(state);
      if (!state.openRuns.includes(run)) return [];
      const stopped = subscribers.partialTextOf(run.id).filter(({ provisional }) => !provisional);
      // A queued run's message cannot join the thread, because the run ahead of it may have open calls.
      const first = state.openRuns[0] === run ? run.extended(input) : undefined;
      return end(run, { status: "cancelled", cause, input: first, stopped });
    };
    await thread.write(decide, RETRY_BRIEFLY).finally(release);
  }

  #goOn(thread: Thread, runId: string, options: SubscribeOptions & { after: number }): Subscription {
    const isBehind = thread.state.seq > options.after;
    const subscription = this.#scheduler.subscribers.subscribe(thread.key, runId, { ...options, isBehind });
    this.#scheduler.schedule(thread);
    return subscription;
  }

  #wake(key: ThreadKey): Promise<void> {
    return this.#scheduler.threads.use(key, async (thread) => {
      // A graph that is invoked on its own writes to the same store, but not through this copy of the thread.
      if (thread.state.openRuns[0]?.source) await thread.catchUp();
      await thread.write(expireQuestions, RETRY_BRIEFLY);
      this.#scheduler.schedule(thread);
    });
  }

  /** A thread that cannot be read or written is logged and skipped, so that the others still go on. */
  async #wakeEach(keys: ThreadKey[], signal: AbortSignal): Promise<void> {
    for (const key of keys) {
      if (signal.aborted) return;
      await this.#wake(key).catch((error: unknown) => {
        this.#scheduler.logger.warn(key, `the thread cannot go on yet: ${messageOf(error)}`);
      });
    }
  }
}
