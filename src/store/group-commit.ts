import { setImmediate as nextTurn } from "node:timers/promises";
import type { Engine, WriteOptions } from "./database.ts";
import type { Db } from "./query.ts";

/** Commits what `work` does, or nothing if that throws. */
export type Transact = <T>(work: (tx: Db) => Promise<T>, options: Required<WriteOptions>) => Promise<T>;

interface Write extends Required<WriteOptions> {
  work(tx: Db): Promise<unknown>;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/** For an engine with one writer: the writes of a turn of the event loop share a commit, and so the wait for the disk. */
export function groupCommits(transact: Transact): Engine["write"] {
  const waiting: Write[] = [];
  let isWriting = false;

  async function drain(): Promise<void> {
    isWriting = true;
    while (waiting.length > 0) {
      await nextTurn();
      await commit(transact, waiting.splice(0));
    }
    isWriting = false;
  }

  return (_scope, work, { mustSync = true, mayUseReserve = false } = {}) =>
    new Promise((resolve, reject) => {
      waiting.push({ work, mustSync, mayUseReserve, resolve, reject });
      if (!isWriting) void drain();
    });
}

async function commit(transact: Transact, writes: Write[]): Promise<void> {
  const runAll = async (tx: Db): Promise<unknown[]> => {
    const results: unknown[] = [];
    for (const write of writes) results.push(await write.work(tx));
    return results;
  };
  try {
    const results = await transact(runAll, {
      mustSync: writes.some((write) => write.mustSync),
      mayUseReserve: writes.every((write) => write.mayUseReserve),
    });
    for (const [index, write] of writes.entries()) write.resolve(results[index]);
  } catch (error) {
    // One write can fail the commit too, by being too large for the disk. That is rare, so each is then run again alone.
    for (const write of writes) {
      if (writes.length > 1) await commit(transact, [write]);
      else write.reject(error);
    }
  }
}
