import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../core/errors.ts";
import type { ThreadKey } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import type { Store } from "../core/store.ts";
import type { Bus, Cluster, RunRecord, Runs } from "../host/cluster.ts";
import { untilAborted, waitAtMost } from "../util/abort.ts";

/** This is twice the limit on one machine, because deploys and lost nodes also end replicas, and no run causes those. */
const MAX_CRASHES = 8;
/** After this many crashes with no progress, a run waits before each further attempt, for twice as long each time. */
const PROMPT_TAKEOVERS = 3;
const FIRST_PAUSE_MS = 2000;
const PASS_ON_FOR_MS = 15_000;
const PASS_ON_EVERY_MS = 100;
const SWEEP_BATCH = 20;
const LAST_DISPATCHES_MS = 2000;

/** The work that the coordinator gives to a replica. */
export interface ReplicaHandlers {
  /** Executes the thread's next run, and says whether there is more. `isCurrent` checks that the thread is still ours. */
  work(thread: ThreadKey, isCurrent: () => Promise<boolean>): Promise<boolean>;
  sweep(): Promise<void>;
}

/** Decides which replica works on which thread, and when a replica counts as dead. */
export interface Coordinator {
  /** Makes a replica call `work` for the thread after this, and again until it says that there is no more. */
  wake(thread: ThreadKey): Promise<void>;
  /** Works like `wake`, but does nothing if a replica already has the thread. */
  ensure(thread: ThreadKey): Promise<void>;
  /** Makes one replica call `sweep`, unless one has just done so. */
  sweep(): Promise<void>;
  /** Resolves once this replica is ready to be given work. */
  serve(handlers: ReplicaHandlers, until: AbortSignal): Promise<void>;
  close(): Promise<void>;
}

export interface ReplicaParts {
  coordinator: Coordinator;
  bus: Bus;
  store: Pick<Store, "unfinishedThreads">;
  logger: Logger;
}

/** This process's part in a cluster. */
export class Replica implements Cluster {
  readonly maxCrashes = MAX_CRASHES;
  readonly bus: Bus;
  readonly #retired = new AbortController();
  readonly #dispatches = new Set<Promise<unknown>>();

  constructor(private readonly parts: ReplicaParts) {
    this.bus = parts.bus;
    setMaxListeners(0, this.#retired.signal);
  }

  async join(runs: Pick<Runs, "workOn">, serves: (expert: string) => boolean): Promise<void> {
    const handlers: ReplicaHandlers = {
      work: (key, isCurrent) =>
        runs.workOn(key, async (run, { updatedAt }) => {
          // In a rolling deploy, another replica may have an expert that this one lacks. If none has, the run fails.
          const isForAnother = !serves(run.accepted.expert) && Date.now() - Date.parse(updatedAt) < PASS_ON_FOR_MS;
          if (isForAnother) return sleep(PASS_ON_EVERY_MS, false);
          return run.status !== "running" || this.#mayTakeOver(run, isCurrent);
        }),
      sweep: () => this.#dispatchAll(),
    };
    await this.parts.coordinator.serve(handlers, this.#retired.signal);
  }

  dispatch(thread: ThreadKey): void {
    const waking = this.parts.coordinator
      .wake(thread)
      .catch((error: unknown) => {
        this.parts.logger.warn(thread, `the run is stored, and starts when Temporal is back: ${messageOf(error)}`);
      })
      .finally(() => this.#dispatches.delete(waking));
    this.#dispatches.add(waking);
  }

  async sweep(): Promise<void> {
    const { signal } = this.#retired;
    await untilAborted(this.parts.coordinator.sweep(), signal).catch((error: unknown) => {
      if (!signal.aborted) throw error;
    });
  }

  retire(): void {
    this.#retired.abort();
  }

  async close(): Promise<void> {
    this.retire();
    await waitAtMost(Promise.all(this.#dispatches), LAST_DISPATCHES_MS);
    await this.parts.coordinator.close();
  }

  /**
   * After several crashes it pauses first, so that a series of kills does not use up the run's attempts. It checks
   * `isCurrent` last, because a replica that was frozen meanwhile must not take the run from its replacement.
   */
  async #mayTakeOver({ crashes }: RunRecord, isCurrent: () => Promise<boolean>): Promise<boolean> {
    const { signal } = this.#retired;
    if (crashes >= PROMPT_TAKEOVERS) {
      await sleep(FIRST_PAUSE_MS * 2 ** Math.min(4, crashes - PROMPT_TAKEOVERS), undefined, { signal }).catch(() => {});
    }
    return untilAborted(isCurrent(), signal).catch(() => false);
  }

  /** Finds the runs whose replica died, or could not reach Temporal, between storing and dispatching them. */
  async #dispatchAll(): Promise<void> {
    const threads = await this.parts.store.unfinishedThreads();
    while (threads.length > 0 && !this.#retired.signal.aborted) {
      await Promise.all(threads.splice(0, SWEEP_BATCH).map((thread) => this.parts.coordinator.ensure(thread)));
    }
  }
}
