import type { Background } from "../core/context.ts";
import { messageOf } from "../core/errors.ts";
import { faultIn } from "../core/faults.ts";
import type { Logger } from "../core/logger.ts";
import { Deadline, untilAborted, waitAtMost } from "../util/abort.ts";

const DEFAULT_TIMEOUT_MS = 5 * 60_000;

interface Job {
  runId: string;
  controller: AbortController;
  ended: Promise<void>;
}

/** The work that runs have started with `ctx.background`. */
export class BackgroundJobs {
  readonly #jobs = new Set<Job>();

  /** The `ctx.background` of one run. */
  of(runId: string, log: Logger): Background {
    const start = (
      name: string,
      work: (signal: AbortSignal) => unknown,
      { timeoutMs = DEFAULT_TIMEOUT_MS } = {},
    ): void => {
      const controller = new AbortController();
      const deadline = new Deadline(timeoutMs, () => new Error(`it took over ${timeoutMs} ms`), controller.signal);
      const ended = untilAborted(Promise.resolve(deadline.signal).then(work), deadline.signal)
        .catch((error: unknown) => {
          if (!controller.signal.aborted)
            log.warn({ task: name, err: faultIn(error) }, `background task "${name}" failed: ${messageOf(error)}`);
        })
        .then(() => {
          deadline.release();
          this.#jobs.delete(job);
        });
      const job: Job = { runId, controller, ended };
      this.#jobs.add(job);
    };
    const methods = { count: 0, waitForAll: () => this.#waitFor(runId), cancelAll: () => this.cancel(runId) };
    return Object.defineProperty(Object.assign(start, methods), "count", { get: () => this.#of(runId).length });
  }

  /** Cancels the jobs of one run, or all jobs. */
  cancel(runId?: string): void {
    for (const job of this.#of(runId)) job.controller.abort();
  }

  /** Waits for all jobs, and cancels those that are left after `ms`. */
  async drain(ms: number): Promise<void> {
    await waitAtMost(this.#waitFor(), ms);
    this.cancel();
  }

  #of(runId?: string): Job[] {
    return [...this.#jobs].filter((job) => runId === undefined || job.runId === runId);
  }

  async #waitFor(runId?: string): Promise<void> {
    for (let jobs = this.#of(runId); jobs.length > 0; jobs = this.#of(runId)) {
      await Promise.all(jobs.map((job) => job.ended));
    }
  }
}
