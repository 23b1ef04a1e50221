import { setMaxListeners } from "node:events";
import type { TriggerPolicy } from "../core/calls.ts";
import { type Background, type CallerContext, Stopped } from "../core/context.ts";
import { BelayError, hasCode } from "../core/errors.ts";
import { type LiveEvent, MAIN_BRANCH, type RunEvent, type StartReason } from "../core/events.ts";
import { codedFault, faultIn } from "../core/faults.ts";
import { type Gap, isOutage } from "../core/gap.ts";
import type { EntryOf, NewEntry } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import type { RunInput, RunResult } from "../core/middleware.ts";
import { hideSecrets } from "../core/secrets.ts";
import type { ToolSource } from "../core/tool.ts";
import type { JsonObject } from "../util/json.ts";
import { retry } from "../util/retry.ts";
import { serialQueue } from "../util/serial-queue.ts";
import type { BackgroundJobs } from "./background.ts";
import { type Ending, end, finished } from "./ending.ts";
import type { RunRecord } from "./run-record.ts";
import type { StoreRetries } from "./store-retry.ts";
import type { Subscribers } from "./subscribers.ts";
import type { Thread } from "./thread.ts";
import type { ThreadState } from "./thread-state.ts";

/** A run is failed if the process has crashed this often in a row without the run making progress. */
export const MAX_CRASHES = 4;

/** What a run executes: a graph, inside its middleware. */
export interface Program {
  /** Checks the input before it is stored, and gives what to store. */
  accept(input: RunInput, ctx: CallerContext): Promise<RunInput>;
  /** Executes the run from its last checkpoint until it ends or pauses. */
  run(execution: Execution, reason: StartReason): Promise<RunResult["status"]>;
}

/** What a run needs that is not in its log. */
export interface RunSetup {
  program: Pick<Program, "run">;
  /** The token of whoever started the run, for servers with `forward` authentication. */
  callerToken?: string;
  /** Counts only in a thread that a trigger began. */
  triggerPolicy?: TriggerPolicy;
  /** Tools that are offered in addition to the program's own. */
  tools?: ToolSource;
  /** Whether listeners get the whole state after each step. */
  snapshots?: boolean;
  /** Is called with the error that fails the run. The log keeps its message, but not its `cause`. */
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
  /** True once the process is shutting down. Calls in flight may finish, but no new step or call begins. */
  readonly isDraining: boolean;
  readonly maxCrashes: number;
  /** The id of this process, if it is one of a cluster. */
  readonly replica?: string;
  publish(event: RunEvent, thread: Thread): void;
}

const STOPPED = new Stopped();

/** This process's work on one run, from its start or resume until it ends or pauses. */
export class Execution {
  readonly caller: CallerContext;
  readonly background: Background;
  /** For each call id, the task that handles the call, and whether it is running the call now. */
  readonly claims = new Map<string, { task: string; isRunning: boolean }>();
  /** The run's gaps, including those that are not yet on disk. */
  readonly gaps: Gap[];
  readonly #controller = new AbortController();
  readonly signal: AbortSignal = this.#controller.signal;
  #lease = -1;
  readonly #unwritten: NewEntry[] = [];
  /** Keeps this execution's writes in order, even while one of them waits for the store. */
  readonly #serially = serialQueue();

