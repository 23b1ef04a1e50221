import { useEffect, useRef, useState } from "react";
import { followRun, type RunListener } from "../api/follow-run.ts";
import { refreshAll } from "../api/resources.ts";
import { emptyView, fold, type RunView } from "./run-view.ts";

/**
 * Follows a run's events, past and future, and folds them into a view. Nothing is read while `version` is undefined. The
 * stream ends when the run pauses, so it is opened again whenever `version` changes. If `isOpen` is set, the rest of the
 * page is refreshed when the stream ends.
 */
export function useRun(runId: string, version: string | undefined, isOpen: boolean): RunView {
  const [view, setView] = useState(emptyView);
  const latest = useRef(view);
  useEffect(() => {
    if (version === undefined) return;
    const leave = new AbortController();
    const listener: RunListener = {
      after: () => latest.current.seq,
      hasStopped: () => latest.current.status !== undefined && latest.current.status !== "running",
      take: (events) => {
        latest.current = fold(latest.current, events);
        setView(latest.current);
      },
    };
    // However it ends, the thread says what is next: a question, the next run, or that it was deleted.
    const ended = (): unknown => isOpen && !leave.signal.aborted && refreshAll();
    followRun(runId, listener, leave.signal).then(ended, ended);
    return () => leave.abort();
  }, [runId, version, isOpen]);
  return view;
}
