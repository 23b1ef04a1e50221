import { type Expression, type SqlBool, sql } from "kysely";
import type { Reader } from "../core/thread.ts";
import { hasAnyName } from "./name-lists.ts";

// These are the rules of `host/access.ts` as SQL, for a query that has the table `threads`. A test keeps the two alike.

export function isMember({ roles, experts }: Reader): Expression<SqlBool> {
  const isOtherExpert = experts.length > 0 ? sql`used.expert not in (${sql.join(experts)})` : sql`true`;
  const hasOtherExpert = (table: "runs" | "incidents"): Expression<SqlBool> =>
    sql`exists (select 1 from ${sql.table(table)} as used
      where used.tenant = threads.tenant and used.thread_id = threads.thread_id and ${isOtherExpert})`;
  return sql`(threads.shared is not null and (threads.shared = 'true' or ${hasAnyName("threads.shared", roles)})
    and not ${hasOtherExpert("runs")} and (threads.trigger_name is null or not ${hasOtherExpert("incidents")}))`;
}

export function mayRead(reader: Reader): Expression<SqlBool> {
  return sql`(threads.owner = ${reader.user} or ${isMember(reader)})`;
}
