import { sql } from "kysely";
import type { MemoryOwner, MemoryStore } from "../core/memory.ts";
import type { Database, LockName } from "./database.ts";
import { execute } from "./query.ts";

const columnsOf = ({ tenant, user }: MemoryOwner): { tenant: string; owner: string } => ({ tenant, owner: user });
const lockNameOf = ({ tenant, user }: MemoryOwner): LockName => ["memory", tenant, user];

export function memoryStore(database: Database): MemoryStore {
  return {
    put: (owner, key, text) =>
      database.write(lockNameOf(owner), async (tx) => {
        const revision = tx
          .selectFrom("memories")
          .select(sql<number>`coalesce(max(revision), 0) + 1`.as("next"))
          .where((eb) => eb.and(columnsOf(owner)));
        const note = { text, revision, updated_at: new Date().toISOString() };
        const upsert = tx
          .insertInto("memories")
          .values({ ...columnsOf(owner), key, ...note })
          .onConflict((conflict) => conflict.columns(["tenant", "owner", "key"]).doUpdateSet(note));
        await execute(tx, upsert);
      }),

    list: (owner) =>
      database.read(async (db) => {
        const notes = db
          .selectFrom("memories")
          .select(["key", "text", "updated_at as updatedAt"])
          .where((eb) => eb.and(columnsOf(owner)))
          .orderBy("revision", "desc");
        return (await execute(db, notes)).rows;
      }),

    delete: (owner, key) =>
      database.erase(lockNameOf(owner), async (tx) => {
        const drop = tx.deleteFrom("memories").where((eb) => eb.and({ ...columnsOf(owner), key }));
        return (await execute(tx, drop)).changed;
      }),
  };
}
