import { MAIN_BRANCH } from "../core/events.ts";
import type { NewEntry, ThreadKey, ThreadLog } from "../core/log.ts";
import type { StateUpdate } from "../core/state.ts";
import { newId } from "../util/ids.ts";
import type { RetryPolicy } from "../util/retry.ts";
import { end } from "./ending.ts";
import type { RunRecord } from "./run-record.ts";
import { Thread } from "./thread.ts";

const ONCE: RetryPolicy = { retries: 0, budgetMs: 0 };

const NOTE =
  "The database was restored from a backup that was taken before the request above had been answered. Work on it may " +
  "have gone on after that, and is not recorded here. Check the actual state before you repeat any change.";

/**
 * Ends the open runs of a thread that comes from a backup, and gives their number. Each may have gone on after the backup
 * was taken, so going on from the log could send a write a second time. No other process may be working on the thread.
 */
export async function endRestoredRuns(log: ThreadLog, key: ThreadKey): Promise<number> {
  const thread = new Thread(key, log, () => {});
  await thread.catchUp();
  const runs = [...thread.state.openRuns];
  // The oldest goes first, because only the first run in the queue can add its message to the thread.
  for (const run of runs) {
    const { input } = await thread.readWhole(run.accepted, "input");
    await thread.write(() => endingOf(run, run.extended(input)), ONCE);
  }
  return runs.length;
}

/**
 * A run may have made calls that are not in the log at all, so the thread gets a note as well as results. The note stands
 * in for the answer, because some models refuse a system message in the middle of a thread.
 */
function endingOf(run: RunRecord, input: StateUpdate | undefined): NewEntry[] {
  const message = { id: newId("msg"), role: "assistant", content: NOTE, createdAt: new Date().toISOString() } as const;
  const about = { runId: run.id, branch: MAIN_BRANCH };
  return end(run, { status: "cancelled", cause: "restored", input }).toSpliced(
    -1,
    0,
    { type: "message", message, ...about },
    {
      type: "gap",
      gap: { kind: "other", reason: "the run was open in a backup that was restored, and may have gone on" },
      ...about,
    },
  );
}
