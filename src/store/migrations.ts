import { sql } from "kysely";
import { BelayError } from "../core/errors.ts";
import { type Db, isPostgres } from "./query.ts";
import { searchDialectOf } from "./search.ts";

/** Both engines take these as they are. */
const FIRST_TABLES = `
  create table belay_migrations (version integer not null, applied_at text not null,
    constraint belay_migrations_key primary key (version));
  create table entries (tenant text not null, thread_id text not null, seq integer not null, format integer not null,
    run_id text not null, branch text not null, type text not null, body text not null,
    constraint entries_key primary key (tenant, thread_id, seq));
  create table threads (tenant text not null, thread_id text not null, owner text not null, expert text not null,
    title text not null, created_at text not null, updated_at text not null,
    constraint threads_key primary key (tenant, thread_id));
  create table runs (tenant text not null, thread_id text not null, run_id text not null, seq integer not null,
    caller text not null, expert text not null, status text not null, idempotency_key text, fingerprint text,
    ended_at text, duration_ms double precision, input_tokens double precision, output_tokens double precision,
    constraint runs_key primary key (tenant, run_id));
  create table tool_calls (tenant text not null, thread_id text not null, seq integer not null, expert text not null,
    tool text not null, server text not null, outcome text not null, retries integer not null,
    duration_ms double precision not null, ended_at text not null,
    constraint tool_calls_key primary key (tenant, thread_id, seq));
  create table interrupts (tenant text not null, thread_id text not null, interrupt_id text not null,
    seq integer not null, run_id text not null, owner text not null, expert text not null, role text, expires_at text,
    created_at text not null, body text not null,
    constraint interrupts_key primary key (tenant, thread_id, interrupt_id));
  create table memories (tenant text not null, owner text not null, key text not null, text text not null,
    revision integer not null, updated_at text not null,
    constraint memories_key primary key (tenant, owner, key));
  create table probes (padding text not null);
  create index entries_by_run on entries (tenant, thread_id, run_id, seq);
  create index threads_by_tenant on threads (tenant, updated_at, thread_id);
  create index threads_by_expert on threads (tenant, expert, updated_at, thread_id);
  create index threads_by_owner on threads (tenant, owner, updated_at, thread_id);
  create index threads_by_age on threads (updated_at);
  create index runs_by_thread on runs (tenant, thread_id, seq);
  create index runs_open on runs (tenant, thread_id, seq, status, ended_at) where ended_at is null;
  create index runs_by_end on runs (tenant, ended_at) where ended_at is not null;
  create unique index runs_by_key on runs (tenant, caller, idempotency_key) where idempotency_key is not null;
  create index tool_calls_by_end on tool_calls (tenant, ended_at);
  create index interrupts_by_age on interrupts (tenant, created_at, thread_id, seq);
  create index interrupts_by_expiry on interrupts (expires_at) where expires_at is not null`;

/** The tables that outlive a thread. */
const LASTING_TABLES = `
  create table writes (tenant text not null, id text not null, thread bigint, thread_id text not null,
    run_id text not null, seq integer not null, call_id text not null, expert text not null, server text,
    tool text not null, arguments text not null, caller text not null, approved_by text not null,
    outcome text not null, started_at text not null, settled text,
    constraint writes_key primary key (tenant, id));
  create index writes_by_tenant on writes (tenant, started_at, seq, id);
  create index writes_by_caller on writes (tenant, caller, started_at, seq, id);
  create index writes_by_outcome on writes (tenant, outcome, started_at, seq, id);
  create index writes_by_server on writes (tenant, server, started_at, seq, id) where server is not null;
  create index writes_by_call on writes (tenant, call_id, started_at, seq, id);
  create index writes_by_thread on writes (thread, call_id);
  create index writes_by_age on writes (started_at);
  create table write_readers (tenant text not null, reader text not null, started_at text not null, seq integer not null,
    id text not null,
    constraint write_readers_key primary key (tenant, reader, started_at, seq, id));
  create index write_readers_by_age on write_readers (started_at);
  create table deleted_runs (tenant text not null, expert text not null, status text not null, ended_at text not null,
    duration_ms double precision, input_tokens double precision, output_tokens double precision,
    cached_input_tokens double precision, reasoning_tokens double precision, cost_usd double precision);
  create index deleted_runs_by_end on deleted_runs (tenant, ended_at);
  create index deleted_runs_by_age on deleted_runs (ended_at);
  create table deleted_tool_calls (tenant text not null, expert text not null, tool text not null, server text not null,
    outcome text not null, retries integer not null, duration_ms double precision not null, ended_at text not null);
  create index deleted_tool_calls_by_end on deleted_tool_calls (tenant, ended_at);
  create index deleted_tool_calls_by_age on deleted_tool_calls (ended_at);
  create table spend (tenant text not null, date text not null, tokens double precision not null,
    usd double precision not null,
    constraint spend_key primary key (tenant, date))`;

