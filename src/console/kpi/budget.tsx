import type { ReactNode } from "react";
import { formatUsd } from "../ui/cost.ts";
import { formatCount } from "../ui/format.ts";
import type { Kpis } from "./periods.ts";

const UNITS = [
  { unit: "usd", name: "Dollars", format: formatUsd },
  { unit: "tokens", name: "Tokens", format: formatCount },
] as const;

/** How much of the tenant's budget for the day is gone, whichever window and expert the page shows. */
export function DayBudget({ spent, budget }: NonNullable<Kpis["today"]>): ReactNode {
  return (
    <section className="card panel budget" aria-label="Today's budget">
      <h2>Today's budget, for all experts since 00:00 UTC</h2>
      {UNITS.map(({ unit, name, format }) => {
        const limit = budget[unit];
        if (limit === undefined) return null;
        return (
          <label key={unit}>
            <span>
              {name}: <b>{format(spent[unit])}</b> of {format(limit)}
            </span>
            <meter value={spent[unit]} max={limit} low={limit * 0.8} high={limit * 0.95} optimum={0} />
          </label>
        );
      })}
    </section>
  );
}
