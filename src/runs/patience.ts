import { BelayError } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import type { RetryPolicy } from "../core/retry.ts";

/** Longer than the pause between two attempts, so that a failure is forgotten only once nobody waits any more. */
const REMEMBER_MS = 5000;

/** How accepted runs wait for a failing store. While any does, new work is refused. */
export class Patience implements RetryPolicy {
  readonly retries = Infinity;
  readonly pauseMs = 20;
  #stall: { error: BelayError; until: number } | undefined;

  constructor(
    readonly budgetMs: number,
    readonly signal: AbortSignal,
    private readonly logger: Logger,
  ) {}

  readonly beforeRetry = (error: BelayError): boolean => {
    if (!this.#stall) this.logger.error({ code: error.code }, `runs are waiting for the store: ${error.message}`);
    this.#stall = { error, until: Date.now() + REMEMBER_MS };
    return true;
  };

  /** A write has succeeded. */
  relieve(): void {
    this.#stall = undefined;
  }

  throwIfStalled(): void {
    if (!this.#stall || this.#stall.until < Date.now()) return;
    throw new BelayError("store_unavailable", this.#stall.error.message, { retryAfterMs: 1000 });
  }
}
