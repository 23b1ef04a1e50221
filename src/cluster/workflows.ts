// Runs in Temporal's sandbox, and is replayed from histories that older releases wrote: change its steps with care.
import { continueAsNew, defineSignal, scheduleActivity, setHandler, sleep, workflowInfo } from "@temporalio/workflow";
import type { ThreadKey } from "../core/log.ts";
import { failoverQueueOf } from "./queues.ts";

const MAX_HISTORY = 200;

/** An activity is retried until it is done. A replica that misses its heartbeats for 4 s counts as dead. */
const ON_ANY_REPLICA = {
  heartbeatTimeout: "4s",
  startToCloseTimeout: "365d",
  retry: { initialInterval: "100ms", maximumInterval: "1s" },
} as const;

/** Watches and sweeps have a task queue of their own, so that they never wait behind the threads that replicas work on. */
const onFailoverQueue = () => ({ ...ON_ANY_REPLICA, taskQueue: failoverQueueOf(workflowInfo().taskQueue) });

/** Finds a replica for a thread whose run did not start where it was accepted. It ends when no run is left to place. */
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

/** Only one sweep runs at a time, and it then waits, so many replicas make no more sweeps than one does. */
export async function sweep(): Promise<void> {
  await scheduleActivity("sweep", [], onFailoverQueue());
  await sleep("5s");
}

/** Runs for as long as one replica is alive. That replica sends the activities' heartbeats, wherever they began. */
export async function replica(activityIds: string[]): Promise<void> {
  const options = { ...onFailoverQueue(), startToCloseTimeout: "3650d" } as const;
  await Promise.all(activityIds.map((activityId) => scheduleActivity("watch", [], { ...options, activityId })));
}