  private constructor(
    readonly thread: Thread,
    readonly run: RunRecord,
    readonly setup: RunSetup,
    readonly environment: Environment,
    private readonly acceptedInput: RunInput,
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

  /** The run's message can still grow after `load`, until the run has been claimed. */
  get input(): RunInput {
    return this.run.extended(this.acceptedInput);
  }

  /** Claims the run, runs its program, and logs how that ended. Throws only if the store refuses these writes. */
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

  /**
   * Logs what `decide` gives. Throws `Stopped` if it gives nothing, or if the run has ended or moved to another
   * process.
   */
  async record(decide: () => NewEntry[] | undefined): Promise<void> {
    if (!(await this.#writeIfOurs(decide))) throw STOPPED;
  }

  /** Logs `entry` with the next write. An `urgent` entry gets a write of its own if no other is under way. */
  logLater(entry: NewEntry, urgent = false): void {
    this.#unwritten.push(entry);
    if (urgent) queueMicrotask(() => void this.flush());
  }

  /** Logs a gap, unless the run already has it. A server's outage counts once, however its error is worded. */
  addGap(gap: Gap): void {
    const identify = ({ kind, server, tool, reason }: Gap): string =>
      JSON.stringify(isOutage({ kind }) ? server : [server, tool, reason]);
    if (this.gaps.map(identify).includes(identify(gap))) return;
    this.gaps.push(gap);
    this.logLater({ type: "gap", gap, runId: this.run.id, branch: MAIN_BRANCH }, true);
  }

  /** Writes what `logLater` was given. It never throws, because those entries are not worth failing a run for. */
  async flush(): Promise<void> {
    if (this.#unwritten.length > 0) await this.#writeIfOurs(() => []).catch(() => {});
  }

  publish(branch: string, event: LiveEvent): void {
    if (this.signal.aborted) return;
    const { threadId, runId } = this.caller;
    this.environment.publish({ ...event, threadId, runId, branch, time: new Date().toISOString() }, this.thread);
  }

  /** Cancels the run from inside, because a person has declined to let it go on. */
  async decline(): Promise<never> {
    await this.#writeIfOurs(() => end(this.run, { status: "cancelled", cause: "refused" }));
    throw STOPPED;
  }

  abort(): void {
    this.#controller.abort(STOPPED);
  }

  /** Logs `run.started`, which takes the lease. Gives nothing if the run has ended, paused or been claimed meanwhile. */
  async #claim(): Promise<StartReason | undefined> {
    const { run } = this;
    const { lease } = run;
    const reason = run.main.step === 0 ? "start" : run.hasNewAnswers ? "resume" : "recover";
    const [started] = await this.thread.write(
      (state) =>
        state.openRuns[0] === run && run.status !== "interrupted" && run.lease === lease
          ? [{ type: "run.started", reason, replica: this.environment.replica, runId: run.id, branch: MAIN_BRANCH }]
          : [],
      this.environment.storeRetries.policy(),
    );
    this.#lease = started?.seq ?? -1;
    return started && reason;
  }

  /** Writes while this execution holds the lease, along with the `logLater` entries. Says whether `decide` was accepted. */
  #writeIfOurs(decide: () => NewEntry[] | undefined): Promise<boolean> {
    return this.#serially(async () => {
      const unwritten = this.#unwritten.splice(0);
      let isWanted = false;
      const withUnwritten = ({ openRuns: [run] }: ThreadState): NewEntry[] => {
        const isOurs = run === this.run && run.lease === this.#lease && run.status === "running";
        if (!isOurs) this.abort();
        const entries = isOurs ? decide() : undefined;
        isWanted = entries !== undefined;
        return isOurs ? [...unwritten, ...(entries ?? [])] : [];
      };
      try {
        await this.thread.write(withUnwritten, this.environment.storeRetries.policy());
      } catch (error) {
        // Only the reservation was refused, so the entries that went along with it wait for the next write.
        if (hasCode(error, "budget_exceeded")) this.#unwritten.unshift(...unwritten);
        throw error;
      }
      return isWanted;
    });
  }

  #failed(error: unknown): Ending {
    const failure = codedFault(error, "node_failed", "the run failed");
    const { code } = failure;
    const message = hideSecrets(failure.message);
    this.setup.onFailure?.(failure);
    this.caller.log.warn({ code, err: faultIn(failure) }, message);
    const { input } = this;
    return { status: "failed", cause: code === "step_limit" ? code : "failed", error: { code, message }, input };
  }

  #conclusion(outcome: RunResult["status"] | Ending): NewEntry[] {
    const { run } = this;
    if (typeof outcome === "object") return end(run, outcome);
    if (outcome === "completed" || outcome === "cancelled") {
      return end(run, { status: outcome, cause: outcome === "completed" ? "skipped" : outcome, input: this.input });
    }
    // If an answer came while other calls were still running, the run is queued again at once instead of pausing.
    const goesOn = outcome === "interrupted" ? run.hasNewAnswers : this.signal.aborted || this.environment.isDraining;
    if (goesOn) return [{ type: "run.suspended", runId: run.id, branch: MAIN_BRANCH }];
    if (outcome === "interrupted" && run.pending.length > 0) return [finished(run, outcome)];
    return end(run, this.#failed(new Error(`it was ${outcome} with nothing to wait for`)));
  }
}
