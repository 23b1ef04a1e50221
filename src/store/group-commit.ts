import { setImmediate as nextTurn } from "node:timers/promises";
import type { Engine } from "./database.ts";
import type { Db } from "./query.ts";

interface Write {
  work(tx: Db): Promise<unknown>;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/** For an engine with one writer: the writes of a turn of the event loop share a commit, and so the wait for the disk. */
export function groupCommits(db: Db): Engine["write"] {
  const waiting: Write[] = [];
  let isWriting = false;

  async function drain(): Promise<void> {
    isWriting = true;
    while (waiting.length > 0) {
      await nextTurn();
      await commit(db, waiting.splice(0));
    }
    isWriting = false;
  }

  return (_scope, work) =>
    new Promise((resolve, reject) => {
      waiting.push({ work, resolve, reject });
      if (!isWriting) void drain();
    });
}

async function commit(db: Db, writes: Write[]): Promise<void> {
  const results: unknown[] = [];
  try {
    await db.transaction().execute(async (tx) => {
      for (const write of writes) results.push(await write.work(tx));
    });
    for (const [index, write] of writes.entries()) write.resolve(results[index]);
  } catch (error) {
    // One write failed, and not the commit: that is rare, so the others are run again instead of each having a savepoint.
    if (writes.length > 1 && results.length < writes.length) {
      for (const write of writes) await commit(db, [write]);
    } else {
      for (const write of writes) write.reject(error);
    }
  }
}
