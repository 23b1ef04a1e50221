import { setMaxListeners } from "node:events";
import { messageOf } from "../core/errors.ts";
import { idOf, type ThreadKey } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import type { Store } from "../core/store.ts";
import type { Bus, Cluster, RunRecord, Runs } from "../host/cluster.ts";
import { sleep, untilAborted, waitAtMost } from "../util/abort.ts";
import { newId } from "../util/ids.ts";

/** This is twice the limit on one machine, because deploys and lost nodes also end replicas, and no run causes those. */
const MAX_CRASHES = 8;
/** After this many crashes with no progress, a run waits before each further attempt, for twice as long each time. */
const PROMPT_TAKEOVERS = 3;
const FIRST_PAUSE_MS = 2000;
const PASS_ON_FOR_MS = 15_000;
const AGAIN_AFTER_MS = 100;
/** While attempts at a run end and leave it open, the pause between them doubles up to this. */
const MAX_AGAIN_AFTER_MS = 5000;
const SWEEP_BATCH = 20;
const LAST_DISPATCHES_MS = 2000;
/** A replica that works on this many threads hands further ones to the coordinator, which may give it as many again. */
export const MAX_THREADS = 500;

/** The work that the coordinator gives to a replica. */
export interface ReplicaHandlers {
  /** Executes the thread's runs until none is ready. Gives true if it has left one for another replica. */
  work(thread: ThreadKey): Promise<boolean>;
  /** Finds the runs that no live replica has. */
  sweep(): Promise<void>;
}

/** Decides when a replica counts as dead, and finds a replica for a thread that has none. */
export interface Coordinator {
  /** False while the other replicas may take this one for dead. */
  readonly isPresent: boolean;
  isAlive(replica: string): Promise<boolean>;
  /** Makes a replica call `work` for the thread after this, and again until one leaves nothing. */
  wake(thread: ThreadKey): Promise<void>;
  /** Works like `wake`, but does nothing if an earlier call is still being followed. */
  ensure(thread: ThreadKey): Promise<void>;
  /** Makes one replica call `sweep`, unless one has just done so. One also does as soon as a replica has died. */
  sweep(): Promise<void>;
  /** Resolves once the replica is ready to be given work. It gets work until `until` aborts, and is alive until `close`. */
  serve(replica: string, handlers: ReplicaHandlers, until: AbortSignal): Promise<void>;
  close(): Promise<void>;
}

export interface ReplicaParts {
  coordinator: Coordinator;
  bus: Bus;
  store: Pick<Store, "claims">;
  logger: Logger;
}

/** Whether this replica takes a run, leaves it to the live replica that has it, or passes it on to any other. */
type Decision = "take" | "leave" | "pass on";

/** A thread that this replica works on. */
interface ActiveThread {
  /** Whether it may have got a run since it was last read. */
  isWoken: boolean;
  loop?: Promise<boolean>;
}

/**
 * This process's part in a cluster. A replica executes the runs that it accepts, and names itself in each `run.started`.
 * No other replica touches such a run while this one is alive, so this one must not let go of it until it closes.
 */
export class Replica implements Cluster {
  readonly id = newId("replica");
  readonly maxCrashes = MAX_CRASHES;
  readonly bus: Bus;
  readonly #retired = new AbortController();
  readonly #dispatches = new Set<Promise<unknown>>();
  readonly #threads = new Map<string, ActiveThread>();
  #host: { runs: Pick<Runs, "workOn" | "waitingCount">; serves: (expert: string) => boolean } | undefined;

