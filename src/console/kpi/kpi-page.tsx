import "./kpi.css";
import type { ReactNode } from "react";
import useSWR from "swr";
import type { Latency, RunKpi, ToolKpi } from "../../core/kpi.ts";
import { client } from "../api/client.ts";
import { SLOW_POLLING, useExperts } from "../api/resources.ts";
import { titleOf } from "../experts/avatar.tsx";
import { href, replaceAddress, useRoute } from "../shell/route.ts";
import { formatUsd } from "../ui/cost.ts";
import { counted, formatCount, formatDuration, formatPercent } from "../ui/format.ts";
import { Page } from "../ui/page.tsx";
import { Empty, Loaded, Table } from "../ui/parts.tsx";
import { DayBudget } from "./budget.tsx";
import { Chart, type ChartSpec } from "./chart.tsx";
import { type Kpis, slotsOf, windowStart } from "./periods.ts";

const WINDOWS = [
  { id: "1h", label: "1 hour", period: "minute", count: 60 },
  { id: "24h", label: "24 hours", period: "hour", count: 24 },
  { id: "7d", label: "7 days", period: "day", count: 7 },
  { id: "30d", label: "30 days", period: "day", count: 30 },
] as const;

const tokensOf = (row: RunKpi): number => row.inputTokens + row.outputTokens;

const CHARTS: ChartSpec[] = [
  {
    title: "Runs",
    series: [
      { name: "completed", colour: "main", of: (row) => row.completed },
      { name: "stopped", colour: "grey", of: (row) => row.cancelled },
      { name: "failed", colour: "bad", of: (row) => row.failed },
    ],
    format: formatCount,
    headline: (total) => formatCount(total.runs),
  },
  {
    title: "Latency",
    series: [
      { name: "median", colour: "main", of: (row) => row.latencyMs.p50 },
      { name: "p95", colour: "pale", of: (row) => row.latencyMs.p95 },
    ],
    overlaps: true,
    format: formatDuration,
    headline: (total) => `${formatDuration(total.latencyMs.p50)} median`,
  },
  {
    title: "Errors",
    series: [{ name: "runs that failed", colour: "bad", of: (row) => row.errorRate * 100 }],
    format: (value) => formatPercent(value / 100),
    headline: (total) => formatPercent(total.errorRate),
  },
  {
    title: "Tokens",
    series: [
      { name: "input", colour: "main", of: (row) => row.inputTokens },
      { name: "output", colour: "pale", of: (row) => row.outputTokens },
    ],
    format: formatCount,
    headline: (total) => formatCount(tokensOf(total)),
    note: ({ cachedInputTokens: cached = 0, reasoningTokens: reasoning = 0 }) =>
      cached + reasoning > 0 &&
      `Of these, ${formatCount(cached)} were cached and ${formatCount(reasoning)} were reasoning.`,
  },
];

/** It plots millionths of a dollar, because an axis has whole numbers. */
const COST: ChartSpec = {
  title: "Cost",
  series: [{ name: "spent", colour: "main", of: (row) => (row.costUsd ?? 0) * 1e6 }],
  format: (millionths) => formatUsd(millionths / 1e6),
  headline: (total) => formatUsd(total.costUsd ?? 0),
  note: ({ unpricedRuns = 0 }) =>
    unpricedRuns > 0 && `Leaves out ${counted(unpricedRuns, "run")} whose models have no price.`,
};

