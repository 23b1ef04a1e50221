import type { RunKpi } from "../../core/kpi.ts";
import type { Replies } from "../../server/replies.ts";

const PERIOD_MS = { minute: 60_000, hour: 3_600_000, day: 86_400_000 };

export type Period = keyof typeof PERIOD_MS;

/** The reply of `GET /api/v1/kpi`. It has no `total` if no run ended in the window. */
export type Kpis = Replies["Kpi"];

/** One period of the window. It has no `row` if no run ended in it. */
export interface Slot {
  start: number;
  row?: RunKpi;
}

/** The start of a window of `count` whole periods, the last of which is the present one. */
export function windowStart(period: Period, count: number, now: number): string {
  return new Date((Math.floor(now / PERIOD_MS[period]) - count + 1) * PERIOD_MS[period]).toISOString();
}

/** Lists every period of the window, so that one without runs leaves a space in the chart. */
export function slotsOf({ since, until, period, byPeriod }: Kpis): Slot[] {
  const size = PERIOD_MS[period];
  const rows = new Map(byPeriod.map((row) => [Date.parse(row.group), row]));
  const first = Math.floor(Date.parse(since) / size) * size;
  return Array.from({ length: Math.ceil((Date.parse(until) - first) / size) }, (_, i) => ({
    start: first + i * size,
    row: rows.get(first + i * size),
  }));
}

/** The top of an axis that holds `max`: a round number whose half is whole. */
export function axisTop(max: number): number {
  const unit = 10 ** (Math.ceil(Math.log10(Math.max(max, 2))) - 1);
  return unit * ([2, 4, 6, 8, 10].find((times) => times * unit >= max) ?? 10);
}

/** The service counts days in UTC. Shorter periods are in local time, on a 24-hour clock so that they fit a phone. */
const LABEL_STYLES: Record<Period, Intl.DateTimeFormatOptions> = {
  minute: { timeStyle: "short", hourCycle: "h23" },
  hour: { weekday: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  day: { month: "short", day: "numeric", timeZone: "UTC" },
};

export function labelOf(start: number, period: Period): string {
  return new Date(start).toLocaleString(undefined, LABEL_STYLES[period]);
}
