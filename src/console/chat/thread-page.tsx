import { type ReactNode, useEffect, useRef } from "react";
import { hasCode } from "../api/client.ts";
import { refreshAll, useExpertSummary } from "../api/resources.ts";
import { useTabState } from "../api/tab-state.ts";
import { titleOf } from "../experts/avatar.tsx";
import { StartInvestigation, TriggerBar } from "../on-call/trigger-thread.tsx";
import { href } from "../shell/route.ts";
import { useAction } from "../ui/action.tsx";
import { sentence } from "../ui/format.ts";
import { Page } from "../ui/page.tsx";
import { Empty, Loaded } from "../ui/parts.tsx";
import { Composer } from "./composer.tsx";
import { draftOf, moveDraft } from "./draft.ts";
import { Note } from "./note.tsx";
import { ThreadActions } from "./thread-actions.tsx";
import { Transcript, type TranscriptHandle } from "./transcript.tsx";
import { Turn } from "./turn.tsx";
import { type Thread, useThread } from "./use-thread.ts";
import { cancelRun, useWithdrawnText } from "./withdraw.tsx";

export function ThreadPage({ id }: { id: string }): ReactNode {
  const thread = useThread(id);
  const { data, error } = thread;
  if (hasCode(error, "not_found")) return <MissingThread id={id} last={data} reason={error.message} />;
  return (
    <Page title={data?.title || "Thread"} actions={data && <ThreadActions thread={data} />} isBare>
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
      ? `Sending a message now ${thread.shared ? "queues it behind" : "declines"} what is waiting above.`
      : current && "A message sent now waits for this run to end.";
  return (
    <>
      {thread.trigger && <TriggerBar thread={thread} />}
      <Transcript ref={transcript}>
        {thread.items.map((item) =>
          "role" in item ? <Note key={item.id} note={item} /> : <Turn key={item.id} run={item} thread={thread} />,
        )}
        {thread.status === "idle" && <StartInvestigation thread={thread} />}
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

/** Keeps the message box, since the person may be typing. `last` is the thread as this page last showed it. */
function MissingThread({ id, last, reason }: { id: string; last?: Thread; reason: string }): ReactNode {
  const { expert, shared: wasShared } = last ?? {};
  const [text] = useTabState(draftOf(id));
  return (
    <Page title="Thread" isBare>
      <div className="scroll">
        <Empty
          icon="alert"
          title={
            !expert ? "Not found" : wasShared ? "This thread was deleted, or closed to you" : "This thread was deleted"
          }
        >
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
