import { z } from "zod";
import { BelayError } from "../core/errors.ts";
import type { KpiQuery, KpiSource, RunKpi, ToolKpi } from "../core/kpi.ts";
import type { JsonObject } from "../util/json.ts";
import { limit, type OpsTool, opsTool, percent } from "./tool.ts";

const PERIODS = ["minute", "hour", "day"] as const;
const UNIT_MS: Record<string, number> = { m: 60_000, h: 3_600_000, d: 86_400_000 };
const time = z.union([z.iso.datetime({ offset: true }), z.iso.date()], "must be a date, or a time with its zone");

const commonInput = {
  tenant_id: z.string().min(1).default("local").describe("Whose figures to report."),
  window: z
    .string()
    .regex(/^[1-9]\d{0,3}[mhd]$/, 'must be like "15m", "24h" or "7d"')
    .default("24h")
    .describe('How far to look back, such as "15m", "24h" or "7d".'),
  since: time.optional().describe("The start, in ISO 8601, in place of window."),
  until: time.optional().describe("The end, in ISO 8601. Now if not given."),
  expert: z.string().optional().describe("Only this expert."),
  limit: limit(50),
};

type CommonInput = z.output<z.ZodObject<typeof commonInput>>;
type Query = Omit<KpiQuery<never>, "groupBy">;

function queryOf({ tenant_id, window, since, until, expert }: CommonInput): Query {
  // The end is exclusive, and what ended in this very millisecond counts.
  const end = until ? Date.parse(until) : Date.now() + 1;
  const start = since ? Date.parse(since) : end - Number.parseInt(window, 10) * (UNIT_MS[window.slice(-1)] ?? 0);
  if (start >= end) throw new BelayError("invalid_request", "since must be before until, and in the past.");
  return { tenant: tenant_id, expert, since: new Date(start).toISOString(), until: new Date(end).toISOString() };
}

function figures({ group, errorRate, ...row }: RunKpi | ToolKpi): JsonObject {
  return { ...row, errorPercent: percent(errorRate, 1) };
}

/** The totals (`none` if nothing matches), then the latest periods or the busiest groups. */
async function report<Group extends string>(
  input: CommonInput & { group_by: Group },
  none: JsonObject,
  fetch: (query: Query & { groupBy?: Group }) => Promise<(RunKpi | ToolKpi)[]>,
): Promise<JsonObject> {
  const query = queryOf(input);
  const [[all], rows] = await Promise.all([fetch(query), fetch({ ...query, groupBy: input.group_by })]);
  const size = (row: RunKpi | ToolKpi): number => ("runs" in row ? row.runs : row.calls);
  const byTime = PERIODS.some((period) => period === input.group_by);
  const ranked = byTime ? rows.toReversed() : rows.toSorted((a, b) => size(b) - size(a));
  return {
    since: query.since,
    until: query.until,
    ...(all ? figures(all) : none),
    groupCount: rows.length,
    groups: ranked.slice(0, input.limit).map((row) => ({ [input.group_by]: row.group, ...figures(row) })),
  };
}

/** Belay's own usage, for one tenant at a time. */
export function kpiTools(kpi: KpiSource): OpsTool[] {
  return [
    opsTool({
      name: "runs",
      description:
        "Platform KPIs of Belay's experts: usage (runs, requests, chats), tokens, cost in US dollars (spend), " +
        "error rate, and latency percentiles (p50, p95, p99: how slow the answers are). In total and by expert, or over time.",
      input: { ...commonInput, group_by: z.enum(["expert", ...PERIODS]).default("expert") },
      run: (input) => report(input, { runs: 0 }, (query) => kpi.runs(query)),
    }),
    opsTool({
      name: "tool_calls",
      description:
        "KPIs of tool calls: which tools or MCP servers are used most, are failing or are slow. Calls, outcomes, " +
        "error rate, retries and latency percentiles. In total and by tool, server or expert, or over time.",
      input: {
        ...commonInput,
        group_by: z.enum(["tool", "server", "expert", ...PERIODS]).default("tool"),
        tool: z.string().optional().describe("Only this tool, by the name that the experts call it."),
        server: z.string().optional().describe("Only this MCP server."),
      },
      run: ({ tool, server, ...input }) =>
        report(input, { calls: 0 }, (query) => kpi.tools({ ...query, tool, server })),
    }),
  ];
}
