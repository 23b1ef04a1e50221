import { sql } from "kysely";
import { checkBudget } from "../core/budget-check.ts";
import { type ModelUsage, type Reservation, type Spend, spendOf } from "../core/spend.ts";
import { roundUsd } from "../core/usage.ts";
import { type Db, prepared } from "./query.ts";

interface Day {
  tenant: string;
  date: string;
}

const addToDay = prepared((db, { tenant, date, tokens, usd }: Day & Spend) =>
  db
    .insertInto("spend")
    .values({ tenant, date, tokens, usd })
    .onConflict((conflict) =>
      conflict
        .columns(["tenant", "date"])
        .doUpdateSet({ tokens: sql`spend.tokens + excluded.tokens`, usd: sql`spend.usd + excluded.usd` }),
    ),
);

const selectDay = prepared((db, { tenant, date }: Day) =>
  db.selectFrom("spend").select(["tokens", "usd"]).where("tenant", "=", tenant).where("date", "=", date),
);

export async function readSpend(db: Db, day: Day): Promise<Spend> {
  const { tokens = 0, usd = 0 } = (await selectDay(db, day)).rows[0] ?? {};
  return { tokens, usd: Math.max(0, roundUsd(usd)) };
}

/** Counts an entry towards its tenant's day. A reservation that does not fit throws, which undoes the whole write. */
export async function countSpend(tx: Db, tenant: string, entry: Reservation | ModelUsage): Promise<void> {
  if (entry.type === "model.finished") {
    if (entry.correction) await addToDay(tx, { tenant, ...entry.correction });
  } else if (entry.day) {
    const { date, budget } = entry.day;
    const reserved = spendOf(entry.estimate);
    // Writing first locks the row, so that other threads and replicas wait until this write has ended.
    await addToDay(tx, { tenant, date, ...reserved });
    const { tokens, usd } = await readSpend(tx, { tenant, date });
    checkBudget("tenantPerDay", budget, { tokens: tokens - reserved.tokens, usd: usd - reserved.usd }, entry);
  }
}
