import "./on-call.css";
import type { ReactNode } from "react";
import type { ThreadDetail } from "../../core/thread.ts";
import { startRun } from "../api/client.ts";
import { queryOf, refreshAll } from "../api/resources.ts";
import { href } from "../shell/route.ts";
import { ActionButton, Feedback, useAction } from "../ui/action.tsx";
import { Icon } from "../ui/icon.tsx";
import { IncidentBadge } from "./badges.tsx";

/** For a thread whose trigger has been removed, and its prompt with it. */
const PLAIN_PROMPT = "Investigate what the notes above describe.";

/** Names the trigger that began a thread, and says whether its alerts are still firing. */
export function TriggerBar({ thread: { trigger, incident } }: { thread: ThreadDetail }): ReactNode {
  return (
    <p className="trigger-bar labels">
      <Icon name="bolt" />
      <span>
        Begun by the trigger{" "}
        {incident ? <a href={`${href("incidents")}?${queryOf({ trigger })}`}>{trigger}</a> : <strong>{trigger}</strong>}
      </span>
      <span role="status">{incident && <IncidentBadge state={incident} />}</span>
    </p>
  );
}

/** Starts the first run of a thread that its trigger stored without one. The model reads the alerts in the thread's notes. */
export function StartInvestigation({ thread }: { thread: ThreadDetail }): ReactNode {
  const { id: threadId, expert, triggerPrompt: message = PLAIN_PROMPT } = thread;
  const start = useAction(async () => {
    // The key comes from the thread, so that more clicks and other tabs start no second run.
    await startRun({ expert, threadId, message, existingThread: true, key: `investigate-${threadId}` });
    await refreshAll();
  });
  return (
    <div className="group">
      <p className="labels">
        <ActionButton icon="bolt" className="primary" isBusy={start.isBusy} onClick={start.run}>
          Start the investigation
        </ActionButton>
        <small>Sends this message in your name: “{message}”</small>
      </p>
      <Feedback on={start} failure="The investigation was not started" />
    </div>
  );
}
