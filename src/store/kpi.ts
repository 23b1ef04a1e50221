import { type AliasedRawBuilder, type RawBuilder, sql } from "kysely";
import type { KpiQuery, KpiSource, Latency, RunKpi, ToolKpi } from "../core/kpi.ts";
import type { Outcome } from "../core/message.ts";
import { roundUsd } from "../core/usage.ts";
import { type Db, execute, storedTime } from "./query.ts";
import type { Tables } from "./tables.ts";

/** When a thread is deleted, these columns of its rows move to `deleted_<table>`. They name neither it nor its users. */
export const KPI_COLUMNS = {
  runs: [
    "tenant",
    "expert",
    "status",
    "ended_at",
    "duration_ms",
    "input_tokens",
    "output_tokens",
    "cached_input_tokens",
    "reasoning_tokens",
    "cost_usd",
  ],
  tool_calls: ["tenant", "expert", "tool", "server", "outcome", "retries", "duration_ms", "ended_at"],
};

type ToolQuery = Parameters<KpiSource["tools"]>[0];

/** The database counts what shares a group, a result and a duration; percentiles are read from these counts. */
interface Bucket {
  label: string;
  ms: number;
  /** Some drivers give counts and sums as text. */
  count: number | string;
}

const START_OF_TIME = "0000-01-01T00:00:00.000Z";
/** How much of an ISO time names the period. */
const PERIOD_LENGTH = { day: 10, hour: 13, minute: 16 };
const FAILURES: readonly Outcome[] = ["error", "invalid", "unavailable", "unknown"];

function labelOf(groupBy: ToolQuery["groupBy"]): RawBuilder<string> {
  if (groupBy === undefined) return sql.lit("all");
  if (groupBy === "expert" || groupBy === "tool" || groupBy === "server") return sql.ref(groupBy);
  const length = PERIOD_LENGTH[groupBy];
  return sql`substr(ended_at, 1, ${sql.lit(length)}) || ${sql.lit(START_OF_TIME.slice(length))}`;
}

function matching({ tenant, since, until, expert, tool, server }: ToolQuery): RawBuilder<boolean> {
  const equal = Object.entries({ tenant, expert, tool, server })
    .filter(([, value]) => value !== undefined)
    .map(([column, value]) => sql`${sql.ref(column)} = ${value}`);
  return sql`${sql.join(equal, sql` and `)} and ended_at >= ${storedTime(since)} and ended_at < ${storedTime(until)}`;
}

/** The rows that match, of the threads that exist and of those that have been deleted. */
function rowsOf<Table extends keyof typeof KPI_COLUMNS>(
  table: Table,
  filter: ToolQuery,
): AliasedRawBuilder<Tables[`deleted_${Table}`], "matching"> {
  const from = (name: string): RawBuilder<unknown> =>
    sql`select ${sql.raw(KPI_COLUMNS[table].join())} from ${sql.table(name)} where ${matching(filter)}`;
  return sql<Tables[`deleted_${Table}`]>`(${from(table)} union all ${from(`deleted_${table}`)})`.as("matching");
}

/** Groups in order of their labels, each with its buckets from quickest to slowest. */
function grouped<Row extends Bucket>(rows: Row[]): [string, Row[]][] {
  const groups = new Map<string, Row[]>();
  for (const row of rows.toSorted((a, b) => a.ms - b.ms)) {
    if (!groups.has(row.label)) groups.set(row.label, []);
    groups.get(row.label)?.push(row);
  }
  return [...groups].sort(([a], [b]) => (a < b ? -1 : 1));
}

function total<Row>(rows: Row[], figure: (row: Row) => unknown): number {
  return rows.reduce((sum, row) => sum + Number(figure(row)), 0);
}

const count = (buckets: Bucket[]): number => total(buckets, (bucket) => bucket.count);

function latencyOf(buckets: Bucket[]): Latency {
  const all = count(buckets);
  const percentile = (percent: number): number => {
    let below = 0;
    for (const bucket of buckets) {
      below += Number(bucket.count);
      if (below * 100 >= percent * all) return bucket.ms;
    }
    return 0;
  };
  return { p50: percentile(50), p95: percentile(95), p99: percentile(99), max: percentile(100) };
}

/** Calls that were never sent have no latency. One that was cancelled before its turn took no time at all. */
function wasSent({ outcome, ms }: { outcome: Outcome; ms: number }): boolean {
  return outcome !== "denied" && outcome !== "invalid" && !(outcome === "cancelled" && ms === 0);
}

export async function runKpis(db: Db, filter: KpiQuery<"expert">): Promise<RunKpi[]> {
  const query = db
    .selectFrom(rowsOf("runs", filter))
    .select(({ fn, ref }) => [
      labelOf(filter.groupBy).as("label"),
      "status",
      ref("duration_ms").$notNull().as("ms"),
      fn.countAll<number | string>().as("count"),
      fn.sum("input_tokens").as("inputTokens"),
      fn.sum("output_tokens").as("outputTokens"),
      fn.sum("cached_input_tokens").as("cachedInputTokens"),
      fn.sum("reasoning_tokens").as("reasoningTokens"),
      fn.sum("cost_usd").as("costUsd"),
      sql`count(case when cost_usd is null and input_tokens + output_tokens > 0 then 1 end)`.as("unpricedRuns"),
    ])
    .groupBy(["label", "status", "duration_ms"]);
  return grouped((await execute(db, query)).rows).map(([group, buckets]) => {
    const ended = (status: string): number => count(buckets.filter((bucket) => bucket.status === status));
    const unlessZero = (name: "cachedInputTokens" | "reasoningTokens" | "unpricedRuns"): Partial<RunKpi> => {
      const sum = total(buckets, (bucket) => bucket[name]);
      return sum > 0 ? { [name]: sum } : {};
    };
    const hasCost = buckets.some((bucket) => bucket.costUsd !== null);
    return {
      group,
      runs: count(buckets),
      completed: ended("completed"),
      failed: ended("failed"),
      cancelled: ended("cancelled"),
      errorRate: ended("failed") / count(buckets),
      inputTokens: total(buckets, (bucket) => bucket.inputTokens),
      outputTokens: total(buckets, (bucket) => bucket.outputTokens),
      ...unlessZero("cachedInputTokens"),
      ...unlessZero("reasoningTokens"),
      ...(hasCost && { costUsd: roundUsd(total(buckets, (bucket) => bucket.costUsd)), ...unlessZero("unpricedRuns") }),
      latencyMs: latencyOf(buckets),
    };
  });
}

export async function toolKpis(db: Db, filter: ToolQuery): Promise<ToolKpi[]> {
  const query = db
    .selectFrom(rowsOf("tool_calls", filter))
    .select(({ fn }) => [
      labelOf(filter.groupBy).as("label"),
      "outcome",
      "duration_ms as ms",
      fn.countAll<number | string>().as("count"),
      fn.sum("retries").as("retries"),
    ])
    .groupBy(["label", "outcome", "duration_ms"]);
  return grouped((await execute(db, query)).rows).map(([group, buckets]) => {
    const outcomes: ToolKpi["outcomes"] = {};
    for (const bucket of buckets) outcomes[bucket.outcome] = (outcomes[bucket.outcome] ?? 0) + Number(bucket.count);
    return {
      group,
      calls: count(buckets),
      outcomes,
      errorRate: count(buckets.filter((bucket) => FAILURES.includes(bucket.outcome))) / count(buckets),
      retries: total(buckets, (bucket) => bucket.retries),
      latencyMs: latencyOf(buckets.filter(wasSent)),
    };
  });
}
