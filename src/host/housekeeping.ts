import { setTimeout as sleep } from "node:timers/promises";
import { BelayError, hasCode, messageOf } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import type { Store } from "../core/store.ts";
import type { DeleteGuard, Runs } from "../runs/runs.ts";
import type { Cluster } from "./cluster.ts";

const EXPIRY_EVERY_MS = 500;
const RECOVERY_EVERY_MS = 30_000;
const SWEEP_EVERY_MS = 5000;
const RETENTION_EVERY_MS = 10 * 60_000;
const RETENTION_BATCH = 200;
const DAY_MS = 86_400_000;

/** What the host does unasked: resumes open runs, expires questions, and deletes old threads. */
export class Housekeeping {
  readonly #stop = new AbortController();
  #loops: Promise<void>[] = [];

  constructor(
    private readonly store: Store,
    private readonly runs: Runs,
    private readonly logger: Logger,
    private readonly retentionDays: () => number | undefined,
  ) {}

  /** Every replica may expire and delete: the log lets only one of them do each. Open runs are the cluster's to find. */
  start(cluster?: Cluster): void {
    this.#loops = [
      // Not only at start: a save can land although its caller was told that it failed.
      cluster
        ? this.#every(SWEEP_EVERY_MS, () => cluster.sweep())
        : this.#every(RECOVERY_EVERY_MS, () => this.runs.recover(this.#stop.signal)),
      this.#every(EXPIRY_EVERY_MS, () => this.runs.expire(this.#stop.signal)),
      this.#every(RETENTION_EVERY_MS, () => this.#deleteOldThreads()),
    ];
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    await Promise.all(this.#loops);
  }

  async #every(ms: number, chore: () => Promise<void>): Promise<void> {
    const { signal } = this.#stop;
    while (!signal.aborted) {
      await chore().catch((error: unknown) => this.logger.warn({}, `housekeeping will try again: ${messageOf(error)}`));
      await sleep(ms, undefined, { signal, ref: false }).catch(() => {});
    }
  }

  async #deleteOldThreads(): Promise<void> {
    const days = this.retentionDays();
    if (days === undefined) return;
    const cutOff = new Date(Date.now() - days * DAY_MS).toISOString();
    const stillOld: DeleteGuard = ({ updatedAt }) => {
      if (updatedAt >= cutOff) throw new BelayError("thread_busy", "the thread is in use again");
    };
    for (let count = RETENTION_BATCH; count === RETENTION_BATCH && !this.#stop.signal.aborted; ) {
      const threads = await this.store.idleThreads(cutOff, RETENTION_BATCH);
      count = 0;
      for (const thread of threads) {
        try {
          await this.runs.delete(thread, stillOld);
          count++;
        } catch (error) {
          if (!hasCode(error, "thread_busy")) throw error;
        }
      }
      if (count > 0) this.logger.info({ count }, `deleted threads that were idle for ${days} days`);
    }
  }
}
