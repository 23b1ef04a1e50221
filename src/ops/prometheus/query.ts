import { z } from "zod";
import { BelayError } from "../../core/errors.ts";
import type { JsonObject } from "../../util/json.ts";
import { type Paging, page } from "../page.ts";
import { durationMs, isoTime, timeMs } from "../time.ts";
import type { ToolNamer } from "../tool.ts";
import { labels, listOf, type PrometheusApi } from "./api.ts";
import { numberOf, type Range, type Series, shown, summarise, toSeries } from "./series.ts";

/** Prometheus refuses a range of more points than this. */
const MAX_POINTS = 11_000;
const DEFAULT_POINTS = 360;
/** A time from another machine's clock may be this far ahead. */
const CLOCK_SKEW_MS = 60_000;
/** The shown series share the points of `all`, and each has from `min` to `max`. */
const CURVE_POINTS = { all: 300, min: 20, max: 120 };
/** A point of a range is only the latest sample before it, so a step wider than this usual scrape interval skips some. */
const SCRAPE_SECONDS = 15;

const sample = z.tuple([z.number(), z.string()]);
const histogram = z.tuple([z.number(), z.object({ count: z.string(), sum: z.string() })]);
/** A range may have millions of samples, so only the first of each series is checked. */
const samples = z.custom<z.infer<typeof sample>[]>(
  (list) => Array.isArray(list) && (list.length === 0 || sample.safeParse(list[0]).success),
);
const vector = z.object({
  resultType: z.literal("vector"),
  result: listOf(z.object({ metric: labels, value: sample.optional(), histogram: histogram.optional() })),
});
const matrix = z.object({
  resultType: z.literal("matrix"),
  result: listOf(z.object({ metric: labels, values: samples.nullish(), histograms: listOf(histogram) })),
});
const scalar = z.object({ resultType: z.enum(["scalar", "string"]), result: sample });

/** Each order sorts by a key, greatest first. */
const ORDERS = {
  highest: { words: "highest value first", key: ({ greatest }: Sortable) => greatest },
  lowest: { words: "lowest value first", key: ({ least }: Sortable) => -least },
  changed: { words: "widest span of values first", key: ({ least, greatest }: Sortable) => greatest - least },
};

type Sortable = Pick<Series, "labels" | "least" | "greatest">;
type Selection = Paging & { order: keyof typeof ORDERS };

export async function instantQuery(
  api: PrometheusApi,
  input: Selection & { query: string; time: string },
  toolName: ToolNamer,
): Promise<JsonObject> {
  const now = Date.now();
  const at = timeMs("time", input.time, now);
  if (at > now + CLOCK_SKEW_MS)
    throw new BelayError("invalid_request", `time is in the future, which has no samples. It is now ${isoTime(now)}.`);
  const data = await api.get("query", { query: input.query, time: at / 1000 }, z.union([vector, matrix, scalar]));
  const time = isoTime(at);
  if (data.resultType === "matrix") {
    const series = seriesOf(data);
    const start = series.reduce((earliest, { points }) => Math.min(earliest, points[0]?.[0] ?? earliest), at / 1000);
    return describeRange(data, series, { start, end: at / 1000 }, input, toolName);
  }
  if (data.resultType !== "vector")
    return { time, value: data.resultType === "string" ? data.result[1] : shown(numberOf(data.result[1])) };

  const items = data.result.map(({ metric, value, histogram }) => {
    const counts = histogram?.[1];
    const text = value?.[1] ?? counts?.count ?? "NaN";
    const figures = counts
      ? { count: shown(numberOf(counts.count)), sum: shown(numberOf(counts.sum)) }
      : { value: shown(numberOf(text)) };
    return { labels: metric, least: numberOf(text), greatest: numberOf(text), figures };
  });
  return {
    time,
    ...(items.length === 0 && noSeries(toolName)),
    ...page(
      { name: "series", ...sorted(items, input), show: ({ labels, figures }) => ({ labels, ...figures }) },
      input,
    ),
  };
}

