import { type ReactNode, useState } from "react";
import type { Write } from "../../core/writes.ts";
import { client } from "../api/client.ts";
import { refreshAll, useMayRead } from "../api/resources.ts";
import { tabState, useTabState } from "../api/tab-state.ts";
import { href } from "../shell/route.ts";
import { ActionButton, Feedback, useAction } from "../ui/action.tsx";
import { Payload } from "../ui/code.tsx";
import { Dialog } from "../ui/dialog.tsx";
import { briefArguments } from "../ui/format.ts";
import { Disclosure, Notice } from "../ui/parts.tsx";
import { OutcomeBadge } from "./outcome-badge.tsx";

/** An audit needs the date and the time, not how long ago it was. */
const exactly = (time: string): string => new Date(time).toLocaleString(undefined, { timeZoneName: "short" });

export function WriteCard({ write }: { write: Write }): ReactNode {
  const { name, server, user, approvedBy, outcome, startedAt, settled } = write;
  const [isSettling, setSettling] = useState(false);
  return (
    <section className="card panel write" aria-label={`${name}, ${exactly(startedAt)}`}>
      <header>
        <h2>
          <code>{name}</code>
        </h2>
        <OutcomeBadge outcome={outcome} />
        {outcome === "unknown" && !settled && (
          <button type="button" className="small" onClick={() => setSettling(true)}>
            Settle
          </button>
        )}
      </header>
      <code className="muted">{briefArguments(write.arguments)}</code>
      <p>
        Asked by <strong>{user}</strong>.{" "}
        {approvedBy.length > 0 ? (
          <>
            Approved by <strong>{approvedBy.join(", ")}</strong>.
          </>
        ) : (
          "It needed no approval."
        )}{" "}
        <small>
          <time dateTime={startedAt}>{exactly(startedAt)}</time>
          {server && ` · ${server}`}
        </small>
      </p>
      {settled && (
        <Notice tone="plain" title={`${settled.by} found that it ${settled.happened ? "happened" : "did not happen"}`}>
          {settled.note}
        </Notice>
      )}
      <Disclosure label="Details">
        <Details write={write} />
      </Disclosure>
      {isSettling && <Settle write={write} onClose={() => setSettling(false)} />}
    </section>
  );
}

function Details({ write }: { write: Write }): ReactNode {
  const { id, expert, threadId, threadDeleted, user } = write;
  const mayRead = useMayRead(threadDeleted ? undefined : threadId, user);
  return (
    <>
      <Payload title="Arguments" value={write.arguments} />
      <small>
        <code>{id}</code>, by {expert} in the thread <code>{threadId}</code>
        {threadDeleted && ", which has been deleted"}.{" "}
        {mayRead && <a href={href("threads", threadId)}>Open the thread</a>}
      </small>
    </>
  );
}

function Settle({ write, onClose }: { write: Write; onClose(): void }): ReactNode {
  const [note, setNote] = useTabState(tabState(`settle.${write.id}`, ""));
  const settle = useAction(async (happened: boolean) => {
    await client.writes.settle(write.id, { happened, note: note.trim() || undefined }).finally(refreshAll);
    setNote("");
    onClose();
  });
  return (
    <Dialog title="What became of this write?" onClose={onClose}>
      <p>
        <code>{`${write.name} ${briefArguments(write.arguments)}`}</code> was sent, and gave no result. Check the system
        itself, and say what you found. Nothing is sent again, and your finding cannot be changed.
      </p>
      <label className="field">
        <span>Note (optional)</span>
        <textarea maxLength={2000} value={note} onChange={(event) => setNote(event.target.value)} />
      </label>
      <Feedback on={settle} failure="The write was not settled" />
      <div className="buttons">
        <button type="button" className="quiet" onClick={onClose}>
          Cancel
        </button>
        <ActionButton isBusy={settle.isBusy} onClick={() => settle.run(false)}>
          It did not happen
        </ActionButton>
        <ActionButton isBusy={settle.isBusy} onClick={() => settle.run(true)}>
          It happened
        </ActionButton>
      </div>
    </Dialog>
  );
}
