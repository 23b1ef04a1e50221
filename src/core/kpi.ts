import type { Outcome } from "./message.ts";

/** What a call to a tool of Belay's own counts under, in place of a server. */
export const NO_SERVER = "(local)";

export interface KpiQuery<Group extends string> {
  tenant: string;
  /** ISO 8601. Runs and calls count by when they ended: at or after `since`, and before `until`. */
  since: string;
  until: string;
  expert?: string;
  /** One row for each value, or for each UTC minute, hour or day that has data. One row in all if not given. */
  groupBy?: Group | "minute" | "hour" | "day";
}

/** Nearest-rank percentiles. */
export interface Latency {
  p50: number;
  p95: number;
  p99: number;
  max: number;
}

export interface RunKpi {
  /** The value grouped by, the start of the period, or `all`. */
  group: string;
  runs: number;
  completed: number;
  failed: number;
  cancelled: number;
  /** `failed / runs`. */
  errorRate: number;
  inputTokens: number;
  outputTokens: number;
  latencyMs: Latency;
}

export interface ToolKpi {
  group: string;
  calls: number;
  outcomes: Partial<Record<Outcome, number>>;
  /** The share of calls that ended as `error`, `invalid`, `unavailable` or `unknown`. */
  errorRate: number;
  retries: number;
  latencyMs: Latency;
}

/** Belay's own usage. A query that matches nothing has no rows. */
export interface KpiSource {
  runs(query: KpiQuery<"expert">): Promise<RunKpi[]>;
  tools(query: KpiQuery<"expert" | "tool" | "server"> & { tool?: string; server?: string }): Promise<ToolKpi[]>;
}
