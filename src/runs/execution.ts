import { setMaxListeners } from "node:events";
import { type Background, type CallerContext, Stopped } from "../core/context.ts";
import { BelayError, coded } from "../core/errors.ts";
import { type LiveEvent, MAIN_BRANCH, type RunEvent, type StartReason } from "../core/events.ts";
import type { Gap } from "../core/gap.ts";
import type { Draft, EntryOf } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import type { RunInput, RunResult } from "../core/middleware.ts";
import type { ToolSource } from "../core/tool.ts";
import type { JsonObject } from "../util/json.ts";
import { retry } from "../util/retry.ts";
import { takingTurns } from "../util/turns.ts";
import type { BackgroundJobs } from "./background.ts";
import { type Ending, end, finished } from "./ending.ts";
import type { RunRecord } from "./run-record.ts";
import type { StoreRetries } from "./store-retry.ts";
import type { Subscribers } from "./subscribers.ts";
import type { Thread } from "./thread.ts";
import type { ThreadState } from "./thread-state.ts";

/** A run that has taken the process down this often in a row, with no progress between, is failed. */
export const MAX_CRASHES = 4;

/** What a run executes: a graph, inside its middleware. */
export interface Program {
  /** Checks the input before it is stored, and gives what to store. */
  accept(input: RunInput, ctx: CallerContext): Promise<RunInput>;
  /** Takes the run as far as it can go, from wherever its log says that it stands. */
  run(execution: Execution, reason: StartReason): Promise<RunResult["status"]>;
}

/** What a run is executed with, beyond its log. */
export interface RunSetup {
  program: Pick<Program, "run">;
  /** The token of whoever started the run, for servers with `forward` authentication. */
  callerToken?: string;
  /** Offered beside the program's own. */
  tools?: ToolSource;
  /** Whether listeners get the whole state after each step. */
  snapshots?: boolean;
  /** Gets the error that fails the run, which has a cause that the log does not keep. */
  onFailure?(failure: BelayError): void;
}

/** The setup of a run that cannot go on. It fails with `error`, and its calls are closed. */
export function failingWith(error: BelayError): RunSetup {
  return { program: { run: () => Promise.reject(error) } };
}

/** What all executions of a process share. */
export interface Environment {
  readonly subscribers: Subscribers;
  readonly background: BackgroundJobs;
  readonly logger: Logger;
  readonly storeRetries: StoreRetries;
  /** Set once the process is about to end: work in flight may finish, but none begins. */
  readonly isDraining: boolean;
  readonly maxCrashes: number;
  publish(event: RunEvent, thread: Thread): void;
}

const STOPPED = new Stopped();

/** One stretch of work on a run by this process, from its start or resume to its end or next pause. */
export class Execution {
  readonly caller: CallerContext;
  readonly background: Background;
  /** The task that has taken each call, and whether it is at work on it. */
  readonly claims = new Map<string, { task: string; isAtWork: boolean }>();
  /** The run's, with those that are not yet on disk. */
  readonly gaps: Gap[];
  readonly #controller = new AbortController();
  readonly signal: AbortSignal = this.#controller.signal;
  #lease = -1;
  readonly #notes: Draft[] = [];
  /** Keeps this execution's writes in order, also while one of them waits for the store. */
  readonly #inOrder = takingTurns();

  private constructor(
    readonly thread: Thread,
    readonly run: RunRecord,
    readonly setup: RunSetup,
    readonly environment: Environment,
    readonly input: RunInput,
    context: JsonObject,
  ) {
    const { user, roles, expert } = run.accepted;
    const { tenant, threadId } = thread.key;
    const log = environment.logger.child({ tenant, threadId, runId: run.id });
    this.caller = { tenant, user, roles, context, expert, threadId, runId: run.id, log };
    this.background = environment.background.of(run.id, log);
    this.gaps = [...run.gaps];
    setMaxListeners(0, this.signal);
  }

  /** Reads what the run needs and the thread does not keep in memory: a large request, and recent images. */
  static async load(thread: Thread, run: RunRecord, setup: RunSetup, environment: Environment): Promise<Execution> {
    const read = async (): Promise<EntryOf<"run.accepted">> => {
      await thread.state.history.images.load((result) => thread.readWhole(result, "images"));
      return thread.readWhole(run.accepted, "input", "context");
    };
    const { input = {}, context = {} } = await retry(read, environment.storeRetries.policy());
    return new Execution(thread, run, setup, environment, input, context);
  }

