import type { Peers } from "../runs/peers.ts";
import type { Runs } from "../runs/runs.ts";

export type { Bus } from "../runs/peers.ts";
export type { RunRecord } from "../runs/run-record.ts";
export type { Runs };

/** What makes a host one replica of several. */
export interface Cluster extends Peers {
  /** Begins to take its share of the runs of the experts that it `serves`. */
  join(runs: Pick<Runs, "workOn">, serves: (expert: string) => boolean): Promise<void>;
  /** Has one of the replicas look for stored runs that were never dispatched, unless one has just done so. */
  sweep(): Promise<void>;
  /** Takes no more runs, but goes on dispatching them. */
  retire(): void;
  close(): Promise<void>;
}
