// Runs in Temporal's sandbox, and is replayed from histories that older releases wrote: change its steps with care.
import { continueAsNew, defineSignal, scheduleActivity, setHandler, sleep, workflowInfo } from "@temporalio/workflow";
import type { ThreadKey } from "../core/log.ts";

const MAX_HISTORY = 200;

/** Tried until it is done. A replica that misses its heartbeats for this long is taken for dead. */
const ON_ANY_REPLICA = {
  heartbeatTimeout: "4s",
  startToCloseTimeout: "365d",
  retry: { initialInterval: "100ms", maximumInterval: "1s" },
} as const;

/** Has the thread's runs worked on, one at a time, and ends when none can go on. Their order is the log's. */
export async function thread(key: ThreadKey): Promise<void> {
  let hasWork = true;
  setHandler(defineSignal("wake"), () => {
    hasWork = true;
  });
  while (hasWork) {
    if (workflowInfo().historyLength > MAX_HISTORY) await continueAsNew(key);
    hasWork = false;
    if (await scheduleActivity("work", [key], ON_ANY_REPLICA)) hasWork = true;
  }
}

/** Only one of these runs at a time, and it lingers, so the sweeps are as few with many replicas as with one. */
export async function sweep(): Promise<void> {
  await scheduleActivity("sweep", [], ON_ANY_REPLICA);
  await sleep("5s");
}
