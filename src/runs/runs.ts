import { BelayError, hasCode, messageOf } from "../core/errors.ts";
import type { Reply } from "../core/events.ts";
import type { Draft, ThreadKey } from "../core/log.ts";
import type { RunSummary, Store } from "../core/store.ts";
import { newId } from "../util/ids.ts";
import { type Answers, acceptAnswers, expireQuestions } from "./answers.ts";
import { end } from "./ending.ts";
import { Idempotency } from "./idempotency.ts";
import { replyOf } from "./reply.ts";
import type { RunRecord } from "./run-record.ts";
import { type MayTake, Scheduler, type SchedulerOptions } from "./scheduler.ts";
import { RETRY_BRIEFLY } from "./store-retry.ts";
import { acceptanceOf, checkSubmission, type Guard, makeRoom, type Submission } from "./submission.ts";
import type { Subscription } from "./subscription.ts";
import type { Thread } from "./thread.ts";
import type { ThreadState } from "./thread-state.ts";
import type { Cause } from "./unfinished.ts";

export interface RunsOptions extends SchedulerOptions {
  /** The indexes over the log. Idempotency keys, `recover`, `expire` and `delete` need them. */
  store?: Store;
}

/** Throws if the thread must not be deleted. */
export type DeleteGuard = (thread: Pick<ThreadState, "owner" | "updatedAt">) => void;

/** The one way to the runs of a log. Each change is one write to a thread, which the scheduler then acts on. */
export class Runs {
  readonly #scheduler: Scheduler;
  readonly #idempotency: Idempotency | undefined;

  constructor(private readonly options: RunsOptions) {
    this.#scheduler = new Scheduler(options);
    this.#idempotency = options.store && new Idempotency(options.store);
  }

  /** Resolves once the input is on disk. From then on the run belongs to the log, whoever listens. */
  submit(submission: Submission): Promise<Subscription> {
    const accept = (): Promise<Subscription> => this.#accept(submission);
    const repeat = async ({ threadId, id }: RunSummary): Promise<Subscription> => {
      const key = { tenant: submission.caller.tenant, threadId };
      await this.#wake(key);
      return this.follow(key, id);
    };
    return this.#idempotency?.once(submission, accept, repeat) ?? accept();
  }

