import type { ThreadKey } from "../core/log.ts";

/** Sends messages to all other replicas. Each arrives whole and in its sender's order, or not at all. */
export interface Bus {
  open(receiver: { onMessage(message: string): void; onReconnect(): void }): Promise<void>;
  /** Never throws. A message that cannot be sent is dropped. */
  send(message: string): Promise<void>;
  close(): Promise<void>;
}

/** The other processes that serve the same log. Any of them may be the one that executes a run. */
export interface Peers {
  /** Names this process in the `run.started` entries that it writes. */
  readonly id: string;
  /** Replaces `MAX_CRASHES`. */
  readonly maxCrashes: number;
  readonly bus: Bus;
  /** Makes one of the processes call `Runs.workOn` for the thread, until none of its runs is ready. */
  dispatch(thread: ThreadKey): void;
}
