import { type Expression, type SqlBool, sql } from "kysely";

/** A list of names as JSON, with one name on each line, so that both engines can look for a name in the same way. */
export function storedNames(names: boolean | readonly string[]): string {
  return JSON.stringify(names, null, 1);
}

/** Whether the list in `column` has any of `names`. JSON escapes line breaks, so part of a name never matches. */
export function hasAnyName(column: string, names: readonly string[]): Expression<SqlBool> {
  const list = sql.ref(column);
  const tests = names.map((name) => sql`replace(${list}, ${`\n ${JSON.stringify(name)}`}, '') <> ${list}`);
  // SQLite refuses a chain of several hundred `or`s, and someone may have that many roles.
  return names.length > 0 ? sql`(true in (${sql.join(tests)}))` : sql`false`;
}
