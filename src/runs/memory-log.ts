import { LRUCache } from "lru-cache";
import { BelayError } from "../core/errors.ts";
import { idOf, type LogEntry, type LogQuery, type ThreadKey, type ThreadLog } from "../core/log.ts";

const IDLE_THREADS = 1000;

interface Kept {
  entries: LogEntry[];
  openRuns: number;
}

/** The log of a graph that has no store. It keeps every thread that has an open run, and the latest 1,000 others. */
export class MemoryLog implements ThreadLog {
  readonly #open = new Map<string, Kept>();
  readonly #idle = new LRUCache<string, Kept>({ max: IDLE_THREADS });

  async append(thread: ThreadKey, entries: readonly LogEntry[]): Promise<void> {
    const id = idOf(thread);
    const kept = this.#find(id);
    if (entries[0]?.seq !== kept.entries.length + 1) throw new BelayError("store_conflict", "the thread has moved on");
    for (const entry of entries) {
      kept.entries.push(entry);
      if (entry.type === "run.accepted") kept.openRuns++;
      if (entry.type === "run.finished" && entry.status !== "interrupted") kept.openRuns--;
    }
    const [home, other] = kept.openRuns > 0 ? [this.#open, this.#idle] : [this.#idle, this.#open];
    home.set(id, kept);
    other.delete(id);
  }

  async read(thread: ThreadKey, { after = 0, limit, runId, branch, type }: LogQuery = {}): Promise<LogEntry[]> {
    const matches = (entry: LogEntry): boolean =>
      entry.runId === (runId ?? entry.runId) &&
      entry.branch === (branch ?? entry.branch) &&
      [type ?? entry.type].flat().includes(entry.type);
    return this.#find(idOf(thread)).entries.slice(after).filter(matches).slice(0, limit);
  }

  #find(id: string): Kept {
    return this.#open.get(id) ?? this.#idle.get(id) ?? { entries: [], openRuns: 0 };
  }
}
