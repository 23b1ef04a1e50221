import { type AliasedRawBuilder, type RawBuilder, sql } from "kysely";
import { MAIN_BRANCH } from "../core/events.ts";
import type { LogEntry } from "../core/log.ts";
import { attachmentsOf } from "../core/message.ts";
import { RESULT_CHARS } from "../core/results.ts";
import { head } from "../util/text.ts";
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
/** With more matches than this, a page is found sooner by trying the latest threads than by sorting all that match. */
const MANY_MATCHES = 1000;

type Sql = RawBuilder<unknown>;
export type ThreadTable = AliasedRawBuilder<Tables["threads"], "threads">;

/** One engine's full-text search. `thread` and `seq` are values or placeholders, and `terms` have spaces between them. */
interface Dialect {
  create: string;
  insert(thread: unknown, seq: unknown, terms: string): Sql;
  /** Removes the thread's rows up to `lastSeq`. */
  remove(thread: ThreadId, lastSeq: number): Sql;
  /** Gives what follows `from` in a query for the threads that have a row with all the terms. */
  find(db: Db, terms: string[]): Promise<Sql>;
}

const rowid = (thread: unknown, seq: unknown): Sql =>
  sql`((${thread} << ${sql.lit(SEQ_BITS)}) + cast(${seq} as integer))`;

const SQLITE: Dialect = {
  create:
    "create virtual table search using fts5(terms, content='', contentless_delete=1, detail=none, tokenize=ascii)",
  insert: (thread, seq, terms) => sql`insert into search (rowid, terms) values (${rowid(thread, seq)}, ${terms})`,
  remove: (thread, lastSeq) =>
    sql`delete from search where rowid between ${rowid(thread, 0)} and ${rowid(thread, lastSeq)}`,
  async find(db, terms) {
    const matches = sql`select rowid >> ${sql.lit(SEQ_BITS)} as id from search where search match ${terms.join(" ")}`;
    const newest = sql`${matches} order by rowid desc`;
    const beyondMany = sql<{ id: number }>`${newest} limit 1 offset ${sql.lit(MANY_MATCHES)}`;
    const [older] = (await execute(db, compilable(db, beyondMany))).rows;
    // A cross join makes SQLite begin with the matches.
    if (!older)
      return sql`(select distinct id from (${newest})) as found cross join threads where threads.id = found.id`;
    // The latest threads are mostly the newest, so the long list of all matches is seldom needed, and is then made once.
    const recent = sql`${newest} limit ${sql.lit(MANY_MATCHES)}`;
    return sql`threads where case when id > ${older.id} then id in (${recent}) else id in (${matches}) end`;
  },
};

const POSTGRES: Dialect = {
  create: `create table search (thread bigint not null, seq integer not null, terms tsvector not null,
      constraint search_key primary key (thread, seq));
    create index search_by_term on search using gin (terms)`,
  insert: (thread, seq, terms) => sql`insert into search values (${thread}, ${seq}, ${terms}::tsvector)`,
  remove: (thread, lastSeq) => sql`delete from search where thread = ${thread} and seq <= ${lastSeq}`,
  async find(db, terms) {
    const query = terms.join(" & ");
    // Terms have only letters and digits. Written into the statement, they get a plan that fits how common they are.
    const beyondMany = sql`select from search where terms @@ ${sql.lit(query)} limit 1 offset ${sql.lit(MANY_MATCHES)}`;
    const matches = sql`select thread from search where terms @@ ${query}::tsquery`;
    if ((await execute(db, compilable(db, beyondMany))).rows.length === 0)
      return sql`threads where id = any(array(${matches}))`;
    return sql`threads where (${matches} and thread = threads.id limit 1) is not null`;
  },
};

export const searchDialectOf = (db: Db): Dialect => (isPostgres(db) ? POSTGRES : SQLITE);

const insertTerms = prepared((db, { thread, seq, terms }: { thread: ThreadId; seq: number; terms: string }) =>
  compilable(db, searchDialectOf(db).insert(thread, seq, terms)),
);

/**
 * Indexes what people and experts say in a thread, the name and the start of each attachment, and a title that someone has
 * given it. Tools' results are left out.
 */
export async function indexEntry(tx: Db, tenant: string, thread: ThreadId, entry: LogEntry): Promise<void> {
  const add = async (seq: number, text: string): Promise<void> => {
    const terms = termsOf(text, tenant).join(" ");
    if (terms && seq <= LAST_SEQ) await insertTerms(tx, { thread, seq, terms });
  };
  if ((entry.type === "thread.updated" || entry.type === "incident.opened") && entry.title !== undefined) {
    await removeFromIndex(tx, thread, TITLE);
    await add(TITLE, entry.title);
  } else if ((entry.type === "message" || entry.type === "note") && entry.branch === MAIN_BRANCH) {
    const names = attachmentsOf(entry.message).map(({ name }) => name);
    if (entry.message.role !== "tool") await add(entry.seq, [entry.message.content, ...names].join("\n"));
  } else if (entry.type === "attachment" && entry.text) {
    await add(entry.seq, head(entry.text, RESULT_CHARS));
  }
}

export async function removeFromIndex(tx: Db, thread: ThreadId, lastSeq = LAST_SEQ): Promise<void> {
  await execute(tx, compilable(tx, searchDialectOf(tx).remove(thread, lastSeq)));
}

/** The threads whose title, or one of whose messages, has every word of `text`. It takes the place of the table. */
export async function threadsWithWords(db: Db, tenant: string, text: string): Promise<ThreadTable> {
  const terms = termsOf(text, tenant);
  const found = terms.length > 0 ? await searchDialectOf(db).find(db, terms) : sql`threads where false`;
  return sql<Tables["threads"]>`(select threads.* from ${found})`.as("threads");
}
