import { sql } from "kysely";
import type { Reader, Sharing } from "../core/thread.ts";
import { compilable, type Db, execute, insert } from "./query.ts";
import type { Tables, ThreadId } from "./tables.ts";

// The table `write_readers` lets a list begin with the writes that a person may be able to see. It grants nothing: its
// rows stay when a thread is no longer shared, and the list checks each write that it finds through them.

const EVERYONE = "*";
const asUser = (name: string): string => `user:${name}`;
const asRole = (name: string): string => `role:${name}`;

function readersOf(shared: Sharing): string[] {
  if (typeof shared !== "boolean") return shared.map(asRole);
  return shared ? [EVERYONE] : [];
}

/** Indexes a new write under these users, and under those with whom its thread is `shared`. */
export async function addReaders(
  tx: Db,
  write: Omit<Tables["write_readers"], "reader">,
  users: readonly string[],
  shared: Sharing,
): Promise<void> {
  for (const reader of new Set([...users.map(asUser), ...readersOf(shared)])) {
    await insert(tx, "write_readers", { ...write, reader }, { orSkip: true });
  }
}

/** Indexes the writes that a thread already has under those with whom it is now shared. */
export async function shareWrites(tx: Db, thread: ThreadId, shared: Sharing): Promise<void> {
  for (const reader of readersOf(shared)) {
    const statement = sql`insert into write_readers (tenant, reader, started_at, seq, id)
      select tenant, ${reader}, started_at, seq, id from writes where thread = ${thread} on conflict do nothing`;
    await execute(tx, compilable(tx, statement));
  }
}

/** The names under which the table has writes for this person. Someone may have hundreds of roles, but few have any. */
export async function indexedNamesOf(db: Db, tenant: string, { user, roles }: Reader): Promise<string[]> {
  const names = [...new Set([asUser(user), EVERYONE, ...roles.map(asRole)])].map((name) => sql`(${name})`);
  // With a plain `exists`, PostgreSQL expects an early match, and reads the whole table for a name that has none.
  const next = sql`select reader from write_readers where tenant = ${tenant} and reader >= column1 order by reader limit 1`;
  const query = sql<{ name: string }>`select column1 as name from (values ${sql.join(names)}) as names
    where (${next}) = column1`;
  return (await execute(db, compilable(db, query))).rows.map(({ name }) => name);
}
