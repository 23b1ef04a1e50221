import { BelayError } from "./errors.ts";
import { type Budget, type Budgets, type Reservation, type Spend, spendOf } from "./spend.ts";
import { roundUsd } from "./usage.ts";

const FORMATS: Record<keyof Spend, (amount: number) => string> = {
  tokens: (tokens) => `${tokens.toLocaleString("en")} tokens`,
  usd: (usd) => `$${usd.toLocaleString("en", { maximumSignificantDigits: 6 })}`,
};

const WORDS: Record<keyof Budgets, { whose: string; advice: string }> = {
  run: { whose: "its own budget", advice: "A new message starts a new run, with a budget of its own" },
  tenantPerDay: { whose: "the tenant's budget for today", advice: "A new day begins at 00:00 UTC" },
};

/** Throws `budget_exceeded` unless the reservation fits in what `spent` has left of the budget. */
export function checkBudget(name: keyof Budgets, budget: Budget, spent: Spend, { model, estimate }: Reservation): void {
  const needed = spendOf(estimate);
  for (const unit of ["tokens", "usd"] as const) {
    const limit = budget[unit];
    if (limit === undefined) continue;
    const [format, { whose, advice }] = [FORMATS[unit], WORDS[name]];
    const stop = (why: string): BelayError =>
      new BelayError("budget_exceeded", `the run stopped for ${whose} (budgets.${name}.${unit}): ${why}`);
    if (unit === "usd" && estimate.costUsd === undefined) {
      throw stop(`the model "${model}" has no price, so its cost cannot be counted. Give it a price, which may be 0`);
    }
    if (roundUsd(spent[unit] + needed[unit]) <= limit) continue;
    throw stop(
      `of ${format(limit)}, ${format(Math.max(0, roundUsd(spent[unit])))} had been used or reserved, ` +
        `and the next call of the model "${model}" needs about ${format(needed[unit])}. ${advice}`,
    );
  }
}
