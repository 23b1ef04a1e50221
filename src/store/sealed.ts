import type { Compilable } from "kysely";
import type { SealedStore } from "../core/sealed.ts";
import { fromNow } from "../util/time.ts";
import type { Database } from "./database.ts";
import { type Db, execute, prepared } from "./query.ts";

const matching = (id: string, sealed?: string): { id: string; sealed?: string } => ({ id, ...(sealed && { sealed }) });

export function sealedStore(database: Database, table: "sessions" | "sign_ins"): SealedStore {
  const select = prepared((db, { id, now }: { id: string; now: string }) =>
    db.selectFrom(table).select("sealed").where("id", "=", id).where("expires_at", ">", now),
  );
  // Signing out must work on a full disk, and none of these writes takes much room.
  const write = (id: string, build: (tx: Db) => Compilable<unknown>): Promise<boolean> =>
    database.write([table, id], async (tx) => (await execute(tx, build(tx))).changed, { mayUseReserve: true });
  return {
    async add(id, sealed, expiresAt) {
      const content = { sealed, expires_at: expiresAt, claimed_until: "" };
      await write("", (tx) => tx.deleteFrom(table).where("expires_at", "<=", fromNow()));
      await write(id, (tx) =>
        tx
          .insertInto(table)
          .values({ id, ...content })
          .onConflict((conflict) => conflict.column("id").doUpdateSet(content)),
      );
    },
    get: (id) => database.read(async (db) => (await select(db, { id, now: fromNow() })).rows[0]?.sealed),
    claim: (id, sealed, ms) =>
      write(id, (tx) =>
        tx
          .updateTable(table)
          .set({ claimed_until: fromNow(ms) })
          .where((eb) => eb.and({ id, sealed }))
          .where("claimed_until", "<", fromNow()),
      ),
    async replace(id, sealed, expected) {
      await write(id, (tx) =>
        tx
          .updateTable(table)
          .set({ sealed, claimed_until: "" })
          .where((eb) => eb.and(matching(id, expected))),
      );
    },
    delete: (id, expected) => write(id, (tx) => tx.deleteFrom(table).where((eb) => eb.and(matching(id, expected)))),
  };
}