/** What triggers receive, and what notifiers send. */
const TRIGGER_TABLES = `
  alter table threads add column trigger_name text;
  alter table threads add column incident text;
  create index threads_by_trigger on threads (tenant, trigger_name, updated_at, thread_id) where trigger_name is not null;
  create index threads_incidents on threads (tenant, updated_at, thread_id) where incident is not null;
  create index threads_by_incident on threads (tenant, incident, updated_at, thread_id) where incident is not null;
  create table incidents (tenant text not null, thread_id text not null, trigger_name text not null,
    group_key text not null, number integer not null, expert text not null, seq integer not null,
    firing integer not null, resolved_at text,
    constraint incidents_key primary key (tenant, thread_id));
  create unique index incidents_by_group on incidents (tenant, trigger_name, group_key, number);
  create table alerts (tenant text not null, thread_id text not null, trigger_name text not null, key text not null,
    subject text not null, is_firing integer not null, changed_at text not null,
    constraint alerts_key primary key (tenant, trigger_name, key));
  create index alerts_by_thread on alerts (tenant, thread_id, is_firing, subject);
  create table receipts (tenant text not null, trigger_name text not null, id text not null, received_at text not null,
    outcome text not null, count integer not null, detail text, thread_id text, run_id text, run_number integer,
    is_told integer not null,
    constraint receipts_key primary key (tenant, trigger_name, id));
  create index receipts_by_tenant on receipts (tenant, received_at, id);
  create index receipts_by_trigger on receipts (tenant, trigger_name, received_at, id);
  create index receipts_by_outcome on receipts (tenant, outcome, received_at, id);
  create index receipts_by_age on receipts (received_at);
  create index receipts_told on receipts (tenant, trigger_name, outcome, received_at) where is_told = 1;
  create unique index receipts_by_run on receipts (tenant, trigger_name, run_number) where run_number is not null;
  create table schedules (tenant text not null, trigger_name text not null, version text not null, timing text not null,
    done_until text not null,
    constraint schedules_key primary key (tenant, trigger_name));
  create table notices (tenant text not null, thread_id text not null, id text not null, seq integer not null,
    notifier text not null, recipient text not null, type text not null, trigger_name text, run_id text,
    created_at text not null, status text not null, attempts integer not null, error text, first_attempt_at text,
    next_attempt_at text, claimed_until text not null, sent_at text,
    constraint notices_key primary key (tenant, id));
  create index notices_by_tenant on notices (tenant, created_at, seq, id);
  create index notices_by_status on notices (tenant, status, created_at, seq, id);
  create index notices_by_notifier on notices (tenant, notifier, created_at, seq, id);
  create index notices_by_thread on notices (tenant, thread_id, created_at, seq, id);
  create index notices_unsent on notices (tenant, thread_id, notifier, seq) where next_attempt_at is not null;
  create index notices_by_age on notices (created_at);
  create index notices_due on notices (tenant, notifier, next_attempt_at, created_at) where next_attempt_at is not null;
  create table posts (tenant text not null, thread_id text not null, notifier text not null, name text not null,
    address text not null,
    constraint posts_key primary key (tenant, thread_id, notifier, name));
  create index posts_by_address on posts (tenant, notifier, address)`;

/**
 * Gives each thread an integer key, and makes the new tables for the log. Its entries can take long to move, so they
 * wait in `entries_v1` for `moveEntries`. A Belay of format 1 that is still running fails at its next query.
 */
async function createCompactLog(db: Db): Promise<void> {
  const id = isPostgres(db) ? "bigint generated by default as identity" : "integer";
  const columns = ["tenant", "thread_id", "owner", "expert", "title", "created_at", "updated_at"];
  const script = `
    drop index entries_by_run;
    alter table entries rename to entries_v1;
    alter table runs add column last_seq integer;
    alter table runs add column replica text;
    alter table runs add column cached_input_tokens double precision;
    alter table runs add column reasoning_tokens double precision;
    alter table runs add column cost_usd double precision;
    create table threads_v2 (id ${id} primary key, ${columns.map((name) => `${name} text not null`)}, shared text);
    insert into threads_v2 (${columns}) select ${columns} from threads order by tenant, thread_id;
    drop table threads;
    alter table threads_v2 rename to threads;
    create unique index threads_by_name on threads (tenant, thread_id);
    create index threads_by_tenant on threads (tenant, updated_at, thread_id);
    create index threads_by_expert on threads (tenant, expert, updated_at, thread_id);
    create index threads_by_owner on threads (tenant, owner, updated_at, thread_id);
    create index threads_by_age on threads (updated_at);
    create index threads_shared on threads (tenant, updated_at, thread_id) where shared is not null;
    create table entries (thread bigint not null, seq integer not null, format integer not null, run integer not null,
      run_id text, type text not null, branch text, time bigint not null, quotes integer, text text, body text not null,
      constraint entries_v2_key primary key (thread, seq));
    create table large_fields (thread bigint not null, seq integer not null, field text not null, value text not null,
      constraint large_fields_key primary key (thread, seq, field));
    create table tool_lists (tenant text not null, hash text not null, tools text not null,
      constraint tool_lists_key primary key (tenant, hash));
    create table sessions (id text not null, sealed text not null, expires_at text not null, claimed_until text not null,
      constraint sessions_key primary key (id));
    create table sign_ins (id text not null, sealed text not null, expires_at text not null, claimed_until text not null,
      constraint sign_ins_key primary key (id));
    ${searchDialectOf(db).create};
    ${LASTING_TABLES};
    ${TRIGGER_TABLES}`;
  await runScript(db, script);
  const { rows } = await sql`select 1 from entries_v1 limit 1`.execute(db);
  if (rows.length === 0) await sql`drop table entries_v1`.execute(db);
}

async function runScript(db: Db, script: string): Promise<void> {
  for (const statement of script.split(";")) await sql.raw(statement.trim()).execute(db);
}

/** Step n takes a database from format n - 1 to n. A released step is never edited: add another. */
const MIGRATIONS = [(db: Db): Promise<void> => runScript(db, FIRST_TABLES), createCompactLog];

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

/** Whether the entries of format 1 have yet to be moved. Until they are, the database must not be served. */
export async function hasOldEntries(db: Db): Promise<boolean> {
  const { rows } = await (isPostgres(db)
    ? sql`select from pg_tables where schemaname = current_schema() and tablename = 'entries_v1'`
    : sql`select 1 from sqlite_master where name = 'entries_v1'`
  ).execute(db);
  return rows.length > 0;
}
