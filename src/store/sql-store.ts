import { isBinding, type ThreadKey } from "../core/log.ts";
import type { Store } from "../core/store.ts";
import { Database, type Engine, type Scope } from "./database.ts";
import { appendEntries, deleteEntries, encode, readEntries } from "./entries.ts";
import { runKpis, toolKpis } from "./kpi.ts";
import {
  findRun,
  findThread,
  idleThreads,
  listInterrupts,
  listThreads,
  threadsWithExpiredQuestions,
  unfinishedThreads,
} from "./lookups.ts";
import { memoryStore } from "./memory.ts";
import { type Db, execute } from "./query.ts";

/** About what a turn writes. A few bytes would still fit on a disk that has no room for a real entry. */
const PROBE_BYTES = 64 * 1024;

const scopeOf = ({ tenant, threadId }: ThreadKey): Scope => ["thread", tenant, threadId];

async function probe(tx: Db): Promise<void> {
  await execute(tx, tx.insertInto("probes").values({ padding: " ".repeat(PROBE_BYTES) }));
  await execute(tx, tx.deleteFrom("probes"));
}

/** The store on any SQL engine. It owns the engine, and closes it. */
export function sqlStore(engine: Engine): Store {
  const database = new Database(engine);
  return {
    async append(thread, entries) {
      const encoded = entries.map(encode);
      if (encoded.length === 0) return;
      await database.write(scopeOf(thread), (tx) => appendEntries(tx, thread, encoded), entries.some(isBinding));
    },
    read: (thread, query = {}) => database.read((db) => readEntries(db, thread, query)),
    thread: (thread) => database.read((db) => findThread(db, thread)),
    threads: (query) => database.read((db) => listThreads(db, query)),
    run: (tenant, runId) => database.read((db) => findRun(db, { tenant, run_id: runId })),
    runByIdempotencyKey: (tenant, user, key) =>
      database.read((db) => findRun(db, { tenant, caller: user, idempotency_key: key })),
    interrupts: (query) => database.read((db) => listInterrupts(db, query)),
    unfinishedThreads: () => database.read(unfinishedThreads),
    threadsWithExpiredQuestions: (time) => database.read((db) => threadsWithExpiredQuestions(db, time)),
    idleThreads: (time, limit) => database.read((db) => idleThreads(db, time, limit)),
    deleteThread: (thread, seq) => database.erase(scopeOf(thread), (tx) => deleteEntries(tx, thread, seq)),
    probe: () => database.write(undefined, probe),
    kpi: {
      runs: (query) => database.read((db) => runKpis(db, query)),
      tools: (query) => database.read((db) => toolKpis(db, query)),
    },
    memory: memoryStore(database),
    close: () => database.close(),
  };
}
