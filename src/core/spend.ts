import { z } from "zod";
import { estimatedUsage, estimateTokens, type Price, totalTokens, type Usage, withCost } from "./usage.ts";

export const spendSchema = z.object({ tokens: z.number(), usd: z.number() });

/** What counts against a budget. */
export type Spend = z.infer<typeof spendSchema>;

/** The most that may be spent. A unit that is not given has no limit. */
export type Budget = Partial<Spend>;

export interface Budgets {
  run?: Budget;
  tenantPerDay?: Budget;
}

/**
 * A model is about to be asked. The `estimate` counts as spent until a `model.finished` names this `id`. With a `day`,
 * it counts for the tenant too, and the store refuses the entry with `budget_exceeded` if it does not fit that budget.
 */
export interface Reservation {
  type: "model.started";
  id: string;
  model: string;
  estimate: Usage;
  price?: Price;
  day?: { date: string; budget: Budget };
}

/** What a call of a model used. `failed` marks one that gave no answer, which is logged only if it had a reservation. */
export interface ModelUsage {
  type: "model.finished";
  model: string;
  usage: Usage;
  failed?: true;
  reservation?: string;
  /** What the call used beyond its reservation, or less than it, on the day that the reservation counted for. */
  correction?: Spend & { date: string };
}

/** What a call of a model that has a price or a budget needs from its run. */
export interface SpendJournal {
  /** Once a budget has stopped one call, this is set, and the run asks no more models. */
  readonly stop: { error?: Error };
  /**
   * Calls `check` with all that the run has used and reserved, and logs the reservation unless that throws. No other
   * write comes between the two.
   */
  reserve(reservation: Reservation, check: (used: Usage) => void): Promise<void>;
  /** Logs a fact even if its task has been stopped, as long as the run is still ours. It never throws. */
  log(fact: Reservation | ModelUsage): Promise<void>;
}

/** The day in UTC that a budget counts for now, such as `2026-03-14`. */
export function today(): string {
  return new Date().toISOString().slice(0, 10);
}

export function spendOf(usage: Usage): Spend {
  return { tokens: totalTokens(usage), usd: usage.costUsd ?? 0 };
}

/** The entry that replaces a reservation with what the call used. */
export function usageFor({ id, model, estimate, price, day }: Reservation, used: Usage): ModelUsage {
  const usage = withCost(used, price);
  const [reserved, spent] = [spendOf(estimate), spendOf(usage)];
  const correction = day && { date: day.date, tokens: spent.tokens - reserved.tokens, usd: spent.usd - reserved.usd };
  return { type: "model.finished", model, usage, reservation: id, correction };
}

/** Estimates a call that was cut off after it had written `text`. */
export function usageUntil({ estimate }: Reservation, text: string): Usage {
  return estimatedUsage(estimate.inputTokens, estimateTokens(Buffer.byteLength(text)));
}