  /** Claims the run, runs its program, and logs how that ended. Throws only if the store will not take it. */
  async perform(): Promise<void> {
    const reason = await this.#claim();
    if (!reason) return;
    let outcome: RunResult["status"] | Ending;
    try {
      if (this.run.crashes >= this.environment.maxCrashes) {
        throw new BelayError(
          "crash_loop",
          `the process died ${this.run.crashes} times in a row at this point of the run`,
        );
      }
      this.thread.state.throwIfTooLarge();
      outcome = await this.setup.program.run(this, reason);
    } catch (error) {
      outcome = error instanceof Stopped || this.signal.aborted ? "suspended" : this.#failed(error);
    }
    await this.flush();
    await this.#writeIfOurs(() => this.#conclusion(outcome));
    this.abort();
  }

  /** Throws `Stopped` if the run has ended or changed hands, or if `decide` gives nothing when the write's turn comes. */
  async record(decide: () => Draft[] | undefined): Promise<void> {
    if (!(await this.#writeIfOurs(decide))) throw STOPPED;
  }

  /** Logs `draft` with the next write, or with one of its own if it is `urgent` and no other comes first. */
  note(draft: Draft, urgent = false): void {
    this.#notes.push(draft);
    if (urgent) queueMicrotask(() => void this.flush());
  }

  /** A gap is listed once; so is an outage, however many steps find it and however its error is worded. */
  noteGap(gap: Gap): void {
    const identify = ({ kind, server, tool, reason }: Gap): string =>
      JSON.stringify(kind === "server_down" ? server : [server, tool, reason]);
    if (this.gaps.map(identify).includes(identify(gap))) return;
    this.gaps.push(gap);
    this.note({ type: "gap", gap, runId: this.run.id, branch: MAIN_BRANCH }, true);
  }

  /** Never throws: notes are not worth failing a run for. */
  async flush(): Promise<void> {
    if (this.#notes.length > 0) await this.#writeIfOurs(() => []).catch(() => {});
  }

  publish(branch: string, event: LiveEvent): void {
    if (this.signal.aborted) return;
    const { threadId, runId } = this.caller;
    this.environment.publish({ ...event, threadId, runId, branch, time: new Date().toISOString() }, this.thread);
  }

  /** Ends the run from inside, because a person has said that it must not go on. */
  async decline(): Promise<never> {
    await this.#writeIfOurs(() => end(this.run, { status: "cancelled", cause: "refused" }));
    throw STOPPED;
  }

  abort(): void {
    this.#controller.abort(STOPPED);
  }

  /** Gives nothing if the run has ended, paused or been claimed by another process meanwhile. */
  async #claim(): Promise<StartReason | undefined> {
    const { run } = this;
    const { owner } = run;
    const reason = run.main.step === 0 ? "start" : run.hasNewAnswers ? "resume" : "recover";
    const [started] = await this.thread.write(
      (state) =>
        state.openRuns[0] === run && run.status !== "interrupted" && run.owner === owner
          ? [{ type: "run.started", reason, runId: run.id, branch: MAIN_BRANCH }]
          : [],
      this.environment.storeRetries.policy(),
    );
    this.#lease = started?.seq ?? -1;
    return started && reason;
  }

  /** Says whether the run was still ours, and `decide` gave something to write. Notes go along. */
  #writeIfOurs(decide: () => Draft[] | undefined): Promise<boolean> {
    return this.#inOrder(async () => {
      const notes = this.#notes.splice(0);
      let isWanted = false;
      const withNotes = ({ openRuns: [run] }: ThreadState): Draft[] => {
        const isOurs = run === this.run && run.owner === this.#lease && run.status === "running";
        if (!isOurs) this.abort();
        const drafts = isOurs ? decide() : undefined;
        isWanted = drafts !== undefined;
        return isOurs ? [...notes, ...(drafts ?? [])] : [];
      };
      await this.thread.write(withNotes, this.environment.storeRetries.policy());
      return isWanted;
    });
  }

  #failed(error: unknown): Ending {
    const failure = coded(error, "node_failed", "the run failed");
    const { code, message, cause } = failure;
    this.setup.onFailure?.(failure);
    this.caller.log.warn({ code, err: code === "node_failed" ? cause : undefined }, message);
    const { input } = this;
    return { status: "failed", cause: code === "step_limit" ? code : "failed", error: { code, message }, input };
  }

  #conclusion(outcome: RunResult["status"] | Ending): Draft[] {
    const { run } = this;
    if (typeof outcome === "object") return end(run, outcome);
    if (outcome === "completed" || outcome === "cancelled") {
      return end(run, { status: outcome, cause: outcome === "completed" ? "skipped" : outcome, input: this.input });
    }
    // An answer that came while other calls were still at work is acted on at once.
    const goesOn = outcome === "interrupted" ? run.hasNewAnswers : this.signal.aborted || this.environment.isDraining;
    if (goesOn) return [{ type: "run.suspended", runId: run.id, branch: MAIN_BRANCH }];
    if (outcome === "interrupted" && run.pending.length > 0) return [finished(run, outcome)];
    return end(run, this.#failed(new Error(`it was ${outcome} with nothing to wait for`)));
  }
}
