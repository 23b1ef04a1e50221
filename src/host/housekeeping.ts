import type { BelayConfig } from "../config/settings.ts";
import { BelayError, hasCode } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import type { Store } from "../core/store.ts";
import type { DeleteGuard, Runs } from "../runs/runs.ts";
import { DAY_MS } from "../util/time.ts";
import type { Cluster } from "./cluster.ts";
import { BackgroundLoops } from "./loops.ts";

const EXPIRY_EVERY_MS = 500;
const RECOVERY_EVERY_MS = 30_000;
const SWEEP_EVERY_MS = 5000;
const RETENTION_EVERY_MS = 10 * 60_000;
const RETENTION_BATCH = 200;
const PRUNE_BATCH = 2000;

const daysAgo = (days: number): string => new Date(Math.max(0, Date.now() - days * DAY_MS)).toISOString();

/** The host's background jobs: it resumes open runs, expires questions, and deletes what is too old. */
export class Housekeeping {
  readonly #loops: BackgroundLoops;

  constructor(
    private readonly host: { readonly config: BelayConfig; store: Store; logger: Logger },
    private readonly runs: Runs,
  ) {
    this.#loops = new BackgroundLoops(host.logger);
  }

  /** Every replica may expire and delete, because the log lets only one of them succeed. */
  start(cluster?: Cluster): void {
    const { signal } = this.#loops;
    // Open runs are looked for again and again, because a write can succeed after its caller was told that it failed.
    const resume = (): Promise<void> => (cluster ? cluster.sweep() : this.runs.recover(signal));
    this.#loops.repeat("resume open runs", cluster ? SWEEP_EVERY_MS : RECOVERY_EVERY_MS, resume);
    this.#loops.repeat("expire questions", EXPIRY_EVERY_MS, () => this.runs.expire(signal));
    this.#loops.repeat("delete old threads", RETENTION_EVERY_MS, () =>
      this.#deleteOldThreads().then(() => this.#prune()),
    );
  }

  stop(): Promise<void> {
    return this.#loops.stop();
  }

  async #prune(): Promise<void> {
    const { config, store } = this.host;
    const { writesDays: writes, kpiDays: kpi, noticesDays: notices } = config.retention;
    for (const [what, days] of [
      ["writes", writes],
      ["kpi", kpi],
      ["notices", notices],
    ] as const) {
      if (days === undefined) continue;
      let hasMore = true;
      while (hasMore && !this.#loops.signal.aborted) hasMore = await store.prune(what, daysAgo(days), PRUNE_BATCH);
    }
  }

  async #deleteOldThreads(): Promise<void> {
    const { config, store, logger } = this.host;
    const { days } = config.retention;
    if (days === undefined) return;
    const cutOff = daysAgo(days);
    const stillOld: DeleteGuard = ({ updatedAt }) => {
      if (updatedAt >= cutOff) throw new BelayError("thread_busy", "the thread is in use again");
    };
    for (let count = RETENTION_BATCH; count === RETENTION_BATCH && !this.#loops.signal.aborted; ) {
      const threads = await store.idleThreads(cutOff, RETENTION_BATCH);
      count = 0;
      for (const thread of threads) {
        try {
          await this.runs.delete(thread, stillOld);
          count++;
        } catch (error) {
          if (!hasCode(error, "thread_busy")) throw error;
        }
      }
      if (count > 0) logger.info({ count }, `deleted threads that were idle for ${days} days`);
    }
  }
}
