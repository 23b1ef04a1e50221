import type { RunEvent } from "../core/events.ts";
import type { ThreadKey } from "../core/log.ts";
import type { Thread } from "./thread.ts";
import type { Hold } from "./thread-cache.ts";

/** The other processes that serve the same log, any of which may be the one to work on a run. */
export interface Peers {
  /** Takes the place of `MAX_CRASHES`. */
  readonly maxCrashes: number;
  /** Sees to it that one of the processes calls `Scheduler.workOn` for the thread, until it has no run that can go on. */
  dispatch(thread: ThreadKey): void;
  /** Passes on that this process has added to the thread's log, or else the live `event` that it has published. */
  tell(thread: Thread, event?: RunEvent): void;
  /** Keeps up with what the others do to the thread, for a subscriber. `isBehind` says that it joins late. */
  watch(thread: ThreadKey, isBehind: boolean): Hold;
}
