import { type ReactNode, useEffect, useRef } from "react";
import { hasCode, path, request } from "../api/client.ts";
import { refreshAll, useExpertSummary } from "../api/resources.ts";
import { useTabState } from "../api/tab-state.ts";
import { titleOf } from "../experts/avatar.tsx";
import { href, useGo } from "../shell/route.ts";
import { ActionButton, Feedback, useAction } from "../ui/action.tsx";
import { sentence } from "../ui/format.ts";
import { IconButton } from "../ui/icon.tsx";
import { Page } from "../ui/page.tsx";
import { Empty, Loaded } from "../ui/parts.tsx";
import { Composer } from "./composer.tsx";
import { draftOf, moveDraft } from "./draft.ts";
import { Transcript, type TranscriptHandle } from "./transcript.tsx";
import { Turn } from "./turn.tsx";
import { type Thread, useThread } from "./use-thread.ts";
import { cancelRun, useWithdrawnText } from "./withdraw.tsx";

export function ThreadPage({ id }: { id: string }): ReactNode {
  const thread = useThread(id);
  const { data, error } = thread;
  if (hasCode(error, "not_found")) return <MissingThread id={id} expert={data?.expert} reason={error.message} />;
  return (
    <Page title={data?.title || "Thread"} actions={data && <Delete thread={data} />} isBare>
      <Loaded from={thread}>{(loaded) => <Conversation thread={loaded} />}</Loaded>
    </Page>
  );
}

function Conversation({ thread }: { thread: Thread }): ReactNode {
  const transcript = useRef<TranscriptHandle>(null);
  const [current] = thread.openRuns;
  // The sidebar should not still say "running" of a thread that is seen to have stopped.
  useEffect(() => {
    if (thread.status !== "running") void refreshAll();
  }, [thread.status]);
  useWithdrawnText(thread);
  const stop = useAction(async () => current && cancelRun(thread.id, current.id), current?.id);
  const hint =
    current?.status === "interrupted"
      ? "Sending a message now declines what is waiting above."
      : current && "A message sent now waits for this run to end.";
  return (
    <>
      <Transcript ref={transcript}>
        {thread.runs.map((run) => (
          <Turn key={run.id} run={run} thread={thread} />
        ))}
      </Transcript>
      <Composer
        expert={{ name: thread.expert, title: titleOf(useExpertSummary(thread.expert)) }}
        threadId={thread.id}
        hint={hint}
        onSent={() => transcript.current?.goToEnd()}
        onPage={(direction) => transcript.current?.page(direction)}
        stop={current && { ...stop, runId: current.id }}
      />
    </>
  );
}

/** Keeps the message box, since the person may be typing. `expert` is given if this page has shown the thread. */
function MissingThread({ id, expert, reason }: { id: string; expert?: string; reason: string }): ReactNode {
  const [text] = useTabState(draftOf(id));
  return (
    <Page title="Thread" isBare>
      <div className="scroll">
        <Empty icon="alert" title={expert ? "This thread was deleted" : "Not found"}>
          <p role="alert">
            {sentence(reason)} {text && "Your text below was not sent."}
          </p>
          <a href={expert ? href("new", expert) : href()} onClick={() => moveDraft(id, undefined)}>
            {text ? "Take it to a new thread" : "Start a new thread"}
          </a>
        </Empty>
      </div>
      {(text || expert) && <Composer threadId={id} hint="Nothing can be sent to this thread." />}
    </Page>
  );
}

function Delete({ thread }: { thread: Thread }): ReactNode {
  const go = useGo();
  const dialog = useRef<HTMLDialogElement>(null);
  const remove = useAction(async () => {
    await request("DELETE", path`/threads/${thread.id}`).catch((error: unknown) => {
      // An earlier try whose reply was lost may have deleted it.
      if (!hasCode(error, "not_found")) throw error;
    });
    go(href());
    void refreshAll();
  });
  const label = "Delete this thread";
  return (
    <>
      <IconButton icon="trash" label={label} onClick={() => dialog.current?.showModal()} />
      <dialog ref={dialog} className="card" aria-label={label}>
        <h2>Delete this thread?</h2>
        <p>
          {thread.openRuns.length > 0 && "Its run is stopped first. "}
          Its messages and tool results are removed for good.
        </p>
        <Feedback on={remove} failure="The thread was not deleted" />
        <div className="buttons">
          <button type="button" onClick={() => dialog.current?.close()}>
            Keep
          </button>
          <ActionButton className="danger" isBusy={remove.isBusy} onClick={remove.run}>
            Delete
          </ActionButton>
        </div>
      </dialog>
    </>
  );
}
