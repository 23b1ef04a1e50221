import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";

/** Jobs that are repeated until the service stops. They keep no process alive. */
export class BackgroundLoops {
  readonly #stop = new AbortController();
  readonly signal: AbortSignal = this.#stop.signal;
  readonly #loops: Promise<void>[] = [];

  constructor(private readonly logger: Logger) {}

  /** Logs once when the job begins to fail, and once when it works again. */
  repeat(task: string, everyMs: number, job: () => Promise<void>): void {
    this.#loops.push(this.#loop(task, everyMs, job));
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    await Promise.all(this.#loops);
  }

  async #loop(task: string, everyMs: number, job: () => Promise<void>): Promise<void> {
    const { signal, logger } = this;
    let isFailing = false;
    while (!signal.aborted) {
      try {
        await job();
        if (isFailing) logger.info({}, `housekeeping can ${task} again`);
        isFailing = false;
      } catch (error) {
        if (!isFailing) logger.warn({}, `housekeeping cannot ${task}, and keeps trying: ${messageOf(error)}`);
        isFailing = true;
      }
      await sleep(everyMs, undefined, { signal, ref: false }).catch(() => {});
    }
  }
}
