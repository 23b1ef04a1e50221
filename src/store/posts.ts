import type { PostStore } from "../core/notices.ts";
import { type Database, lockNameOf } from "./database.ts";
import { findThreadId } from "./entries.ts";
import { execute } from "./query.ts";

export function postStore(database: Database): PostStore {
  return {
    async list({ tenant, notifier }, thread_id) {
      const rows = await database.select((db) =>
        db
          .selectFrom("posts")
          .select(["name", "address"])
          .where((eb) => eb.and({ tenant, thread_id, notifier })),
      );
      return new Map(rows.map(({ name, address }) => [name, address]));
    },
    save: ({ tenant, notifier }, threadId, name, address) =>
      database.write(lockNameOf({ tenant, threadId }), async (tx) => {
        if ((await findThreadId(tx, { tenant, threadId })) === undefined) return;
        const upsert = tx
          .insertInto("posts")
          .values({ tenant, thread_id: threadId, notifier, name, address })
          .onConflict((conflict) =>
            conflict.columns(["tenant", "thread_id", "notifier", "name"]).doUpdateSet({ address }),
          );
        await execute(tx, upsert);
      }),
    async threadAt({ tenant, notifier }, address) {
      const [row] = await database.select((db) =>
        db
          .selectFrom("posts")
          .select("thread_id")
          .where((eb) => eb.and({ tenant, notifier, address })),
      );
      return row?.thread_id;
    },
  };
}
