import type { Compilable } from "kysely";
import type { SessionStore } from "../core/sessions.ts";
import type { Database } from "./database.ts";
import { type Db, execute, prepared } from "./query.ts";

const fromNow = (ms = 0): string => new Date(Date.now() + ms).toISOString();

const selectSession = prepared((db, { id, now }: { id: string; now: string }) =>
  db.selectFrom("sessions").select("sealed").where("id", "=", id).where("expires_at", ">", now),
);

export function sessionStore(database: Database): SessionStore {
  // Signing out must work on a full disk, and none of these writes takes much room.
  const write = (id: string, build: (tx: Db) => Compilable<unknown>): Promise<boolean> =>
    database.write(["session", id], async (tx) => (await execute(tx, build(tx))).changed, { mayUseReserve: true });
  return {
    async add(id, sealed, expiresAt) {
      await write("", (tx) => tx.deleteFrom("sessions").where("expires_at", "<=", fromNow()));
      await write(id, (tx) =>
        tx.insertInto("sessions").values({ id, sealed, expires_at: expiresAt, claimed_until: "" }),
      );
    },
    get: (id) => database.read(async (db) => (await selectSession(db, { id, now: fromNow() })).rows[0]?.sealed),
    claim: (id, sealed, ms) =>
      write(id, (tx) =>
        tx
          .updateTable("sessions")
          .set({ claimed_until: fromNow(ms) })
          .where((eb) => eb.and({ id, sealed }))
          .where("claimed_until", "<", fromNow()),
      ),
    async replace(id, sealed) {
      await write(id, (tx) => tx.updateTable("sessions").set({ sealed, claimed_until: "" }).where("id", "=", id));
    },
    async delete(id) {
      await write(id, (tx) => tx.deleteFrom("sessions").where("id", "=", id));
    },
  };
}
