import { type PointerEvent, type ReactNode, useState } from "react";
import type { RunKpi } from "../../core/kpi.ts";
import { mapByIndex } from "../ui/parts.tsx";
import { axisTop, labelOf, type Period, type Slot } from "./periods.ts";

export interface ChartSpec {
  title: string;
  /** Stacked from the bottom, unless they overlap. */
  series: { name: string; colour: "main" | "pale" | "bad" | "grey"; of(row: RunKpi): number }[];
  /** Set if each series includes the one before it, as the 95th percentile includes the median. */
  overlaps?: boolean;
  format(value: number): string;
  headline(total: RunKpi): string;
  /** A remark on the window's figures, if they need one. */
  note?(total: RunKpi): string | false;
}

interface ChartProps {
  spec: ChartSpec;
  total: RunKpi;
  slots: Slot[];
  period: Period;
}

/** Bars over time. The legend gives the window's figures, or those of the period that is pointed at or stepped to. */
export function Chart({ spec, total, slots, period }: ChartProps): ReactNode {
  const { title, series, overlaps, format } = spec;
  const [index, setIndex] = useState<number>();
  const partsOf = (row: RunKpi): number[] =>
    series.map(({ of }, i) => of(row) - ((overlaps && series[i - 1]?.of(row)) || 0));
  const top = axisTop(Math.max(...slots.map(({ row }) => (row ? partsOf(row).reduce((a, b) => a + b) : 0))));
  const chosen = index === undefined ? undefined : slots[index];
  const row = chosen ? chosen.row : total;
  const figures = series.map(({ name, colour, of }) => ({ name, colour, text: row ? format(of(row)) : "–" }));
  const note = spec.note?.(total);
  const when = chosen ? labelOf(chosen.start, period) : "In all";
  const ticks = [slots[0], slots[Math.floor(slots.length / 2)], slots.at(-1)].flatMap((slot) => slot?.start ?? []);
  const point = ({ currentTarget, clientX }: PointerEvent): void => {
    const { left, width } = currentTarget.getBoundingClientRect();
    setIndex(Math.max(0, Math.min(slots.length - 1, Math.floor(((clientX - left) / width) * slots.length))));
  };
  const segment = (part: number, i: number): ReactNode =>
    part > 0 && <i className={`fill-${series[i]?.colour}`} style={{ height: `${(100 * part) / top}%` }} />;
  return (
    <section className="card panel chart" aria-label={title}>
      <h2>{title}</h2>
      <p className="headline">{spec.headline(total)}</p>
      <div className="plot">
        <small className="y-axis" aria-hidden="true">
          <span>{format(top)}</span>
          <span>{format(top / 2)}</span>
          <span>0</span>
        </small>
        <div className="bars" onPointerMove={point} onPointerDown={point} onPointerLeave={() => setIndex(undefined)}>
          {slots.map((slot) => (
            <div key={slot.start} className={slot === chosen ? "bar chosen" : "bar"}>
              {mapByIndex(slot.row ? partsOf(slot.row) : [], segment)}
            </div>
          ))}
          <input
            type="range"
            className="unseen"
            aria-label={`${title} by ${period}`}
            aria-valuetext={`${when}: ${figures.map(({ name, text }) => `${name} ${text}`).join(", ")}`}
            max={slots.length - 1}
            value={index ?? slots.length - 1}
            onChange={({ target }) => setIndex(target.valueAsNumber)}
            onFocus={() => setIndex(slots.length - 1)}
            onBlur={() => setIndex(undefined)}
          />
        </div>
        <small className="x-axis" aria-hidden="true">
          {ticks.map((start) => (
            <span key={start}>{labelOf(start, period)}</span>
          ))}
        </small>
      </div>
      <small className="legend">
        <span>{when}</span>
        {figures.map(({ name, colour, text }) => (
          <span key={name}>
            <i className={`fill-${colour}`} /> {name} <b>{text}</b>
          </span>
        ))}
      </small>
      {note && <small>{note}</small>}
    </section>
  );
}
