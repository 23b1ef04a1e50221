import type { Peers } from "../runs/peers.ts";
import type { Scheduler } from "../runs/scheduler.ts";

export type { RunRecord } from "../runs/run-record.ts";
export type { Thread } from "../runs/thread.ts";
export type { Hold } from "../runs/thread-cache.ts";
export type { Scheduler };

/** What makes a host one replica of several. */
export interface Cluster extends Peers {
  /** Begins to hear from the others, and to take its share of the runs of the experts that it `serves`. */
  join(scheduler: Scheduler, serves: (expert: string) => boolean): Promise<void>;
  /** Has one of the replicas look for stored runs that were never dispatched, unless one has just done so. */
  sweep(): Promise<void>;
  /** Takes no more runs, but goes on dispatching them and hearing of them. */
  retire(): void;
  close(): Promise<void>;
}
