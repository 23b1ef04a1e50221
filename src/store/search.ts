import { type AliasedRawBuilder, type RawBuilder, sql } from "kysely";
import { MAIN_BRANCH } from "../core/events.ts";
import type { LogEntry } from "../core/log.ts";
import { compilable, type Db, execute, isPostgres, prepared } from "./query.ts";
import { termsOf } from "./search-terms.ts";
import type { Tables, ThreadId } from "./tables.ts";

/** A title is indexed as if it were the entry before the first. */
const TITLE = 0;
/**
 * SQLite's index has one integer as its key, with the entry's `seq` in this many bits, and the thread's id above them.
 * With more bits, each indexed word would take another byte.
 */
const SEQ_BITS = 20;
const LAST_SEQ = 2 ** SEQ_BITS - 1;
/** A search with this many matches finds a page sooner by trying the latest threads than by sorting all that match. */
const MANY_MATCHES = 5000;

type Sql = RawBuilder<unknown>;
export type ThreadTable = AliasedRawBuilder<Tables["threads"], "threads">;

/** One engine's full-text search. `thread` and `seq` are values or columns, and `terms` are separated by spaces. */
interface Dialect {
  create: string;
  insert(thread: unknown, seq: unknown, terms: string): Sql;
  /** The column that gives a row's thread. */
  thread: Sql;
  isOfThread(thread: unknown, lastSeq: unknown): Sql;
  hasAll(terms: string[]): Sql;
}

const rowid = (thread: unknown, seq: unknown): Sql =>
  sql`((${thread} << ${sql.lit(SEQ_BITS)}) + cast(${seq} as integer))`;

const SQLITE: Dialect = {
  create:
    "create virtual table search using fts5(terms, content='', contentless_delete=1, detail=none, tokenize=ascii)",
  insert: (thread, seq, terms) => sql`insert into search (rowid, terms) values (${rowid(thread, seq)}, ${terms})`,
  thread: sql`search.rowid >> ${sql.lit(SEQ_BITS)}`,
  isOfThread: (thread, lastSeq) => sql`search.rowid between ${rowid(thread, sql.lit(0))} and ${rowid(thread, lastSeq)}`,
  hasAll: (terms) => sql`search match ${terms.join(" ")}`,
};

const POSTGRES: Dialect = {
  create: `create table search (thread bigint not null, seq integer not null, terms tsvector not null,
      constraint search_key primary key (thread, seq));
    create index search_by_term on search using gin (terms)`,
  insert: (thread, seq, terms) => sql`insert into search values (${thread}, ${seq}, ${terms}::tsvector)`,
  thread: sql`search.thread`,
  isOfThread: (thread, lastSeq) => sql`search.thread = ${thread} and search.seq <= ${lastSeq}`,
  hasAll: (terms) => sql`search.terms @@ ${terms.join(" & ")}::tsquery`,
};

export const searchDialectOf = (db: Db): Dialect => (isPostgres(db) ? POSTGRES : SQLITE);

const insertTerms = prepared((db, { thread, seq, terms }: { thread: ThreadId; seq: number; terms: string }) =>
  compilable(db, searchDialectOf(db).insert(thread, seq, terms)),
);

/** Indexes what people and experts say in a thread, and a title that someone has given it. Tools' results are left out. */
export async function indexEntry(tx: Db, tenant: string, thread: ThreadId, entry: LogEntry): Promise<void> {
  const add = async (seq: number, text: string): Promise<void> => {
    const terms = termsOf(text, tenant).join(" ");
    if (terms && seq <= LAST_SEQ) await insertTerms(tx, { thread, seq, terms });
  };
  if (entry.type === "thread.updated" && entry.title !== undefined) {
    await removeFromIndex(tx, thread, TITLE);
    await add(TITLE, entry.title);
  } else if ((entry.type === "message" || entry.type === "note") && entry.branch === MAIN_BRANCH) {
    if (entry.message.role !== "tool") await add(entry.seq, entry.message.content);
  }
}

export async function removeFromIndex(tx: Db, thread: ThreadId, lastSeq = LAST_SEQ): Promise<void> {
  await execute(tx, compilable(tx, sql`delete from search where ${searchDialectOf(tx).isOfThread(thread, lastSeq)}`));
}

/** The threads whose title, or one of whose messages, has every word of `text`. It takes the place of the table. */
export async function threadsWithWords(db: Db, tenant: string, text: string): Promise<ThreadTable> {
  const terms = termsOf(text, tenant);
  const asTable = (from: Sql): ThreadTable => sql<Tables["threads"]>`(select threads.* from ${from})`.as("threads");
  if (terms.length === 0) return asTable(sql`threads where false`);
  const { thread, isOfThread, hasAll } = searchDialectOf(db);
  const matches = sql`search where ${hasAll(terms)}`;
  const beyondMany = sql`select 1 from ${matches} limit 1 offset ${sql.lit(MANY_MATCHES)}`;
  if ((await execute(db, compilable(db, beyondMany))).rows.length > 0) {
    const isOfThis = isOfThread(sql`threads.id`, sql.lit(LAST_SEQ));
    return asTable(sql`threads where (select 1 from ${matches} and ${isOfThis} limit 1) is not null`);
  }
  // A cross join makes SQLite begin with the matches. Taking the newest first spares it most of the sorting.
  const found = sql`select distinct ${thread} as id from ${matches} order by 1 desc limit ${sql.lit(MANY_MATCHES)}`;
  return asTable(sql`(${found}) as found cross join threads where threads.id = found.id`);
}
