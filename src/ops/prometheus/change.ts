export type Point = readonly [time: number, value: number];

/** How a series changed: at once and for good, gradually, or for a while. */
export interface Change {
  kind: "step" | "ramp" | "spike" | "dip";
  /** The first point of a new level, or the last one before a ramp. */
  at: number;
  /** The first point after a spike or a dip. */
  until?: number;
  from: number;
  to: number;
}

/** A change, and the part of the series' sum of squares that it explains. */
type Fit = Change & { explained: number };

/** A shape that explains less of the variance than this is taken for noise. */
const MIN_EXPLAINED = 0.6;

/** Fits a step, a ramp, a spike and a dip by least squares, and gives the best, if any fits well. */
export function findChange(points: readonly Point[]): Change | undefined {
  const mean = sum(points.map(([, value]) => value)) / points.length;
  const squares = sum(points.map(([, value]) => (value - mean) ** 2));
  const fits = [...lasting(points, mean), ...passing(points, mean, "spike"), ...passing(points, mean, "dip")];
  // Rounding must not decide a tie, as between a step and a ramp at the last point. The earlier fit wins it.
  const best = fits.reduce<Fit | undefined>(
    (a, b) => (b.explained > (a?.explained ?? 0) * (1 + 1e-9) ? b : a),
    undefined,
  );
  if (!best || best.explained < squares * MIN_EXPLAINED) return undefined;
  const { explained: _explained, ...change } = best;
  return change;
}

/** A step and a ramp for each point. Sums over the points from there on keep the whole search linear. */
function* lasting(points: readonly Point[], mean: number): Generator<Fit> {
  const n = points.length;
  const end = points.at(-1)?.[0] ?? 0;
  let [count, y, t, tt, ty] = [0, 0, 0, 0, 0];
  for (const [index, [at, value]] of [...points.entries()].slice(1).reverse()) {
    const time = at - end;
    [count, y, t, tt, ty] = [count + 1, y + value - mean, t + time, tt + time ** 2, ty + time * (value - mean)];
    yield { kind: "step", at, ...levels(y, count, n, mean) };

    // The ramp regresses the values on x, the time since the point before, which is 0 up to that point.
    const began = points[index - 1]?.[0] ?? at;
    const start = began - end;
    const [x, xx, xy] = [t - count * start, tt - 2 * start * t + count * start ** 2, ty - start * y];
    const slope = xy / (xx - x ** 2 / n);
    const from = mean - (slope * x) / n;
    yield { kind: "ramp", at: began, from, to: from - slope * start, explained: slope * xy };
  }
}

/** The points around the extreme that are nearer to it than to the mean, unless they reach an end of the series. */
function* passing(points: readonly Point[], mean: number, kind: "spike" | "dip"): Generator<Fit> {
  const sign = kind === "spike" ? 1 : -1;
  const heights = points.map(([, value]) => sign * (value - mean));
  const top = heights.reduce((a, b) => Math.max(a, b), 0);
  const peak = heights.indexOf(top);
  const before = heights.findLastIndex((height, index) => index < peak && height < top / 2);
  const after = heights.findIndex((height, index) => index > peak && height < top / 2);
  const [first, next] = [points[before + 1], points[after]];
  if (before < 0 || !first || !next) return;
  const within = heights.slice(before + 1, after);
  yield { kind, at: first[0], until: next[0], ...levels(sign * sum(within), within.length, points.length, mean) };
}

/** The means of two groups, of which the second has `count` of the `n` points, and lies `excess` above `mean` in all. */
function levels(excess: number, count: number, n: number, mean: number): Pick<Fit, "from" | "to" | "explained"> {
  const explained = (excess ** 2 * n) / (count * (n - count));
  return { from: mean - excess / (n - count), to: mean + excess / count, explained };
}

function sum(values: readonly number[]): number {
  return values.reduce((a, b) => a + b, 0);
}
