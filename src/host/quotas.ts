import { LRUCache } from "lru-cache";
import type { BelayConfig } from "../config/settings.ts";
import { BelayError, badField } from "../core/errors.ts";
import type { Runs } from "../runs/runs.ts";
import type { ThreadState } from "../runs/thread-state.ts";

const MINUTE_MS = 60_000;
const TRACKED_TENANTS = 10_000;

/** Limits each tenant's share of this process, so that a busy tenant cannot starve another. */
export class Quotas {
  readonly #buckets = new LRUCache<string, { tokens: number; at: number }>({ max: TRACKED_TENANTS });
  /** For each tenant, the runs that have passed the check but that `Runs` does not count yet. */
  readonly #arriving = new Map<string, Set<object>>();

  constructor(
    private readonly host: { readonly config: BelayConfig },
    private readonly runs: Runs,
  ) {}

  /** Throws if the tenant is over its rate. This is a token bucket that holds one minute's requests. */
  countRequest(tenant: string): void {
    const { requestsPerMinute: rate } = this.host.config.limits;
    const at = performance.now();
    const bucket = this.#buckets.get(tenant);
    const tokens = bucket ? Math.min(rate, bucket.tokens + ((at - bucket.at) * rate) / MINUTE_MS) : rate;
    if (tokens < 1) throw tooMany(`${rate} requests a minute`, "requestsPerMinute", ((1 - tokens) * MINUTE_MS) / rate);
    this.#buckets.set(tenant, { tokens: tokens - 1, at });
  }

  /** Throws if `text` is too long for a message. `field` names it in the request. */
  checkLength(field: string, text: string): void {
    const { messageChars } = this.host.config.limits;
    if (text.length <= messageChars) return;
    throw badField(field, `may have ${messageChars} characters at most (limits.messageChars)`, "too_large");
  }

  /** `accept` stores a message. It must call `check` just before the write, which throws if a limit is reached. */
  async admitRun<T>(tenant: string, accept: (check: (thread: ThreadState) => void) => Promise<T>): Promise<T> {
    const ticket = {};
    const check = ({ openRuns }: ThreadState): void => {
      const { queuedPerThread, concurrentRunsPerTenant: max } = this.host.config.limits;
      if (openRuns.length > queuedPerThread)
        throw tooMany(`${queuedPerThread} messages waiting on a thread`, "queuedPerThread");
      const arriving = this.#arriving.get(tenant) ?? new Set();
      const waitsItsTurn = openRuns[0] !== undefined && openRuns[0].status !== "interrupted";
      if (waitsItsTurn || arriving.has(ticket)) return;
      if (this.runs.busyThreads(tenant) + arriving.size >= max)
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
