import type { ThreadKey } from "../core/log.ts";

/** Messages to all other replicas. Each arrives whole and in its sender's order, or not at all. */
export interface Bus {
  open(receiver: { hear(message: string): void; rejoined(): void }): Promise<void>;
  /** Never fails. */
  send(message: string): Promise<void>;
  close(): Promise<void>;
}

/** The other processes that serve the same log, any of which may be the one to work on a run. */
export interface Peers {
  /** Takes the place of `MAX_CRASHES`. */
  readonly maxCrashes: number;
  readonly bus: Bus;
  /** Has one of the processes call `Runs.workOn` for the thread, until it has no run that can go on. */
  dispatch(thread: ThreadKey): void;
}
