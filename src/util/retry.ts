// `belay/client` uses this file too, so it imports nothing of Node's.
import pRetry from "p-retry";
import { BelayError } from "../core/errors.ts";
import { sleep } from "./abort.ts";

export interface RetryPolicy {
  /** Attempts after the first. */
  retries: number;
  /** No attempt begins later than this after the first did. */
  budgetMs: number;
  /** The first pause, before jitter. It doubles each time, up to `MAX_PAUSE_MS`. */
  pauseMs?: number;
  signal?: AbortSignal;
  /** Runs between a failure and the next attempt. Returning `false` gives up with that failure. */
  beforeRetry?(error: BelayError): Promise<boolean> | boolean;
}

const MAX_PAUSE_MS = 2000;

/** Runs `work` again while it fails with a retryable `BelayError`, with jitter, honouring `retryAfterMs`. */
export async function retry<T>(work: (attempt: number) => Promise<T>, policy: RetryPolicy): Promise<T> {
  const deadline = performance.now() + policy.budgetMs;
  policy.signal?.throwIfAborted();
  try {
    return await work(1);
  } catch (error) {
    // Nearly all work succeeds at once, so the library is set up only now, and is shown this failure as its first.
    return retryUntil(deadline, (attempt) => (attempt === 1 ? Promise.reject(error) : work(attempt)), policy);
  }
}

function retryUntil<T>(deadline: number, work: (attempt: number) => Promise<T>, policy: RetryPolicy): Promise<T> {
  const { retries, pauseMs = 150, signal, beforeRetry } = policy;
  return pRetry(work, {
    retries,
    signal,
    maxRetryTime: Math.max(0, deadline - performance.now()),
    minTimeout: pauseMs,
    maxTimeout: MAX_PAUSE_MS,
    randomize: true,
    async shouldRetry({ error }) {
      if (!(error instanceof BelayError && error.retryable)) return false;
      const notBefore = performance.now() + (error.retryAfterMs ?? 0);
      if (notBefore > deadline || (await beforeRetry?.(error)) === false) return false;
      if (error.retryAfterMs) await sleep(Math.max(0, notBefore - performance.now()), signal);
      return true;
    },
  });
}

/** The wait that a `Retry-After` header asks for, whether it holds seconds or a date. */
export function parseRetryAfter(header: string | null | undefined): number | undefined {
  if (!header?.trim()) return undefined;
  const ms = Number.isNaN(Number(header)) ? Date.parse(header) - Date.now() : Number(header) * 1000;
  return Number.isFinite(ms) ? Math.max(0, ms) : undefined;
}
