import { setImmediate as nextTick } from "node:timers/promises";
import type { Engine, WriteOptions } from "../database.ts";
import type { Db } from "../query.ts";

/** Commits what `work` does, or nothing if that throws. */
export type Transact = <T>(work: (tx: Db) => Promise<T>, options: Required<WriteOptions>) => Promise<T>;

interface Write extends Required<WriteOptions> {
  work(tx: Db): Promise<unknown>;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/** Groups the writes of one tick of the event loop into one commit, so that they share the wait for the disk. */
export function groupCommits(transact: Transact): Engine["write"] {
  const waiting: Write[] = [];
  let isWriting = false;

  async function drain(): Promise<void> {
    isWriting = true;
    while (waiting.length > 0) {
      await nextTick();
      await commit(transact, waiting.splice(0));
    }
    isWriting = false;
  }

  return (_lockName, work, { mustSync = true, mayUseReserve = false } = {}) =>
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
    // One bad write fails the whole commit. That is rare, so each write is then simply run again alone.
    for (const write of writes) {
      if (writes.length > 1) await commit(transact, [write]);
      else write.reject(error);
    }
  }
}
