import { encodeJson } from "../../util/json-text.ts";
import { asObject } from "../questions/shape.ts";

/** One for each colour. */
const MAX_LINES = 8;

/** Seconds after the start, and a value. A null breaks the line. */
type Curve = [number, number | null][];

export interface RangeData {
  startMs: number;
  seconds: number;
  lines: { id: number; name: string; curve: Curve }[];
  /** The ends of the value axis. */
  low: number;
  high: number;
  /** How many series the query matched. */
  total: number;
  isPartial: boolean;
}

/** Reads a tool's result as a range query's, if it has that shape and anything to draw. */
export function readRange(data: unknown): RangeData | undefined {
  const { start, end, series, total, partial } = asObject(data);
  if (typeof start !== "string" || typeof end !== "string" || !Array.isArray(series)) return undefined;
  const startMs = Date.parse(start);
  const seconds = (Date.parse(end) - startMs) / 1000;
  const lines = series.slice(0, MAX_LINES).map((each, id) => {
    const { labels, curve } = asObject(each);
    return { id, name: nameOf(asObject(labels)), curve: readCurve(curve) };
  });
  const values = lines.flatMap(({ curve }) => curve.flatMap(([, value]) => value ?? []));
  if (!(seconds > 0) || values.length === 0) return undefined;
  const [least, greatest] = [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
  // The axis includes 0, so that a small wobble does not look like a cliff.
  const [low, high] = [Math.min(0, least), Math.max(0, greatest)];
  const count = typeof total === "number" ? total : series.length;
  return { startMs, seconds, lines, low, high: high > low ? high : 1, total: count, isPartial: Boolean(partial) };
}

/** A value past 2^53 arrives as an object that keeps its digits, so values are read through their text. */
function readCurve(curve: unknown): Curve {
  const pairs: unknown[][] = Array.isArray(curve) ? curve.filter(Array.isArray) : [];
  return pairs.flatMap(([time, given]): Curve => {
    const value = Number.parseFloat(encodeJson(given));
    return typeof time === "number" ? [[time, Number.isFinite(value) ? value : null]] : [];
  });
}

function nameOf({ __name__: metric = "", ...labels }: Record<string, unknown>): string {
  const pairs = Object.entries(labels).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return `${typeof metric === "string" ? metric : ""}${pairs.length > 0 ? `{${pairs.join(", ")}}` : ""}` || "value";
}

/** The curve in a box of 100 by 100. Each stretch begins with a line of no length, so that a lone point shows as a dot. */
export function pathOf(curve: Curve, { seconds, low, high }: RangeData): string {
  const parts = curve.map(([time, value], index) => {
    if (value === null) return "";
    const place = `${((100 * time) / seconds).toFixed(2)} ${((100 * (high - value)) / (high - low)).toFixed(2)}`;
    return curve[index - 1]?.[1] == null ? `M${place}h0` : `L${place}`;
  });
  return parts.join("");
}

/** The value of the nearest point. Where the line is broken, or has not begun, only a point within `reach` counts. */
export function valueAt(curve: Curve, time: number, reach: number): number | undefined {
  const around = [curve.findLast(([at]) => at <= time), curve.find(([at]) => at >= time)];
  const drawn = around.flatMap((point) =>
    point?.[1] == null ? [] : [{ away: Math.abs(point[0] - time), value: point[1] }],
  );
  const [nearest] = drawn.sort((a, b) => a.away - b.away);
  return nearest && (drawn.length === 2 || nearest.away <= reach) ? nearest.value : undefined;
}

export function formatValue(value: number): string {
  return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 });
}
