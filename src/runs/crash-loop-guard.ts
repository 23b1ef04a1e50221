import { Mutex } from "async-mutex";
import type { RunRecord } from "./run-record.ts";

/** How many attempts a run makes alone before it is failed as a crash loop. */
const ATTEMPTS = 3;

/** After repeated crashes, restarts the affected runs one at a time, so that only the one that causes them is failed. */
export class CrashLoopGuard {
  readonly #lock = new Mutex();
  #current: RunRecord | undefined;

  constructor(private readonly maxCrashes: number) {}

  /** Resolves when `run` may go on, which is at once unless it has been in repeated crashes. */
  async admit(run: RunRecord): Promise<void> {
    if (run.status !== "running" || run.crashes < this.maxCrashes - ATTEMPTS) return;
    await this.#lock.acquire();
    this.#current = run;
  }

  /** Lets the next affected run start, if it was waiting for this one. */
  release(run: RunRecord): void {
    if (this.#current !== run) return;
    this.#current = undefined;
    this.#lock.release();
  }
}
