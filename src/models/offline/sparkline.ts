const BARS = "▁▂▃▄▅▆▇█";
const WIDTH = 24;

/** Times and values, as a range query gives them. A null marks missing points. */
type Curve = [number, number | null][];

export function isCurve(value: unknown, key: string | undefined): value is Curve {
  const isPoint = (item: unknown): boolean =>
    Array.isArray(item) && typeof item[0] === "number" && (typeof item[1] === "number" || item[1] === null);
  return key === "curve" && Array.isArray(value) && value.length > 0 && value.every(isPoint);
}

/** Draws a curve as one line of text. Each bar stands for an equal time, and shows its point furthest from the first value. */
export function sparkline(curve: Curve): string {
  const values = curve.flatMap(([, value]) => value ?? []).sort((a, b) => a - b);
  const [low = 0, high = 0, usual] = [values[0], values.at(-1), curve[0]?.[1] ?? 0];
  const [start = 0, end = 0] = [curve[0]?.[0], curve.at(-1)?.[0]];
  const width = Math.min(WIDTH, curve.length);
  const columnOf = (time: number): number => Math.round(((time - start) / (end - start || 1)) * (width - 1));
  const bars = Array.from({ length: width }, (_, column) => {
    const own = curve.flatMap(([time, value]) => (columnOf(time) === column ? (value ?? []) : []));
    const [furthest] = own.sort((a, b) => Math.abs(b - usual) - Math.abs(a - usual));
    const value = furthest ?? curve.findLast(([time]) => columnOf(time) <= column)?.[1];
    return value == null ? "·" : BARS[Math.round(((value - low) / (high - low || 1)) * (BARS.length - 1))];
  });
  return bars.join("");
}
