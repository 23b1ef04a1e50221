import { BelayError } from "../core/errors.ts";
import { PROBE_BYTES, type ThreadLog } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import type { RetryPolicy } from "../util/retry.ts";

/** How long an outage is remembered. This is longer than the pause between two attempts of a waiting run. */
const REMEMBER_MS = 5000;
/** How often a large write must fail, while the store takes small ones, before it is given up. */
const LARGE_ATTEMPTS = 3;

/** The policy for writes that a caller waits for. Only runs that were already accepted wait long for the store. */
export const RETRY_BRIEFLY: RetryPolicy = { retries: 2, budgetMs: 1000, pauseMs: 20 };

/** A failed write, with the size of its entries. */
export class SaveFailure extends BelayError {
  constructor(
    { code, message, cause, retryable, retryAfterMs, details }: BelayError,
    readonly bytes: number,
  ) {
    super(code, message, { cause, retryable, retryAfterMs, details });
  }
}

/** Lets accepted runs wait for a failing store. While any run waits, new messages are refused. */
export class StoreRetries {
  #outage: { error: BelayError; until: number } | undefined;

  constructor(
    private readonly log: ThreadLog,
    private readonly budgetMs: number,
    private readonly signal: AbortSignal,
    private readonly logger: Logger,
  ) {}

  /** The policy for one read or write. A write that fails only because of its size ends with `too_large`. */
  policy(): RetryPolicy {
    let largeFailures = 0;
    const beforeRetry = async (error: BelayError): Promise<boolean> => {
      if (!(error instanceof SaveFailure && error.bytes > PROBE_BYTES && (await this.#takesSmallWrites()))) {
        this.#recordOutage(error);
      } else if (++largeFailures === LARGE_ATTEMPTS) {
        this.logger.error({ bytes: error.bytes }, `gave up a write that the store has no room for: ${error.message}`);
        throw new BelayError("too_large", `the store has no room for ${error.bytes} bytes`, { cause: error });
      }
      return true;
    };
    return { retries: Infinity, pauseMs: 20, budgetMs: this.budgetMs, signal: this.signal, beforeRetry };
  }

  /** Call it when a write has succeeded. */
  reset(): void {
    this.#outage = undefined;
  }

  throwIfWaiting(): void {
    if (!this.#outage || this.#outage.until < Date.now()) return;
    throw new BelayError("store_unavailable", this.#outage.error.message, { retryAfterMs: 1000 });
  }

  async #takesSmallWrites(): Promise<boolean> {
    try {
      await this.log.probe?.();
      return this.log.probe !== undefined;
    } catch {
      return false;
    }
  }

  #recordOutage(error: BelayError): void {
    if (!this.#outage) this.logger.error({ code: error.code }, `runs are waiting for the store: ${error.message}`);
    this.#outage = { error, until: Date.now() + REMEMBER_MS };
  }
}