export async function rangeQuery(
  api: PrometheusApi,
  input: Selection & { query: string; start: string; end: string; step?: string | number },
  toolName: ToolNamer,
): Promise<JsonObject> {
  const now = Date.now();
  const start = timeMs("start", input.start, now) / 1000;
  // Prometheus repeats the latest sample for five minutes, so a range into the future would seem to end then.
  const end = Math.min(now, timeMs("end", input.end, now)) / 1000;
  if (start >= end) throw new BelayError("invalid_request", "start must be before end, and in the past.");
  const asked = typeof input.step === "string" ? durationMs(input.step) / 1000 : input.step;
  if (asked !== undefined && asked > end - start + 0.0005)
    throw new BelayError(
      "invalid_request",
      "step is longer than the range, which would leave one point and hide any change.",
    );
  const fits = asked !== undefined && asked >= 0.001 && (end - start) / asked < MAX_POINTS;
  const step = fits ? asked : Math.ceil((end - start) / (asked === undefined ? DEFAULT_POINTS : MAX_POINTS - 1));
  // The points are counted back from the end, so that the last one is the value at `end`.
  const first = Number((end - Math.floor((end - start) / step + 1e-6) * step).toFixed(3));
  const data = await api.get("query_range", { query: input.query, start: first, end, step }, matrix);
  const notes = [
    asked !== undefined && !fits && `The step was widened from ${asked} s to ${step} s, to fit ${MAX_POINTS} points.`,
    step > SCRAPE_SECONDS &&
      `A peak or a dip between two points is not seen. max_over_time(…[${Math.ceil(step)}s]) or min_over_time shows it.`,
  ].filter(Boolean);
  return {
    stepSeconds: step,
    ...(notes.length > 0 && { stepNote: notes.join(" ") }),
    ...describeRange(data, seriesOf(data), { start: first, end, step }, input, toolName),
  };
}

function seriesOf({ result }: z.infer<typeof matrix>): Series[] {
  return result.map(({ metric, values, histograms }) =>
    toSeries(metric, values ?? histograms.map(([time, { count }]) => [time, count])),
  );
}

function describeRange(
  { result }: z.infer<typeof matrix>,
  series: Series[],
  range: Range,
  selection: Selection,
  toolName: ToolNamer,
): JsonObject {
  const { all, min, max } = CURVE_POINTS;
  const size = Math.max(min, Math.min(max, all / Math.min(series.length, selection.limit)));
  return {
    start: isoTime(range.start * 1000),
    end: isoTime(range.end * 1000),
    ...(series.length === 0 && noSeries(toolName)),
    ...(result.some(({ histograms }) => histograms.length > 0) && {
      note: "A native histogram is shown by its count. Use histogram_quantile for its values.",
    }),
    ...page({ name: "series", ...sorted(series, selection), show: (each) => summarise(each, range, size) }, selection),
  };
}

/** NaN comes last in any order. Labels settle a tie, since Prometheus's own order may differ from one page to the next. */
function sorted<Item extends Sortable>(items: Item[], selection: Selection): { items: Item[]; order: string } {
  const { key, words } = ORDERS[selection.order];
  const keyed = items.map((item) => ({ item, rank: key(item), name: JSON.stringify(item.labels) }));
  const isLast = ({ rank }: { rank: number }): number => Number(Number.isNaN(rank));
  keyed.sort((a, b) => isLast(a) - isLast(b) || b.rank - a.rank || (a.name < b.name ? -1 : 1));
  return { items: keyed.map(({ item }) => item), order: words };
}

function noSeries(toolName: ToolNamer): JsonObject {
  return {
    note:
      "No series matched. That is not a value of 0, and does not show that all is well: a name or a label may be " +
      `wrong (see ${toolName("prom.metrics")}), or the target may be down (see ${toolName("prom.targets")}).`,
  };
}
