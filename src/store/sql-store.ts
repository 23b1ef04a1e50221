import { type LogEntry, needsSync, PROBE_BYTES, type ThreadKey } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import type { Store } from "../core/store.ts";
import { Database, type Engine, lockNameOf } from "./database.ts";
import { deleteThread, prune } from "./deletion.ts";
import { appendEntries, readEntries } from "./entries.ts";
import { encodeEntry } from "./entry-rows.ts";
import { runKpis, toolKpis } from "./kpi.ts";
import {
  claims,
  findRun,
  idleThreads,
  listInterrupts,
  threadsWithExpiredQuestions,
  unfinishedThreads,
} from "./lookups.ts";
import { memoryStore } from "./memory.ts";
import { noticeStore } from "./notices.ts";
import { postStore } from "./posts.ts";
import { type Db, execute } from "./query.ts";
import { sealedStore } from "./sealed.ts";
import { findThread, listThreads } from "./thread-list.ts";
import { findToolList } from "./tool-lists.ts";
import { triggerStore } from "./triggers.ts";
import { listWrites, settleWrite } from "./writes.ts";

async function probe(tx: Db): Promise<void> {
  await execute(tx, tx.insertInto("probes").values({ padding: " ".repeat(PROBE_BYTES) }));
  await execute(tx, tx.deleteFrom("probes"));
}

async function openThreads(db: Db): Promise<ThreadKey[]> {
  const query = db.selectFrom("runs").select(["tenant", "thread_id as threadId"]).where("ended_at", "is", null);
  return (await execute(db, query.distinct())).rows;
}

/** Whether these entries cancel or fail a run. That must work on a full disk, or the thread could not be deleted. */
function abandonsRun(entries: readonly LogEntry[]): boolean {
  const last = entries.at(-1);
  return last?.type === "run.finished" && (last.status === "cancelled" || last.status === "failed");
}

/** The store on any SQL engine. It owns the engine, and closes it. Its failures go to `logger` too. */
export function sqlStore(engine: Engine, logger?: Logger): Store {
  const database = new Database(engine, logger);
  return {
    location: engine.location,
    isNew: engine.isNew,
    async append(thread, entries) {
      const encoded = entries.map(encodeEntry);
      if (encoded.length === 0) return;
      const options = { mustSync: entries.some(needsSync), mayUseReserve: abandonsRun(entries) };
      await database.write(lockNameOf(thread), (tx) => appendEntries(tx, thread, encoded), options);
    },
    read: (thread, query = {}) => database.read((db) => readEntries(db, thread, query)),
    toolList: (tenant, hash) => database.read((db) => findToolList(db, tenant, hash)),
    thread: (thread, reader) => database.read((db) => findThread(db, thread, reader)),
    threads: (query) => database.read((db) => listThreads(db, query)),
    run: (tenant, runId) => database.read((db) => findRun(db, { tenant, run_id: runId })),
    runByIdempotencyKey: (tenant, user, key) =>
      database.read((db) => findRun(db, { tenant, caller: user, idempotency_key: key })),
    interrupts: (query) => database.read((db) => listInterrupts(db, query)),
    unfinishedThreads: () => database.read(unfinishedThreads),
    claims: () => database.read(claims),
    openThreads: () => database.read(openThreads),
    threadsWithExpiredQuestions: (time) => database.read((db) => threadsWithExpiredQuestions(db, time)),
    idleThreads: (time, limit) => database.read((db) => idleThreads(db, time, limit)),
    deleteThread: (thread, seq) => database.erase(lockNameOf(thread), (tx) => deleteThread(tx, thread, seq)),
    prune: (what, time, limit) => database.erase(["prune"], (tx) => prune(tx, what, time, limit)),
    probe: () => database.probe(probe),
    async spend(tenant, date) {
      const { readSpend } = await import("./spend.ts");
      return database.read((db) => readSpend(db, { tenant, date }));
    },
    kpi: {
      runs: (query) => database.read((db) => runKpis(db, query)),
      tools: (query) => database.read((db) => toolKpis(db, query)),
    },
    writes: {
      list: (query) => database.read((db) => listWrites(db, query)),
      settle: (tenant, id, settlement) =>
        database.write(["write", tenant, id], (tx) => settleWrite(tx, { tenant, id, thread: null }, settlement)),
    },
    triggers: triggerStore(database),
    notices: noticeStore(database),
    posts: postStore(database),
    sessions: sealedStore(database, "sessions"),
    signIns: sealedStore(database, "sign_ins"),
    memory: memoryStore(database),
    close: () => database.close(),
  };
}
