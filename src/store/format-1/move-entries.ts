import { type RawBuilder, sql } from "kysely";
import { MAIN_BRANCH } from "../../core/events.ts";
import { idOf, LOG_FORMAT, type LogEntry, type ThreadKey } from "../../core/log.ts";
import type { Logger } from "../../core/logger.ts";
import { encodeJson } from "../../util/json-text.ts";
import type { Engine } from "../database.ts";
import { findRunSeq, findThreadId, insertEntry, readEntries } from "../entries.ts";
import { type EncodedEntry, encodeEntry } from "../entry-rows.ts";
import { hasOldEntries } from "../migrations.ts";
import { type Db, execute } from "../query.ts";
import type { ThreadId } from "../tables.ts";
import { EntryUpgrader, RUN_FACTS } from "./upgrade-entry.ts";

const BATCH_ROWS = 1000;
const BATCH_BYTES = 8 * 1024 * 1024;
const REPORT_EVERY_MS = 2000;

interface OldRow {
  tenant: string;
  thread_id: string;
  seq: number;
  run_id: string;
  body: string;
}

type OldKey = Pick<OldRow, "tenant" | "thread_id" | "seq">;

/**
 * Moves the log of format 1 into today's tables. Each batch is one transaction that also deletes what it has moved,
 * so an upgrade that is killed goes on where it was, and replicas that start together share the work.
 */
export async function moveEntries({ db, write }: Pick<Engine, "db" | "write">, logger: Logger): Promise<void> {
  // The migration has numbered the threads in the order in which they are moved.
  const { rows } = await execute(
    db,
    db.selectFrom("threads").select(({ fn }) => fn.max("id").as("count")),
  );
  const threads = Number(rows[0]?.count);
  const mover = new EntryMover();
  let reportedAt = -Infinity;
  for (let last: OldKey | undefined; ; ) {
    const after = last;
    last = await write(["migrations"], async (tx) =>
      (await hasOldEntries(tx)) ? mover.moveBatch(tx, after) : undefined,
    );
    if (!last) break;
    if (performance.now() - reportedAt < REPORT_EVERY_MS) continue;
    reportedAt = performance.now();
    logger.info({}, `upgrading the database to format ${LOG_FORMAT}: at thread ${mover.thread} of ${threads}`);
  }
  logger.info({}, `upgraded the database to format ${LOG_FORMAT}`);
}

class EntryMover {
  /** The `id` of the thread that the last row was of. A batch may end in the middle of one. */
  thread: ThreadId | undefined;
  #name = "";
  #upgrader = new EntryUpgrader();
  #runId: string | undefined;
  #runSeq: number | undefined;

  /** Gives the last row that it moved. With none left, it drops the old table. */
  async moveBatch(tx: Db, after: OldKey | undefined): Promise<OldKey | undefined> {
    const rows = await takeBatch(tx, after);
    // Another replica may have moved a batch since this one's last.
    this.#runId = undefined;
    if (rows.length === 0) await sql`drop table entries_v1`.execute(tx);
    for (const row of rows) await this.#move(tx, row);
    return rows.at(-1);
  }

  async #move(tx: Db, row: OldRow): Promise<void> {
    const key = { tenant: row.tenant, threadId: row.thread_id };
    if (this.#name !== idOf(key)) {
      this.#name = idOf(key);
      this.#upgrader = new EntryUpgrader();
      this.#runId = undefined;
      this.thread = await findThreadId(tx, key);
    }
    if (this.#runId !== row.run_id) {
      this.#runId = row.run_id;
      this.#runSeq = await findRunSeq(tx, key, row.run_id);
      // Some of the run may have been moved already: before another run's entries, or by a process that was killed.
      const isBegun = this.#runSeq !== row.seq;
      this.#upgrader.turnToRun(
        isBegun ? await readEntries(tx, key, { runId: row.run_id, type: RUN_FACTS }).catch(() => []) : [],
      );
    }
    if (this.thread === undefined || this.#runSeq === undefined) {
      throw new Error(`entry ${row.seq} of thread "${key.threadId}" belongs to no run`);
    }
    const encoded = this.#encode(row);
    await insertEntry(tx, key.tenant, this.thread, this.#runSeq, encoded);
    await updateProjections(tx, key, encoded.entry);
  }

  /** An entry that cannot be read is moved as it is, so that it keeps no other thread from being served. */
  #encode({ seq, run_id: runId, body }: OldRow): EncodedEntry {
    try {
      return encodeEntry(this.#upgrader.upgrade(JSON.parse(body)));
    } catch {
      const time = new Date(0).toISOString();
      const { entry, row } = encodeEntry({ type: "custom", name: "unreadable", runId, branch: MAIN_BRANCH, seq, time });
      return { entry, row: { ...row, body }, large: [] };
    }
  }
}

/** Fills in the columns that the projections have gained in this format. */
async function updateProjections(tx: Db, { tenant, threadId }: ThreadKey, entry: LogEntry): Promise<void> {
  if (entry.type === "run.finished" && entry.status !== "interrupted") {
    const run = tx.updateTable("runs").where((eb) => eb.and({ tenant, run_id: entry.runId }));
    await execute(tx, run.set({ last_seq: entry.seq }));
  } else if (entry.type === "interrupt") {
    const waiting = { tenant, thread_id: threadId, interrupt_id: entry.interrupt.id };
    const question = tx.updateTable("interrupts").where((eb) => eb.and(waiting));
    await execute(tx, question.set({ body: encodeJson(entry.interrupt) }));
  }
}

/** Reads and deletes the next rows of the old log. Beginning `after` a row spares PostgreSQL its deleted ones. */
async function takeBatch(tx: Db, after: OldKey | undefined): Promise<OldRow[]> {
  const db = tx.withTables<{ entries_v1: OldRow }>();
  const key = sql`(tenant, thread_id, seq)`;
  const keyOf = ({ tenant, thread_id, seq }: OldKey): RawBuilder<unknown> => sql`(${tenant}, ${thread_id}, ${seq})`;
  const isNext = after ? sql<boolean>`${key} > ${keyOf(after)}` : sql<boolean>`true`;
  const next = db
    .selectFrom("entries_v1")
    .select(["tenant", "thread_id", "seq"])
    .where(isNext)
    .orderBy("tenant")
    .orderBy("thread_id")
    .orderBy("seq");
  const sizes = await execute(tx, next.select(sql<number>`octet_length(body)`.as("bytes")).limit(BATCH_ROWS));
  let last: OldKey | undefined;
  let bytes = 0;
  for (const row of sizes.rows) {
    if (bytes < BATCH_BYTES) last = row;
    bytes += row.bytes;
  }
  if (!last) return [];
  const isInBatch = sql<boolean>`${key} <= ${keyOf(last)}`;
  const { rows } = await execute(tx, next.select(["run_id", "body"]).where(isInBatch));
  await execute(tx, db.deleteFrom("entries_v1").where(isNext).where(isInBatch));
  return rows;
}