  /** Logs the answers, and lets the run go on as whoever started it. `choose` may throw, as a `Guard` does. */
  answer(key: ThreadKey, choose: (thread: ThreadState) => Answers): Promise<Subscription> {
    this.throwUnlessReady();
    const { source } = this.options;
    return this.#scheduler.threads.use(key, async (thread) => {
      const decide = (state: ThreadState): Draft[] => acceptAnswers(state, choose(state), source);
      const [first] = await thread.write(decide, RETRY_BRIEFLY);
      if (first) return this.#goOn(thread, first.runId, first.seq);
      throw new BelayError("invalid_request", "answers: give at least one", { details: { field: "answers" } });
    });
  }

  /** Lets the thread's open run go on, as after a crash. If it waits for a person, that is all that the caller is told. */
  rejoin(key: ThreadKey): Promise<Subscription> {
    return this.#scheduler.threads.use(key, async (thread) => {
      await thread.write(expireQuestions, RETRY_BRIEFLY);
      const [run] = thread.state.openRuns;
      if (!run) throw new BelayError("not_found", `thread ${key.threadId} has no open run`);
      return this.#goOn(thread, run.id, run.status === "interrupted" ? run.pausedAt - 1 : thread.state.seq);
    });
  }

  /** Ends the thread's current run, or the one named. Runs queued behind it go on. Gives its reply, if there was one. */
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

  /** The run's events after the sequence number `after`, until it ends or pauses. */
  follow(key: ThreadKey, runId: string, after = 0): Subscription {
    return this.#scheduler.subscribers.subscribe(key, runId, after, true);
  }

  /** What `look` makes of the thread as it is now. */
  read<T>(key: ThreadKey, look: (thread: ThreadState) => T): Promise<T> {
    return this.#scheduler.threads.use(key, ({ state }) => look(state));
  }

  /** Cancels what is open, and deletes the thread. This works on a full store, and for a thread that cannot be read. */
  async delete(key: ThreadKey, guard: DeleteGuard): Promise<void> {
    const { thread, ready, release } = this.#scheduler.threads.hold(key);
    try {
      await ready;
    } catch {
      release();
      const summary = await this.#store.thread(key);
      guard({ owner: summary?.user, updatedAt: summary?.updatedAt ?? "" });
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

  /** Goes on with every run that can go on and is not at work, such as those that the last process left open. */
  async recover(signal: AbortSignal): Promise<void> {
    await this.#wakeEach(await this.#store.unfinishedThreads(), signal);
  }

  /** Gives each expired question its default answer, and lets its run go on. */
  async expire(signal: AbortSignal): Promise<void> {
    await this.#wakeEach(await this.#store.threadsWithExpiredQuestions(new Date().toISOString()), signal);
  }

  /** Begins to exchange events with the peers, if there are any. */
  join(): Promise<void> {
    return this.#scheduler.join();
  }

  /** For a replica whose turn it is: takes the thread's next run as far as it goes, and says whether there is more. */
  workOn(key: ThreadKey, mayTake: MayTake): Promise<boolean> {
    return this.#scheduler.workOn(key, mayTake);
  }

  get atWork(): number {
    return this.#scheduler.runsAtWork;
  }

  /** How many of the tenant's threads have a run that is at work, or waits for a slot. */
  busyThreads(tenant: string): number {
    return this.#scheduler.busyThreads(tenant);
  }

  /** Resolves once each thread that is at work now has ended or paused its runs. */
  settled(): Promise<void> {
    return this.#scheduler.settled();
  }

  /** Throws unless a message would be taken now. */
  throwUnlessReady(): void {
    this.#scheduler.throwUnlessReady();
  }

  /** Stops taking work, and lets calls in flight finish for up to `drainMs`. What is left stays open in the log. */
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
    const guard: Guard = (state) => checkSubmission(submission, state);

    const write = async (thread: Thread): Promise<Subscription> => {
      this.throwUnlessReady();
      const subscription = subscribers.subscribe(thread.key, runId);
      try {
        if (submission.onBusy === "cancel") await this.#cancelAll(thread, guard);
        await thread.write((state) => {
          guard(state);
          return [...makeRoom(submission, state), accepted];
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

  async #cancelAll(thread: Thread, guard?: Guard): Promise<void> {
    for (const run of [...thread.state.openRuns]) {
      await this.#cancel(thread, run, run.status === "interrupted" ? "moved_on" : "cancelled", guard);
    }
  }

  async #cancel(thread: Thread, run: RunRecord, cause: Cause, guard?: Guard): Promise<void> {
    const { subscribers } = this.#scheduler;
    const { input } = run.main.step === 0 ? await thread.readWhole(run.accepted, "input") : run.accepted;
    const release = run.status === "running" ? await subscribers.gatherText(thread.key, run.id) : undefined;
    const decide = (state: ThreadState): Draft[] => {
      guard?.(state);
      if (!state.openRuns.includes(run)) return [];
      const stopped = subscribers.draftsOf(run.id).filter(({ provisional }) => !provisional);
      // The message of a run that is not first in line cannot enter the thread, where calls may be open.
      return end(run, { status: "cancelled", cause, input: state.openRuns[0] === run ? input : undefined, stopped });
    };
    await thread.write(decide, RETRY_BRIEFLY).finally(release);
  }

  #goOn(thread: Thread, runId: string, after: number): Subscription {
    const subscription = this.#scheduler.subscribers.subscribe(thread.key, runId, after, thread.state.seq > after);
    this.#scheduler.schedule(thread);
    return subscription;
  }

  #wake(key: ThreadKey): Promise<void> {
    return this.#scheduler.threads.use(key, async (thread) => {
      // A graph that is invoked on the same store writes to it without this process's copy of the thread.
      if (thread.state.openRuns[0]?.source) await thread.catchUp();
      await thread.write(expireQuestions, RETRY_BRIEFLY);
      this.#scheduler.schedule(thread);
    });
  }

  /** A thread that cannot be read or written keeps no other from going on. */
  async #wakeEach(keys: ThreadKey[], signal: AbortSignal): Promise<void> {
    for (const key of keys) {
      if (signal.aborted) return;
      await this.#wake(key).catch((error: unknown) => {
        this.#scheduler.logger.warn(key, `the thread cannot go on yet: ${messageOf(error)}`);
      });
    }
  }
}
