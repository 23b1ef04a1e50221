import { Mutex } from "async-mutex";
import type { RunRecord } from "./run-record.ts";

/** A run makes this many last attempts in quarantine, before it is failed as a crash loop. */
const ATTEMPTS = 3;

/** Runs that were at work in crash after crash go one at a time, so that only the guilty one is failed. */
export class Quarantine {
  readonly #lock = new Mutex();
  #inside: RunRecord | undefined;

  constructor(private readonly maxCrashes: number) {}

  /** Resolves when `run` may go on, which is at once unless it is under suspicion. */
  async admit(run: RunRecord): Promise<void> {
    if (run.status !== "running" || run.crashes < this.maxCrashes - ATTEMPTS) return;
    await this.#lock.acquire();
    this.#inside = run;
  }

  /** Lets the next one in, if `run` was inside. */
  clear(run: RunRecord): void {
    if (this.#inside !== run) return;
    this.#inside = undefined;
    this.#lock.release();
  }
}
