import { BelayError } from "../core/errors.ts";
import { idOf, type ThreadKey, type ThreadLog } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import { failingWith, type RunSetup } from "../runs/execution.ts";
import type { History } from "../runs/history.ts";
import type { RunRecord } from "../runs/run-record.ts";
import { Runs } from "../runs/runs.ts";
import type { Subscription } from "../runs/subscription.ts";

const STORE_WAIT_MS = 30_000;

/** A call of `invoke` or `stream` whose run has not yet ended or paused. */
export interface Invocation extends RunSetup {
  /** The name of the graph. */
  name: string;
  /** For a resume, this is missing until the paused run has been found. */
  runId?: string;
  /** Called as the run ends or pauses, before the thread moves on. */
  onStop?(history: History): void;
}

/** Graphs that share a log also share its threads, so they must use the same `Runs`. */
const byLog = new WeakMap<ThreadLog, Invocations>();

/** The runs of graphs that are invoked on their own. Each run is executed by the graph that waits for it. */
export class Invocations {
  readonly runs: Runs;
  readonly #byThread = new Map<string, Invocation[]>();

  private constructor(log: ThreadLog, logger: Logger | undefined) {
    this.runs = new Runs({
      log,
      logger,
      source: "library",
      storeWaitMs: STORE_WAIT_MS,
      resolve: (run, key) => this.#resolve(run, key),
      observe: (entry, run, key) => entry.type === "run.finished" && this.#stop(run, key),
    });
  }

  static on(log: ThreadLog, logger?: Logger): Invocations {
    const invocations = byLog.get(log) ?? new Invocations(log, logger);
    byLog.set(log, invocations);
    return invocations;
  }

  static async close(log: ThreadLog, drainMs: number): Promise<void> {
    const invocations = byLog.get(log);
    byLog.delete(log);
    await invocations?.runs.close(drainMs);
  }

  /** Registers `invocation`, and calls `dispatch`, which starts or resumes the run that it will execute. */
  async begin(key: ThreadKey, invocation: Invocation, dispatch: () => Promise<Subscription>): Promise<Subscription> {
    this.#set(key, [...this.#of(key), invocation]);
    try {
      const subscription = await dispatch();
      invocation.runId = subscription.runId;
      return subscription;
    } catch (error) {
      this.end(key, invocation);
      throw error;
    }
  }

  end(key: ThreadKey, invocation: Invocation): void {
    this.#set(
      key,
      this.#of(key).filter((other) => other !== invocation),
    );
  }

  /** A run that has no invocation was left open by a crash. The graph that is queued behind it finishes it first. */
  #resolve(run: RunRecord, key: ThreadKey): RunSetup | undefined {
    const waiting = this.#of(key);
    const own = waiting.findLast(({ runId }) => runId === run.id) ?? waiting.find(({ runId }) => !runId);
    const [behind] = waiting;
    if (own || !behind) return own;
    const { expert } = run.accepted;
    if (behind.name === expert) return { program: behind.program };
    const message = `the run was left open by "${expert}", and the thread has gone on with another graph`;
    return failingWith(new BelayError("expert_changed", message));
  }

  #stop(run: RunRecord, key: ThreadKey): void {
    for (const invocation of this.#of(key).filter(({ runId }) => runId === run.id)) {
      invocation.onStop?.(run.main.history);
      this.end(key, invocation);
    }
  }

  #of(key: ThreadKey): Invocation[] {
    return this.#byThread.get(idOf(key)) ?? [];
  }

  #set(key: ThreadKey, invocations: Invocation[]): void {
    if (invocations.length > 0) this.#byThread.set(idOf(key), invocations);
    else this.#byThread.delete(idOf(key));
  }
}
