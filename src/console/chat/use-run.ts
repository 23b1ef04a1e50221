import { useEffect, useRef, useState } from "react";
import { client } from "../api/client.ts";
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
    const follow = async (): Promise<void> => {
      const stream = client.runs.follow(runId, { after: latest.current.seq, signal: leave.signal });
      for await (const batch of stream.batches()) {
        const events = batch.filter((event) => "branch" in event);
        if (events.length === 0) continue;
        latest.current = fold(latest.current, events);
        setView(latest.current);
      }
    };
    // However it ends, the thread says what is next: a question, the next run, or that it was deleted.
    const ended = (): unknown => isOpen && !leave.signal.aborted && refreshAll();
    follow().then(ended, ended);
    return () => leave.abort();
  }, [runId, version, isOpen]);
  return view;
}
