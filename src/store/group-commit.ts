import { setImmediate as nextTurn } from "node:timers/promises";
import type { Engine } from "./database.ts";
import type { Db } from "./query.ts";
import type { Driver } from "./sqlite-driver.ts";

interface Write {
  work(tx: Db): Promise<unknown>;
  mustSync: boolean;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/** For an engine with one writer: the writes of a turn of the event loop share a commit, and so the wait for the disk. */
export function groupCommits(transact: Driver["transact"]): Engine["write"] {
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

  return (_scope, work, mustSync = true) =>
    new Promise((resolve, reject) => {
      waiting.push({ work, mustSync, resolve, reject });
      if (!isWriting) void drain();
    });
}

async function commit(transact: Driver["transact"], writes: Write[]): Promise<void> {
  const results: unknown[] = [];
  try {
    const mustSync = writes.some((write) => write.mustSync);
    await transact(mustSync, async (tx) => {
      for (const write of writes) results.push(await write.work(tx));
    });
    for (const [index, write] of writes.entries()) write.resolve(results[index]);
  } catch (error) {
    // One write failed, and not the commit: that is rare, so the others are run again instead of each having a savepoint.
    if (writes.length > 1 && results.length < writes.length) {
      for (const write of writes) await commit(transact, [write]);
    } else {
      for (const write of writes) write.reject(error);
    }
  }
}
