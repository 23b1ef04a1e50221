import type { Peers } from "../runs/peers.ts";
import type { Runs } from "../runs/runs.ts";

export type { Bus } from "../runs/peers.ts";
export type { RunRecord } from "../runs/run-record.ts";
export type { Runs };

/** What makes a host one replica of several. */
export interface Cluster extends Peers {
  /** Makes this replica take a share of the runs, for the experts that it `serves`. */
  join(runs: Pick<Runs, "workOn" | "waitingCount">, serves: (expert: string) => boolean): Promise<void>;
  /** Makes one of the replicas look for stored runs that no live replica has, unless one has just done so. */
  sweep(): Promise<void>;
  /** Makes this replica take no more runs. It still dispatches runs to the others. */
  retire(): void;
  close(): Promise<void>;
}
