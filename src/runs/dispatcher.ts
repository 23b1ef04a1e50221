import type { CallerContext, Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import { MAIN_BRANCH, type Reply } from "../core/events.ts";
import { newId } from "../core/ids.ts";
import type { JsonObject } from "../core/json.ts";
import type { Draft, FactOf, ThreadKey } from "../core/log.ts";
import type { RunInput } from "../core/middleware.ts";
import type { RetryPolicy } from "../core/retry.ts";
import { type Answers, acceptAnswers, expireQuestions } from "./answers.ts";
import { end } from "./ending.ts";
import type { Attachment } from "./execution.ts";
import { replyOf } from "./reply.ts";
import type { RunRecord } from "./run-record.ts";
import { Scheduler, type SchedulerOptions } from "./scheduler.ts";
import type { Subscription } from "./subscription.ts";
import type { Thread } from "./thread.ts";
import type { ThreadState } from "./thread-state.ts";
import type { Cause } from "./unfinished.ts";

/** A caller is told soon that the store is failing; only runs that were already accepted wait for it. */
const BRIEFLY: RetryPolicy = { retries: 2, budgetMs: 1000, pauseMs: 20 };

/** Throws if the caller may not do this to the thread. It is asked at the moment of the write. */
export type Guard = (thread: ThreadState) => void;

export interface Submission extends Pick<FactOf<"run.accepted">, "idempotency" | "sealedToken"> {
  caller: Identity;
  expert: string;
  input: RunInput;
  threadId?: string;
  context?: JsonObject;
  /** If the thread has a run at work: wait behind it (the default), refuse, or cancel it. */
  onBusy?: "queue" | "reject" | "cancel";
  attachment: Attachment;
  guard?: Guard;
}

/** What callers can do to runs. Each of these is one write to the log, which the scheduler then acts on. */
export class Dispatcher {
  readonly scheduler: Scheduler;

  constructor(options: SchedulerOptions) {
    this.scheduler = new Scheduler(options);
  }

  /** Resolves once the input is on disk. From then on the run belongs to the log, whoever listens. */
  async submit(submission: Submission): Promise<Subscription> {
    const { caller, expert, context = {}, threadId = newId("thread"), idempotency, sealedToken } = submission;
    const { tenant, user, roles } = caller;
    const runId = newId("run");
    this.scheduler.throwUnlessReady();
    const log = this.scheduler.logger.child({ tenant, threadId, runId });
    const ctx: CallerContext = { tenant, user, roles, context, expert, threadId, runId, log };
    const program = await submission.attachment.load();
    const input = await program.accept(submission.input, ctx);
    const accepted: Draft = {
      type: "run.accepted",
      runId,
      branch: MAIN_BRANCH,
      expert,
      user,
      roles,
      context,
      input,
      idempotency,
      sealedToken,
    };

    const accept = async (thread: Thread): Promise<Subscription> => {
      this.scheduler.throwUnlessReady();
      const subscription = this.scheduler.subscribers.subscribe(thread.key, runId);
      this.scheduler.attach(runId, submission.attachment);
      try {
        await this.#makeRoom(thread, submission, accepted);
      } catch (error) {
        subscription.close();
        this.scheduler.detach(runId);
        throw error;
      } finally {
        this.scheduler.drive(thread);
      }
      return subscription;
    };
    return this.scheduler.threads.use({ tenant, threadId }, accept, submission.threadId === undefined);
  }

  /**
   * Logs the answers, and lets the run go on as whoever started it. `choose` may throw, as a `Guard` does. A token that
   * `reseal` gives for the run is logged with them, and takes the place of the one that it was accepted with.
   */
  answer(
    key: ThreadKey,
    choose: (thread: ThreadState) => Answers,
    attach: (run: RunRecord) => Attachment | undefined,
    reseal?: (run: RunRecord) => string | undefined,
  ): Promise<Subscription> {
    this.scheduler.throwUnlessReady();
    const decide = (state: ThreadState): Draft[] => {
      const answers = acceptAnswers(state, choose(state));
      const sealedToken = state.openRuns[0] && reseal?.(state.openRuns[0]);
      return answers.map((answer) => ({ ...answer, sealedToken }));
    };
    return this.scheduler.threads.use(key, async (thread) => {
      const [first] = await thread.write(decide, BRIEFLY);
      if (!first)
        throw new BelayError("invalid_request", "answers: give at least one", { details: { field: "answers" } });
      const [run] = thread.state.openRuns;
      return this.#goOn(thread, first.runId, first.seq, run?.id === first.runId ? attach(run) : undefined);
    });
  }

  /** Lets the thread's open run go on if it can, as after a crash, first giving expired questions their default. */
  wake(key: ThreadKey): Promise<void> {
    return this.scheduler.threads.use(key, async (thread) => {
      await thread.write(expireQuestions, BRIEFLY);
      this.scheduler.drive(thread);
    });
  }

  /** As `wake`, for a caller who wants to follow the run. If it waits for a person, that is all that they are told. */
  rejoin(key: ThreadKey, attachment: Attachment): Promise<Subscription> {
    return this.scheduler.threads.use(key, async (thread) => {
      await thread.write(expireQuestions, BRIEFLY);
      const [run] = thread.state.openRuns;
      if (!run) throw new BelayError("not_found", `thread ${key.threadId} has no open run`);
      return this.#goOn(thread, run.id, run.status === "interrupted" ? run.pausedAt - 1 : thread.state.seq, attachment);
    });
  }

  /** Ends the thread's current run, or the one named. Runs queued behind it go on. Gives its reply, if there was one. */
  cancel(key: ThreadKey, options: { runId?: string; guard?: Guard } = {}): Promise<Reply | undefined> {
    this.scheduler.patience.throwIfStalled();
    return this.scheduler.threads.use(key, async (thread) => {
      options.guard?.(thread.state);
      const run = thread.state.openRuns.find(({ id }) => id === (options.runId ?? id));
      if (!run) return undefined;
      await this.#cancel(thread, run, "cancelled");
      this.scheduler.drive(thread);
      return replyOf(run, key.threadId);
    });
  }

  /** Cancels what is open, unless `guard` throws, and has `remove` delete the log. */
  erase(key: ThreadKey, guard: Guard, remove: (seq: number) => Promise<void>): Promise<void> {
    this.scheduler.patience.throwIfStalled();
    return this.scheduler.threads.use(key, async (thread) => {
      await this.#cancelAll(thread, guard);
      await thread.erase((state) => {
        guard(state);
        if (state.openRuns.length > 0) throw new BelayError("thread_busy", "the thread got a new message meanwhile");
      }, remove);
    });
  }

  /** Logs `accepted`, after ending whatever it displaces. */
  async #makeRoom(thread: Thread, { onBusy, guard }: Submission, accepted: Draft): Promise<void> {
    if (onBusy === "cancel") await this.#cancelAll(thread, guard);
    await thread.write((state) => {
      guard?.(state);
      const [first] = state.openRuns;
      const expired = expireQuestions(state);
      const paused = first?.status === "interrupted" && expired.length < first.pending.length ? first : undefined;
      if (onBusy === "reject" && state.openRuns.length > (paused ? 1 : 0)) {
        throw new BelayError("thread_busy", `thread ${thread.key.threadId} is busy, and onBusy is "reject"`);
      }
      return paused ? [...end(paused, { status: "cancelled", cause: "moved_on" }), accepted] : [...expired, accepted];
    }, BRIEFLY);
  }

  async #cancelAll(thread: Thread, guard: Guard | undefined): Promise<void> {
    for (const run of [...thread.state.openRuns]) {
      await this.#cancel(thread, run, run.status === "interrupted" ? "moved_on" : "cancelled", guard);
    }
  }

  async #cancel(thread: Thread, run: RunRecord, cause: Cause, guard?: Guard): Promise<void> {
    const { subscribers } = this.scheduler;
    const release = run.status === "running" ? await subscribers.gatherText(thread.key, run.id) : undefined;
    const decide = (state: ThreadState): Draft[] => {
      guard?.(state);
      if (!state.openRuns.includes(run)) return [];
      const stopped = subscribers.draftsOf(run.id).filter(({ provisional }) => !provisional);
      // The message of a run that is not first in line cannot enter the thread, where calls may be open.
      return end(run, { status: "cancelled", cause, keepInput: state.openRuns[0] === run, stopped });
    };
    await thread.write(decide, BRIEFLY).finally(release);
  }

  #goOn(thread: Thread, runId: string, after: number, attachment: Attachment | undefined): Subscription {
    if (attachment) this.scheduler.attach(runId, attachment);
    const subscription = this.scheduler.subscribers.subscribe(thread.key, runId, after, thread.state.seq > after);
    this.scheduler.drive(thread);
    return subscription;
  }
}
