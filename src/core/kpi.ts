import { z } from "zod";
import { count, outcome, text } from "./fields.ts";

/** The server name under which calls of local tools are counted. */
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
const latencySchema = z.object({ p50: count, p95: count, p99: count, max: count });

export type Latency = z.infer<typeof latencySchema>;

export const runKpiSchema = z.object({
  /** The value grouped by, the start of the period, or `all`. */
  group: text,
  runs: count,
  completed: count,
  failed: count,
  cancelled: count,
  /** `failed / runs`. */
  errorRate: z.number(),
  inputTokens: count,
  outputTokens: count,
  cachedInputTokens: count.optional(),
  reasoningTokens: count.optional(),
  costUsd: z.number().optional().describe("US dollars. Missing if none of the runs asked a model that has a price."),
  unpricedRuns: count.optional().describe("The runs that costUsd leaves out, because their models have no price."),
  latencyMs: latencySchema,
});

export type RunKpi = z.infer<typeof runKpiSchema>;

export const toolKpiSchema = z.object({
  group: text,
  calls: count,
  outcomes: z.partialRecord(outcome, count),
  /** The share of calls that ended as `error`, `invalid`, `unavailable` or `unknown`. */
  errorRate: z.number(),
  retries: count,
  latencyMs: latencySchema,
});

export type ToolKpi = z.infer<typeof toolKpiSchema>;

/** Belay's own usage. A query that matches nothing has no rows. */
export interface KpiSource {
  runs(query: KpiQuery<"expert">): Promise<RunKpi[]>;
  tools(query: KpiQuery<"expert" | "tool" | "server"> & { tool?: string; server?: string }): Promise<ToolKpi[]>;
}
