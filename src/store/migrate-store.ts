import { existsSync } from "node:fs";
import { sql } from "kysely";
import { BelayError } from "../core/errors.ts";
import { readEntries } from "./entries.ts";
import { type Db, execute } from "./query.ts";
import { indexEntry } from "./search.ts";
import { openSqlite } from "./sqlite/open.ts";

const BATCH_ROWS = 500;
const BATCH_CHARS = 8 * 1024 * 1024;

const TABLES = [
  ...(["threads", "runs", "entries", "large_fields", "tool_calls", "interrupts", "memories"] as const),
  ...(["writes", "write_readers", "deleted_runs", "deleted_tool_calls", "spend"] as const),
  ...(["incidents", "alerts", "receipts", "schedules", "notices", "posts", "sign_ins", "tool_lists"] as const),
];
type Table = (typeof TABLES)[number];

/** How many rows each table has. */
export type RowCounts = Record<Table, number>;

export interface MigrateOptions {
  /** A SQLite file that no service is using. */
  from: string;
  /** The URL of a PostgreSQL database that holds no threads or memories. */
  to: string;
  onProgress?(progress: { table: Table; copied: number; total: number }): void;
}

async function countRows(db: Db): Promise<RowCounts> {
  const counts = TABLES.map((table) => sql`(select count(*) from ${sql.table(table)}) as ${sql.ref(table)}`);
  const { rows } = await sql<RowCounts>`select ${sql.join(counts)}`.execute(db);
  return Object.fromEntries(TABLES.map((table) => [table, Number(rows[0]?.[table])])) as RowCounts;
}

/** Rows as they are stored, since both engines store text in the same way. */
async function* batchesOf(db: Db, table: Table): AsyncGenerator<object[]> {
  let [batch, chars]: [object[], number] = [[], 0];
  for await (const row of db.selectFrom(table).selectAll().stream()) {
    chars += Object.values(row).join("").length;
    if (batch.push(row) < BATCH_ROWS && chars < BATCH_CHARS) continue;
    yield batch;
    [batch, chars] = [[], 0];
  }
  if (batch.length > 0) yield batch;
}

/** Each engine has a search index of its own kind, so it is built again from the log. */
async function buildSearchIndex(tx: Db): Promise<void> {
  const { rows } = await execute(tx, tx.selectFrom("threads").select(["id", "tenant", "thread_id as threadId"]));
  for (const { id, ...key } of rows) {
    const entries = await readEntries(tx, key, { type: ["message", "note", "thread.updated", "incident.opened"] });
    for (const entry of entries) await indexEntry(tx, key.tenant, id, entry);
  }
  await sql`analyze search`.execute(tx);
}

async function copy(source: Db, tx: Db, onProgress: MigrateOptions["onProgress"]): Promise<RowCounts> {
  if (Object.values(await countRows(tx)).some(Boolean)) {
    throw new BelayError("invalid_request", "The PostgreSQL database already has data. Name an empty one.");
  }
  const counts = await countRows(source);
  for (const table of TABLES) {
    const name = sql.table(table);
    let copied = 0;
    for await (const rows of batchesOf(source, table)) {
      const typed = sql`json_populate_recordset(null::${name}, ${JSON.stringify(rows)})`;
      await sql`insert into ${name} select * from ${typed}`.execute(tx);
      copied += rows.length;
      onProgress?.({ table, copied, total: counts[table] });
    }
    await sql`analyze ${name}`.execute(tx);
  }
  await buildSearchIndex(tx);
  await sql`select setval(pg_get_serial_sequence('threads', 'id'), max(id)) from threads`.execute(tx);
  return counts;
}

/** Copies a SQLite store into PostgreSQL, wholly or not at all. No service can open either meanwhile. */
export async function migrateStore({ from, to, onProgress }: MigrateOptions): Promise<RowCounts> {
  if (!existsSync(from)) throw new BelayError("not_found", `There is no database at ${from}.`);
  const { openPostgres } = await import("./postgres/engine.ts");
  const source = await openSqlite(from);
  try {
    const target = await openPostgres(to);
    const copying = target.db.transaction().execute((tx) => copy(source.db, tx, onProgress));
    return await copying.finally(() => target.close());
  } finally {
    await source.close();
  }
}