  constructor(private readonly parts: ReplicaParts) {
    this.bus = parts.bus;
    setMaxListeners(0, this.#retired.signal);
  }

  async join(runs: Pick<Runs, "workOn" | "waitingCount">, serves: (expert: string) => boolean): Promise<void> {
    this.#host = { runs, serves };
    const handlers: ReplicaHandlers = { work: (key) => this.#work(key), sweep: () => this.#sweep() };
    await this.parts.coordinator.serve(this.id, handlers, this.#retired.signal);
  }

  dispatch(thread: ThreadKey): void {
    const { coordinator, logger } = this.parts;
    // Runs that wait for a slot do not count, or one tenant's storm of alerts would hold up everyone's messages.
    const working = this.#threads.size - (this.#host?.runs.waitingCount ?? 0);
    const hasRoom = working < MAX_THREADS || this.#threads.has(idOf(thread));
    const dispatching = (coordinator.isPresent && hasRoom ? this.#work(thread) : Promise.resolve(true))
      .then((isLeft) => (isLeft ? coordinator.wake(thread) : undefined))
      .catch((error: unknown) => {
        logger.warn(thread, `the run is stored, and starts when Temporal is back: ${messageOf(error)}`);
      })
      .finally(() => this.#dispatches.delete(dispatching));
    this.#dispatches.add(dispatching);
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

  /** Each thread has one loop, whose result all its callers share. */
  #work(key: ThreadKey): Promise<boolean> {
    const thread = this.#threads.get(idOf(key)) ?? { isWoken: true };
    this.#threads.set(idOf(key), thread);
    thread.isWoken = true;
    thread.loop ??= this.#loop(key, thread);
    return thread.loop;
  }

  async #loop(key: ThreadKey, thread: ActiveThread): Promise<boolean> {
    try {
      let previous: string | undefined;
      let repeats = 0;
      while (thread.isWoken) {
        if (this.#retired.signal.aborted) return true;
        thread.isWoken = false;
        const { run, decision, isUnfinished } = await this.#attempt(key);
        if (!isUnfinished || decision === "leave") continue;
        // A run that no replica takes, or that ends each attempt at once, must not keep the processes busy.
        if (decision === "pass on") {
          await this.#pause(AGAIN_AFTER_MS);
          return true;
        }
        repeats = run && run.id !== previous ? 0 : repeats + 1;
        if (repeats > 0) await this.#pause(Math.min(AGAIN_AFTER_MS * 2 ** (repeats - 1), MAX_AGAIN_AFTER_MS));
        previous = run?.id ?? previous;
        thread.isWoken = true;
      }
      return false;
    } finally {
      this.#threads.delete(idOf(key));
    }
  }

  /** Executes the thread's next run if it is for this replica. `isUnfinished` says that the thread then still has a run. */
  async #attempt(key: ThreadKey): Promise<{ run?: RunRecord; decision?: Decision; isUnfinished: boolean }> {
    if (!this.#host) return { decision: "pass on", isUnfinished: true };
    const { runs, serves } = this.#host;
    let seen: { run: RunRecord; decision: Decision } | undefined;
    try {
      const isUnfinished = await runs.workOn(key, async (run, { updatedAt }) => {
        // In a rolling deploy, another replica may have an expert that this one lacks. If none has, the run fails.
        const isForAnother = !serves(run.accepted.expert) && Date.now() - Date.parse(updatedAt) < PASS_ON_FOR_MS;
        seen = { run, decision: await this.#decide(run, isForAnother) };
        return seen.decision === "take";
      });
      return { ...seen, isUnfinished };
    } catch (error) {
      this.parts.logger.warn(key, `the thread cannot go on yet: ${messageOf(error)}`);
      return { isUnfinished: true };
    }
  }

  /** After several crashes it pauses first, so that a series of kills does not use up the run's attempts. */
  async #decide({ status, crashes, replica }: RunRecord, isForAnother: boolean): Promise<Decision> {
    const { coordinator } = this.parts;
    if (status === "running") {
      if (crashes >= PROMPT_TAKEOVERS) await this.#pause(FIRST_PAUSE_MS * 2 ** Math.min(4, crashes - PROMPT_TAKEOVERS));
      if (replica === this.id) return "take";
      // If Temporal cannot say, the run is left too. The next sweep asks again.
      const isAlive = replica && untilAborted(coordinator.isAlive(replica), this.#retired.signal).catch(() => true);
      if (await isAlive) return "leave";
    }
    return isForAnother || !coordinator.isPresent ? "pass on" : "take";
  }

  /**
   * Takes over the runs of dead replicas. A run that nobody has claimed goes to the coordinator: its replica may have died
   * just after storing it, or may have no slot for it.
   */
  async #sweep(): Promise<void> {
    const { store, coordinator } = this.parts;
    const byReplica = new Map<string | null, ThreadKey[]>();
    for (const { replica, ...thread } of await store.claims()) {
      if (!byReplica.get(replica)?.push(thread)) byReplica.set(replica, [thread]);
    }
    for (const [replica, threads] of byReplica) {
      if (replica !== null && !(await coordinator.isAlive(replica)))
        for (const thread of threads) this.dispatch(thread);
    }
    const threads = byReplica.get(null) ?? [];
    while (threads.length > 0 && !this.#retired.signal.aborted) {
      await Promise.all(threads.splice(0, SWEEP_BATCH).map((thread) => coordinator.ensure(thread)));
    }
  }

  /** Ends early if the replica retires. */
  #pause(ms: number): Promise<void> {
    return sleep(ms, this.#retired.signal).catch(() => {});
  }
}
