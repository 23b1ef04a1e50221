import { LRUCache } from "lru-cache";
import { BelayError } from "../core/errors.ts";
import type { LogEntry, LogQuery, ThreadKey, ThreadLog } from "../core/log.ts";

const idOf = ({ tenant, threadId }: ThreadKey): string => JSON.stringify([tenant, threadId]);

/** The log of a graph that was compiled without a store. It forgets the threads that were used longest ago. */
export class MemoryLog implements ThreadLog {
  readonly #threads = new LRUCache<string, LogEntry[]>({ max: 1000 });

  async append(thread: ThreadKey, entries: readonly LogEntry[]): Promise<void> {
    const log = this.#threads.get(idOf(thread)) ?? [];
    if (entries[0]?.seq !== log.length + 1) throw new BelayError("store_conflict", "the thread has moved on");
    for (const entry of entries) log.push(entry);
    this.#threads.set(idOf(thread), log);
  }

  async read(thread: ThreadKey, { after = 0, limit, runId, branch, type }: LogQuery = {}): Promise<LogEntry[]> {
    const matches = (entry: LogEntry): boolean =>
      entry.runId === (runId ?? entry.runId) &&
      entry.branch === (branch ?? entry.branch) &&
      entry.type === (type ?? entry.type);
    return (this.#threads.get(idOf(thread)) ?? []).slice(after).filter(matches).slice(0, limit);
  }
}
