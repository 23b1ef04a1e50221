import "./range-chart.css";
import { type PointerEvent, type ReactNode, useState } from "react";
import { formatValue, pathOf, type RangeData, valueAt } from "./range-data.ts";

/** The number of places that the keyboard and the pointer can stop at, after the first. */
const STOPS = 120;

function formatTime(ms: number, spanSeconds: number): string {
  const day = spanSeconds > 43_200 ? ({ month: "short", day: "numeric" } as const) : {};
  const second = spanSeconds < 600 ? "2-digit" : undefined;
  return new Date(ms).toLocaleString(undefined, { ...day, hour: "2-digit", minute: "2-digit", second });
}

/** The curves of a range query. The legend gives their last values, or those at the time that is pointed at or stepped to. */
export function RangeChart({ range }: { range: RangeData }): ReactNode {
  const { startMs, seconds, lines, low, high, total } = range;
  const [stop, setStop] = useState<number>();
  const timeAt = (share: number): string => formatTime(startMs + share * seconds * 1000, seconds);
  const when = stop === undefined ? "Last value" : `Near ${timeAt(stop / STOPS)}`;
  const figures = lines.map(({ name, curve }) => {
    const value = stop === undefined ? curve.at(-1)?.[1] : valueAt(curve, (stop / STOPS) * seconds, seconds / STOPS);
    return { name, text: value == null ? "–" : formatValue(value) };
  });
  const point = ({ currentTarget, clientX }: PointerEvent): void => {
    const { left, width } = currentTarget.getBoundingClientRect();
    setStop(Math.max(0, Math.min(STOPS, Math.round(((clientX - left) / width) * STOPS))));
  };
  return (
    <figure className="range-chart" aria-label="Chart of the range query">
      <small className="range-values" aria-hidden="true">
        <span>{formatValue(high)}</span>
        <span>{formatValue(low)}</span>
      </small>
      <div
        className="range-lines"
        onPointerMove={point}
        onPointerDown={point}
        onPointerLeave={() => setStop(undefined)}
      >
        <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
          {lines.map(({ id, curve }) => (
            <path key={id} className={`line-${id}`} d={pathOf(curve, range)} />
          ))}
          {stop !== undefined && <line x1={(100 * stop) / STOPS} x2={(100 * stop) / STOPS} y2={100} />}
        </svg>
        <input
          type="range"
          className="unseen"
          aria-label="Time"
          aria-valuetext={`${when}: ${figures.map(({ name, text }) => `${name} ${text}`).join(", ")}`}
          max={STOPS}
          value={stop ?? STOPS}
          onChange={({ target }) => setStop(target.valueAsNumber)}
          onBlur={() => setStop(undefined)}
        />
      </div>
      <small className="range-times" aria-hidden="true">
        <span>{timeAt(0)}</span>
        <span>{timeAt(1)}</span>
      </small>
      <figcaption>
        <small>
          {when}
          {total > lines.length && ` · ${lines.length} of ${total.toLocaleString("en")} series`}
          {range.isPartial && " · The data is partial"}
        </small>
        {lines.map(({ id, name }) => (
          <small key={id} className="range-key">
            <i className={`line-${id}`} /> <b>{figures[id]?.text}</b> <span>{name}</span>
          </small>
        ))}
      </figcaption>
    </figure>
  );
}