export function KpiPage(): ReactNode {
  const { query } = useRoute();
  const span = WINDOWS.find(({ id }) => id === query.get("window")) ?? WINDOWS[1];
  const expert = query.get("expert") ?? "";
  const filterBy = (window: string, expert: string): void =>
    replaceAddress(`${href("kpi")}?${new URLSearchParams({ window, ...(expert && { expert }) })}`);
  const experts = useExperts().data?.experts ?? [];
  // An expert that is no longer served still has figures.
  const choices = !expert || experts.some(({ name }) => name === expert) ? experts : [...experts, { name: expert }];
  const read = (): Promise<Kpis> => {
    const since = windowStart(span.period, span.count, Date.now());
    return client.kpi({ since, period: span.period, expert: expert || undefined });
  };
  const kpis = useSWR(["kpi", span.label, expert], read, SLOW_POLLING);
  return (
    <Page title="KPIs">
      <div className="filters">
        <fieldset className="segments" aria-label="Time window">
          {WINDOWS.map((one) => (
            <button key={one.label} type="button" aria-pressed={one === span} onClick={() => filterBy(one.id, expert)}>
              {one.label}
            </button>
          ))}
        </fieldset>
        <select aria-label="Expert" value={expert} onChange={({ target }) => filterBy(span.id, target.value)}>
          <option value="">All experts</option>
          {choices.map((one) => (
            <option key={one.name} value={one.name}>
              {titleOf(one)}
            </option>
          ))}
        </select>
      </div>
      {kpis.data?.today && <DayBudget {...kpis.data.today} />}
      <Loaded from={kpis}>{(loaded) => <Figures kpis={loaded} />}</Loaded>
    </Page>
  );
}

function Figures({ kpis }: { kpis: Kpis }): ReactNode {
  const { total, period, byExpert, byTool } = kpis;
  if (!total) {
    return (
      <Empty icon="chart" title="No run ended in this time">
        <p>
          Choose a longer time, or <a href={href()}>ask an expert</a> something.
        </p>
      </Empty>
    );
  }
  const slots = slotsOf(kpis);
  const hasCost = total.costUsd !== undefined;
  const expertRow = (row: RunKpi): Row => ({
    ...row,
    count: row.runs,
    extras: [formatCount(tokensOf(row)), row.costUsd === undefined ? "–" : formatUsd(row.costUsd)],
  });
  return (
    <>
      <div className="charts">
        {(hasCost ? [...CHARTS, COST] : CHARTS).map((spec) => (
          <Chart key={spec.title} spec={spec} total={total} slots={slots} period={period} />
        ))}
      </div>
      <Breakdown head={["Expert", "Runs", "Tokens", ...(hasCost ? ["Cost"] : [])]} rows={byExpert.map(expertRow)} />
      <Breakdown head={["Tool", "Calls", "Retries", "Denied"]} rows={byTool.map(toolRow)} />
    </>
  );
}

interface Row {
  group: string;
  count: number;
  errorRate: number;
  /** Not given if nothing was timed. */
  latencyMs?: Latency;
  extras: string[];
}

/** A call that was denied was never made, so it has a column of its own and counts in no other. */
function toolRow({ group, calls, errorRate, latencyMs, retries, outcomes }: ToolKpi): Row {
  const { denied = 0, invalid = 0 } = outcomes;
  const count = calls - denied;
  return {
    group,
    count,
    errorRate: count && Math.round(errorRate * calls) / count,
    latencyMs: count > invalid ? latencyMs : undefined,
    extras: [retries, denied].map(formatCount),
  };
}

type Headings = [group: string, count: string, ...extras: string[]];

function Breakdown({ head: [group, count, ...extras], rows }: { head: Headings; rows: Row[] }): ReactNode {
  if (rows.length === 0) return null;
  return (
    <section className="breakdown" aria-label={`By ${group.toLowerCase()}`}>
      <Table head={[group, count, "Errors", "Median", "p95", ...extras].map((name) => <th key={name}>{name}</th>)}>
        {rows
          .toSorted((a, b) => b.count - a.count)
          .map((row) => (
            <tr key={row.group}>
              <td>{row.group}</td>
              <td>{formatCount(row.count)}</td>
              <td className={row.errorRate > 0 ? "failing" : undefined}>{formatPercent(row.errorRate)}</td>
              <td>{row.latencyMs ? formatDuration(row.latencyMs.p50) : "–"}</td>
              <td>{row.latencyMs ? formatDuration(row.latencyMs.p95) : "–"}</td>
              {extras.map((name, i) => (
                <td key={name}>{row.extras[i]}</td>
              ))}
            </tr>
          ))}
      </Table>
    </section>
  );
}
