import type { JsonObject } from "../../util/json.ts";
import { isoTime } from "../time.ts";
import type { Labels } from "./api.ts";
import { findChange, type Point } from "./change.ts";

/** One series of a range. Times are in seconds since 1970. */
export interface Series {
  labels: Labels;
  /** With NaN and the infinities. */
  points: Point[];
  /** How often each of those occurred. */
  notFinite: Record<string, number>;
  /** The extremes, for sorting. They count the infinities, and are NaN if there is nothing else. */
  least: number;
  greatest: number;
}

export interface Range {
  start: number;
  end: number;
  /** Raw samples have none. */
  step?: number;
}

/** Reads a value as Prometheus writes it, which may be `NaN`, `+Inf` or `-Inf`. */
export function numberOf(text: string): number {
  return Number(text.replace("Inf", "Infinity"));
}

/** JSON has no NaN and no infinity, so those are given as Prometheus writes them. */
export function shown(value: number): number | string {
  if (Number.isFinite(value)) return value;
  return Number.isNaN(value) ? "NaN" : `${value > 0 ? "+" : "-"}Inf`;
}

export function toSeries(labels: Labels, samples: readonly (readonly [number, string])[]): Series {
  const series: Series = { labels, points: [], notFinite: {}, least: Number.NaN, greatest: Number.NaN };
  for (const [time, text] of samples) {
    const value = numberOf(text);
    series.points.push([time, value]);
    if (!Number.isFinite(value)) series.notFinite[text] = (series.notFinite[text] ?? 0) + 1;
    if (value < series.least || Number.isNaN(series.least)) series.least = value;
    if (value > series.greatest || Number.isNaN(series.greatest)) series.greatest = value;
  }
  return series;
}

/** A series as figures, which come from all of its points, and as a curve of about `curvePoints`. */
export function summarise({ labels, points, notFinite }: Series, range: Range, curvePoints: number): JsonObject {
  const [first, last] = [points[0], points.at(-1)];
  if (!first || !last) return { labels, curve: [] };
  const numbers = points.filter(([, value]) => !Number.isNaN(value));
  const finite = numbers.filter(([, value]) => Number.isFinite(value));
  const firstOdd = points.find(([, value]) => !Number.isFinite(value));
  const [least, greatest] = extremes(numbers.length > 0 ? numbers : points);
  const { start, end, step = Number.POSITIVE_INFINITY } = range;
  // Times are whole milliseconds, held as fractions of a second.
  const almostStep = step - 0.0005;
  const missingPoints = Math.round((last[0] - first[0]) / step) + 1 - points.length;
  return {
    labels,
    min: shown(least[1]),
    max: shown(greatest[1]),
    first: shown(first[1]),
    last: shown(last[1]),
    ...(least[1] < greatest[1] && { minAt: timeOf(least[0]), maxAt: timeOf(greatest[0]) }),
    change:
      changeOf(finite) ?? (points.every(([, value]) => shown(value) === shown(first[1])) ? "none" : "see notFinite"),
    ...(first[0] - start > almostStep && { beganAt: timeOf(first[0]) }),
    ...(end - last[0] > almostStep && { endedAt: timeOf(last[0]) }),
    ...(range.step === undefined && { firstAt: timeOf(first[0]), lastAt: timeOf(last[0]) }),
    ...(missingPoints > 0 && { missingPoints }),
    ...(firstOdd && { notFinite, firstNotFiniteAt: timeOf(firstOdd[0]) }),
    curve: curveOf(finite, start, step, curvePoints),
  };
}

/** Undefined if the points do not differ. */
function changeOf(points: readonly Point[]): JsonObject | string | undefined {
  if (points.every(([, value]) => value === points[0]?.[1])) return undefined;
  const [[, min], [, max]] = extremes(points);
  const change = findChange(points);
  if (!change) return "no single step, ramp or spike";
  const { kind, at, until, from, to } = change;
  // A fitted level may lie outside the values that were seen, and a level of 0 may come out as 1e-17.
  const level = (value: number): number => (value - min < (max - min) * 1e-9 ? min : Math.min(max, rounded(value)));
  return { kind, at: timeOf(at), ...(until && { until: timeOf(until) }), from: level(from), to: level(to) };
}

/** Keeps the ends, and the least and greatest point of each stretch, so no spike is lost. A null marks missing points. */
function curveOf(points: readonly Point[], start: number, step: number, size: number): [number, number | null][] {
  const width = points.length <= size ? 1 : Math.ceil((2 * points.length) / size);
  const kept = new Set([points[0], points.at(-1)]);
  for (let index = 0; index < points.length; index += width)
    for (const point of extremes(points.slice(index, index + width))) kept.add(point);

  const curve: [number, number | null][] = [];
  const add = (time: number, value: number | null): void => void curve.push([Number((time - start).toFixed(3)), value]);
  for (const [index, point] of points.entries()) {
    const [time, value] = point;
    const before = points[index - 1]?.[0] ?? time;
    if (time - before > step * 1.5 && curve.at(-1)?.[1] !== null) add(before + step, null);
    if (kept.has(point)) add(time, rounded(value));
  }
  return curve;
}

function extremes(points: readonly Point[]): [least: Point, greatest: Point] {
  return [points.reduce((a, b) => (b[1] < a[1] ? b : a)), points.reduce((a, b) => (b[1] > a[1] ? b : a))];
}

/** To six digits, but never past the units. */
function rounded(value: number): number {
  return Math.abs(value) >= 1e6 ? Math.round(value) : Number(value.toPrecision(6));
}

function timeOf(seconds: number): string {
  return isoTime(seconds * 1000);
}
