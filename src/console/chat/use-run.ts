import { useEffect, useRef, useState } from "react";
import { type Follower, followRun } from "../api/follow-run.ts";
import { refreshAll } from "../api/resources.ts";
import { emptyView, fold, type RunView } from "./run-view.ts";

/**
 * A run, folded from its events; those of the past and those to come are the same stream. Nothing is read while `cue`
 * is undefined. A stream ends when its run pauses, so any change of `cue` looks for more. When the stream of a run that
 * `isOpen` ends, the rest of the page is read again.
 */
export function useRun(runId: string, cue: string | undefined, isOpen: boolean): RunView {
  const [view, setView] = useState(emptyView);
  const latest = useRef(view);
  useEffect(() => {
    if (cue === undefined) return;
    const leave = new AbortController();
    const follower: Follower = {
      after: () => latest.current.seq,
      hasStopped: () => latest.current.status !== undefined && latest.current.status !== "running",
      take: (events) => {
        latest.current = fold(latest.current, events);
        setView(latest.current);
      },
    };
    // However it ends, the thread says what is next: a question, the next run, or that it was deleted.
    const ended = (): unknown => isOpen && !leave.signal.aborted && refreshAll();
    followRun(runId, follower, leave.signal).then(ended, ended);
    return () => leave.abort();
  }, [runId, cue, isOpen]);
  return view;
}
