import { type Kysely, sql } from "kysely";
import { parseObject } from "../../core/json.ts";
import { encodeJson } from "../../core/json-text.ts";
import { idOf, type LogEntry, type ThreadKey } from "../../core/log.ts";
import type { Engine } from "../database.ts";
import { findRunSeq, findThreadId, insertRows } from "../entries.ts";
import { type EncodedEntry, encodeEntry } from "../entry-rows.ts";
import { hasOldEntries } from "../migrations.ts";
import { type Db, execute } from "../query.ts";
import { EntryUpgrader } from "./upgrade-entry.ts";

const BATCH_ROWS = 1000;
const BATCH_BYTES = 8 * 1024 * 1024;

interface OldRow {
  tenant: string;
  thread_id: string;
  seq: number;
  run_id: string;
  body: string;
}

const withOld = (db: Db): Kysely<{ entries_v1: OldRow }> => db.withTables<{ entries_v1: OldRow }>() as never;

export type UpgradeProgress = (progress: { moved: number; total: number }) => void;

/**
 * Moves the log of format 1 into today's tables. Each batch is one transaction that also deletes what it has moved,
 * so an upgrade that is killed goes on where it was, and replicas that start together share the work.
 */
export async function moveEntries(engine: Engine, onProgress?: UpgradeProgress): Promise<void> {
  const inTurn = <T>(work: (tx: Db) => Promise<T>): Promise<T | undefined> =>
    engine.write(["migrations"], async (tx) => ((await hasOldEntries(tx)) ? work(tx) : undefined));
  const total = (await inTurn(countOld)) ?? 0;
  const mover = new Mover();
  for (let moved = 0; ; ) {
    if (total > 0) onProgress?.({ moved, total });
    const count = await inTurn((tx) => mover.moveBatch(tx));
    if (!count) return;
    moved += count;
  }
}

async function countOld(tx: Db): Promise<number> {
  const { rows } = await sql<{ n: number | string }>`select count(*) as n from entries_v1`.execute(tx);
  return Number(rows[0]?.n);
}

class Mover {
  /** The thread that the last row was of. A batch may end in the middle of one. */
  #current = { id: "", upgrader: new EntryUpgrader() };

  /** Gives the number of entries moved. With none left, it drops the old table. */
  async moveBatch(tx: Db): Promise<number> {
    const rows = await takeBatch(tx);
    if (rows.length === 0) await sql`drop table entries_v1`.execute(tx);
    let place: { name: string; thread?: number | string; run?: number } | undefined;
    for (const row of rows) {
      const key = { tenant: row.tenant, threadId: row.thread_id };
      const name = `${idOf(key)} ${row.run_id}`;
      if (place?.name !== name) {
        place = { name, thread: await findThreadId(tx, key), run: await findRunSeq(tx, key, row.run_id) };
      }
      if (place.thread === undefined || place.run === undefined) {
        throw new Error(`entry ${row.seq} of thread "${key.threadId}" belongs to no run`);
      }
      const encoded = this.#encode(key, row);
      await insertRows(tx, place.thread, place.run, encoded);
      await updateIndexes(tx, key, encoded.entry);
    }
    return rows.length;
  }

  /** A damaged entry is moved as it is, so that its thread alone stays unreadable. */
  #encode(key: ThreadKey, { seq, run_id: runId, body }: OldRow): EncodedEntry {
    if (this.#current.id !== idOf(key)) this.#current = { id: idOf(key), upgrader: new EntryUpgrader() };
    const old = parseObject(body) as LogEntry | undefined;
    if (old) return encodeEntry(this.#current.upgrader.upgrade(old));
    const time = new Date(0).toISOString();
    const { entry, row } = encodeEntry({ type: "custom", name: "damaged", runId, branch: "main", seq, time });
    return { entry, row: { ...row, body }, large: [] };
  }
}

/** Fills in what the index tables have gained in this format. */
async function updateIndexes(tx: Db, { tenant, threadId }: ThreadKey, entry: LogEntry): Promise<void> {
  if (entry.type === "run.finished" && entry.status !== "interrupted") {
    const run = tx.updateTable("runs").where((eb) => eb.and({ tenant, run_id: entry.runId }));
    await execute(tx, run.set({ last_seq: entry.seq }));
  } else if (entry.type === "interrupt") {
    const waiting = { tenant, thread_id: threadId, interrupt_id: entry.interrupt.id };
    const question = tx.updateTable("interrupts").where((eb) => eb.and(waiting));
    await execute(tx, question.set({ body: encodeJson(entry.interrupt) }));
  }
}

/** Reads and deletes the first rows of the old log. */
async function takeBatch(tx: Db): Promise<OldRow[]> {
  const db = withOld(tx);
  const inOrder = db.selectFrom("entries_v1").orderBy("tenant").orderBy("thread_id").orderBy("seq");
  const sizes = inOrder.select(["tenant", "thread_id", "seq", sql<number>`octet_length(body)`.as("bytes")]);
  const { rows: candidates } = await execute(tx, sizes.limit(BATCH_ROWS));
  let last: (typeof candidates)[number] | undefined;
  let bytes = 0;
  for (const row of candidates) {
    if (bytes < BATCH_BYTES) last = row;
    bytes += row.bytes;
  }
  if (!last) return [];
  const upToLast = sql<boolean>`(tenant, thread_id, seq) <= (${last.tenant}, ${last.thread_id}, ${last.seq})`;
  const { rows } = await execute(tx, inOrder.select(["tenant", "thread_id", "seq", "run_id", "body"]).where(upToLast));
  await execute(tx, db.deleteFrom("entries_v1").where(upToLast));
  return rows;
}
