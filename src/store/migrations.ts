import { type ColumnDataType, type ColumnDefinitionBuilder, type CreateTableBuilder, sql } from "kysely";
import { BelayError } from "../core/errors.ts";
import type { Db } from "./query.ts";

type Columns = Record<string, ColumnDataType | { nullable: ColumnDataType }>;

function createTable(db: Db, name: string, key: string[], columns: Columns): Promise<void> {
  let table: CreateTableBuilder<string, string> = db.schema.createTable(name);
  const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();
  for (const [column, type] of Object.entries(columns)) {
    table = typeof type === "string" ? table.addColumn(column, type, required) : table.addColumn(column, type.nullable);
  }
  return (key.length > 0 ? table.addPrimaryKeyConstraint(`${name}_key`, key) : table).execute();
}

async function createFirstTables(db: Db): Promise<void> {
  const inThread = { tenant: "text", thread_id: "text" } as const;
  await createTable(db, "belay_migrations", ["version"], { version: "integer", applied_at: "text" });
  await createTable(db, "entries", ["tenant", "thread_id", "seq"], {
    ...inThread,
    seq: "integer",
    format: "integer",
    run_id: "text",
    branch: "text",
    type: "text",
    body: "text",
  });
  await createTable(db, "threads", ["tenant", "thread_id"], {
    ...inThread,
    owner: "text",
    expert: "text",
    title: "text",
    created_at: "text",
    updated_at: "text",
  });
  await createTable(db, "runs", ["tenant", "run_id"], {
    ...inThread,
    run_id: "text",
    seq: "integer",
    caller: "text",
    expert: "text",
    status: "text",
    idempotency_key: { nullable: "text" },
    fingerprint: { nullable: "text" },
    ended_at: { nullable: "text" },
    duration_ms: { nullable: "double precision" },
    input_tokens: { nullable: "double precision" },
    output_tokens: { nullable: "double precision" },
  });
  await createTable(db, "tool_calls", ["tenant", "thread_id", "seq"], {
    ...inThread,
    seq: "integer",
    expert: "text",
    tool: "text",
    server: "text",
    outcome: "text",
    retries: "integer",
    duration_ms: "double precision",
    ended_at: "text",
  });
  await createTable(db, "interrupts", ["tenant", "thread_id", "interrupt_id"], {
    ...inThread,
    interrupt_id: "text",
    seq: "integer",
    run_id: "text",
    owner: "text",
    expert: "text",
    role: { nullable: "text" },
    expires_at: { nullable: "text" },
    created_at: "text",
    body: "text",
  });
  await createTable(db, "memories", ["tenant", "owner", "key"], {
    tenant: "text",
    owner: "text",
    key: "text",
    text: "text",
    revision: "integer",
    updated_at: "text",
  });
  await createTable(db, "probes", [], { padding: "text" });

  for (const index of [
    "index entries_by_run on entries (tenant, thread_id, run_id, seq)",
    "index threads_by_tenant on threads (tenant, updated_at, thread_id)",
    "index threads_by_expert on threads (tenant, expert, updated_at, thread_id)",
    "index threads_by_owner on threads (tenant, owner, updated_at, thread_id)",
    "index threads_by_age on threads (updated_at)",
    "index runs_by_thread on runs (tenant, thread_id, seq)",
    "index runs_open on runs (tenant, thread_id, seq, status, ended_at) where ended_at is null",
    "index runs_by_end on runs (tenant, ended_at) where ended_at is not null",
    "unique index runs_by_key on runs (tenant, caller, idempotency_key) where idempotency_key is not null",
    "index tool_calls_by_end on tool_calls (tenant, ended_at)",
    "index interrupts_by_age on interrupts (tenant, created_at, thread_id, seq)",
    "index interrupts_by_expiry on interrupts (expires_at) where expires_at is not null",
  ]) {
    await sql.raw(`create ${index}`).execute(db);
  }
}

/** Step n takes a database from format n - 1 to n. A released step is never edited: add another. */
const MIGRATIONS = [createFirstTables];

/** The database format that this release writes. */
export const STORE_FORMAT = MIGRATIONS.length;

/** The format of a database that has Belay's tables. Throws `store_too_new` if this release cannot read it. */
export async function readFormat(db: Db, name: string): Promise<number> {
  const rows = await db.selectFrom("belay_migrations").select("version").execute();
  const format = Math.max(0, ...rows.map((row) => row.version));
  if (format <= STORE_FORMAT) return format;
  throw new BelayError(
    "store_too_new",
    `${name} has format ${format}, from a newer Belay; this one reads up to format ${STORE_FORMAT}. ` +
      "Nothing was changed. Upgrade Belay, or restore a backup from before the upgrade.",
  );
}

/** Brings a database from `format` (0 if it is empty) up to date, in the caller's transaction. */
export async function migrate(tx: Db, format: number): Promise<void> {
  for (const [index, step] of MIGRATIONS.slice(format).entries()) {
    await step(tx);
    const row = { version: format + index + 1, applied_at: new Date().toISOString() };
    await tx.insertInto("belay_migrations").values(row).execute();
  }
}
