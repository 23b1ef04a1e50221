import "./kpi.css";
import { type ReactNode, useState } from "react";
import useSWR from "swr";
import type { RunKpi } from "../../core/kpi.ts";
import { get } from "../api/client.ts";
import { POLL_MS, useExperts } from "../api/resources.ts";
import { titleOf } from "../experts/avatar.tsx";
import { href } from "../shell/route.ts";
import { formatCount, formatDuration, formatPercent } from "../ui/format.ts";
import { Page } from "../ui/page.tsx";
import { Empty, Loaded, Table } from "../ui/parts.tsx";
import { Chart, type ChartSpec } from "./chart.tsx";
import { type Kpis, slotsOf, windowStart } from "./periods.ts";

const WINDOWS = [
  { label: "1 hour", period: "minute", count: 60 },
  { label: "24 hours", period: "hour", count: 24 },
  { label: "7 days", period: "day", count: 7 },
  { label: "30 days", period: "day", count: 30 },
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
  },
];

export function KpiPage(): ReactNode {
  const [span, setSpan] = useState<(typeof WINDOWS)[number]>(WINDOWS[1]);
  const [expert, setExpert] = useState("");
  const read = (): Promise<Kpis> => {
    const since = windowStart(span.period, span.count, Date.now());
    return get(`/kpi?${new URLSearchParams({ since, period: span.period, ...(expert && { expert }) })}`);
  };
  const kpis = useSWR(["kpi", span.label, expert], read, { refreshInterval: POLL_MS * 5, keepPreviousData: true });
  return (
    <Page title="KPIs">
      <div className="filters">
        <fieldset className="segments" aria-label="Time window">
          {WINDOWS.map((one) => (
            <button key={one.label} type="button" aria-pressed={one === span} onClick={() => setSpan(one)}>
              {one.label}
            </button>
          ))}
        </fieldset>
        <select aria-label="Expert" value={expert} onChange={({ target }) => setExpert(target.value)}>
          <option value="">All experts</option>
          {useExperts().data?.experts.map((one) => (
            <option key={one.name} value={one.name}>
              {titleOf(one)}
            </option>
          ))}
        </select>
      </div>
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
  return (
    <>
      <div className="charts">
        {CHARTS.map((spec) => (
          <Chart key={spec.title} spec={spec} total={total} slots={slots} period={period} />
        ))}
      </div>
      <Breakdown
        head={["Expert", "Runs", "Tokens"]}
        rows={byExpert.map((row) => ({ ...row, count: row.runs, extra: tokensOf(row) }))}
      />
      <Breakdown
        head={["Tool", "Calls", "Retries"]}
        rows={byTool.map((row) => ({ ...row, count: row.calls, extra: row.retries }))}
      />
    </>
  );
}

interface BreakdownProps {
  head: [group: string, count: string, extra: string];
  rows: (Pick<RunKpi, "group" | "errorRate" | "latencyMs"> & { count: number; extra: number })[];
}

function Breakdown({ head: [group, count, extra], rows }: BreakdownProps): ReactNode {
  if (rows.length === 0) return null;
  return (
    <section className="breakdown" aria-label={`By ${group.toLowerCase()}`}>
      <Table head={[group, count, "Errors", "Median", "p95", extra].map((name) => <th key={name}>{name}</th>)}>
        {rows
          .toSorted((a, b) => b.count - a.count)
          .map((row) => (
            <tr key={row.group}>
              <td>{row.group}</td>
              <td>{formatCount(row.count)}</td>
              <td className={row.errorRate > 0 ? "failing" : undefined}>{formatPercent(row.errorRate)}</td>
              <td>{formatDuration(row.latencyMs.p50)}</td>
              <td>{formatDuration(row.latencyMs.p95)}</td>
              <td>{formatCount(row.extra)}</td>
            </tr>
          ))}
      </Table>
    </section>
  );
}
