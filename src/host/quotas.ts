import { LRUCache } from "lru-cache";
import type { BelayConfig } from "../config/settings.ts";
import { BelayError } from "../core/errors.ts";
import type { ThreadState } from "../runs/thread-state.ts";

const MINUTE_MS = 60_000;
const TRACKED_TENANTS = 10_000;

/** Each tenant's share of this process, so that a busy one cannot starve another. */
export class Quotas {
  readonly #buckets = new LRUCache<string, { tokens: number; at: number }>({ max: TRACKED_TENANTS });
  /** Runs that have been let in, and are not yet at work. */
  readonly #arriving = new Map<string, Set<object>>();

  constructor(
    private readonly limits: () => BelayConfig["limits"],
    private readonly busyThreads: (tenant: string) => number,
  ) {}

  /** A token bucket that holds a minute's worth. */
  countRequest(tenant: string): void {
    const { requestsPerMinute: rate } = this.limits();
    const at = performance.now();
    const bucket = this.#buckets.get(tenant);
    const tokens = bucket ? Math.min(rate, bucket.tokens + ((at - bucket.at) * rate) / MINUTE_MS) : rate;
    if (tokens < 1) throw tooMany(`${rate} requests a minute`, "requestsPerMinute", ((1 - tokens) * MINUTE_MS) / rate);
    this.#buckets.set(tenant, { tokens: tokens - 1, at });
  }

  /** Has `accept` store a message, giving it the check to make at the moment of the write. */
  async admitRun<T>(tenant: string, accept: (check: (thread: ThreadState) => void) => Promise<T>): Promise<T> {
    const ticket = {};
    const check = ({ openRuns }: ThreadState): void => {
      const { queuedPerThread, concurrentRunsPerTenant: max } = this.limits();
      if (openRuns.length > queuedPerThread)
        throw tooMany(`${queuedPerThread} messages waiting on a thread`, "queuedPerThread");
      const arriving = this.#arriving.get(tenant) ?? new Set();
      const waitsItsTurn = openRuns[0] !== undefined && openRuns[0].status !== "interrupted";
      if (waitsItsTurn || arriving.has(ticket)) return;
      if (this.busyThreads(tenant) + arriving.size >= max)
        throw tooMany(`${max} runs at once`, "concurrentRunsPerTenant");
      this.#arriving.set(tenant, arriving.add(ticket));
    };
    try {
      return await accept(check);
    } finally {
      const arriving = this.#arriving.get(tenant);
      if (arriving?.delete(ticket) && arriving.size === 0) this.#arriving.delete(tenant);
    }
  }
}

function tooMany(limit: string, key: string, retryAfterMs = 1000): BelayError {
  return new BelayError("rate_limited", `the limit is ${limit} (limits.${key}); try again shortly`, { retryAfterMs });
}
