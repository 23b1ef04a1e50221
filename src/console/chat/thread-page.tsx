import { type ReactNode, useEffect, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { path, post, request } from "../api/client.ts";
import { refreshAll, useExpertSummary } from "../api/resources.ts";
import { titleOf } from "../experts/avatar.tsx";
import { go } from "../shell/route.ts";
import { Icon } from "../ui/icon.tsx";
import { Page } from "../ui/page.tsx";
import { Failure, Loaded } from "../ui/parts.tsx";
import { useAction } from "../ui/use-action.ts";
import { Composer } from "./composer.tsx";
import { Turn } from "./turn.tsx";
import { type Thread, useThread } from "./use-thread.ts";

export function ThreadPage({ id }: { id: string }): ReactNode {
  const thread = useThread(id);
  return (
    <Page title={thread.data?.title || "Thread"} actions={thread.data && <Delete thread={thread.data} />} isBare>
      <Loaded from={thread}>{(loaded) => <Conversation thread={loaded} />}</Loaded>
    </Page>
  );
}

function Conversation({ thread }: { thread: Thread }): ReactNode {
  const [isAtEnd, setAtEnd] = useState(true);
  const [current] = thread.openRuns;
  // The sidebar should not still say "running" of a thread that is seen to have stopped.
  useEffect(() => {
    if (thread.status !== "running") void refreshAll();
  }, [thread.status]);
  const cancel = useAction(async (runId: string) => {
    await post(path`/threads/${thread.id}/cancel`, { runId });
    await refreshAll();
  });
  const hint =
    current?.status === "interrupted"
      ? "Sending a message now declines what is waiting above."
      : current && "A message sent now waits for this run to end.";
  return (
    <>
      <Transcript isAtEnd={isAtEnd} setAtEnd={setAtEnd}>
        {thread.runs.map((run) => (
          <Turn key={run.id} run={run} thread={thread} onWithdraw={() => cancel.run(run.id)} />
        ))}
        <Failure title="The run was not stopped" error={cancel.error} />
      </Transcript>
      <Composer
        expert={thread.expert}
        title={titleOf(useExpertSummary(thread.expert))}
        threadId={thread.id}
        hint={hint}
        onSent={() => setAtEnd(true)}
        onStop={current && (() => cancel.run(current.id))}
      />
    </>
  );
}

interface TranscriptProps {
  isAtEnd: boolean;
  setAtEnd(isAtEnd: boolean): void;
  children: ReactNode;
}

/** Stays at the end as text comes in, until the reader scrolls up or opens something. */
function Transcript({ isAtEnd, setAtEnd, children }: TranscriptProps): ReactNode {
  const scroller = useRef<HTMLDivElement>(null);
  const lastTop = useRef(0);
  useEffect(() => {
    const outer = scroller.current;
    if (!outer || !isAtEnd) return;
    const resized = new ResizeObserver(() => outer.scrollTo({ top: outer.scrollHeight }));
    for (const element of [outer, ...outer.children]) resized.observe(element);
    const onClick = ({ target }: Event): void => {
      if (!(target instanceof Element && target.closest("details:not([open]) > summary"))) return;
      flushSync(() => setAtEnd(false));
      requestAnimationFrame(() => setAtEnd(isNearEnd(outer)));
    };
    outer.addEventListener("click", onClick);
    return () => {
      resized.disconnect();
      outer.removeEventListener("click", onClick);
    };
  }, [isAtEnd, setAtEnd]);
  const onScroll = ({ currentTarget: outer }: { currentTarget: HTMLElement }): void => {
    if (isNearEnd(outer)) setAtEnd(true);
    else if (outer.scrollTop < lastTop.current) setAtEnd(false);
    lastTop.current = outer.scrollTop;
  };
  return (
    <div className="transcript">
      <div className="scroll" ref={scroller} onScroll={onScroll}>
        <div className="column">{children}</div>
      </div>
      {!isAtEnd && (
        <button type="button" className="to-end" aria-label="Go to the latest" onClick={() => setAtEnd(true)}>
          <Icon name="down" />
        </button>
      )}
    </div>
  );
}

function isNearEnd({ scrollHeight, scrollTop, clientHeight }: HTMLElement): boolean {
  return scrollHeight - scrollTop - clientHeight < 8;
}

function Delete({ thread }: { thread: Thread }): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const remove = useAction(async () => {
    await request("DELETE", path`/threads/${thread.id}`);
    go();
    void refreshAll();
  });
  const label = "Delete this thread";
  return (
    <>
      <button
        type="button"
        className="quiet"
        aria-label={label}
        title={label}
        onClick={() => dialog.current?.showModal()}
      >
        <Icon name="trash" />
      </button>
      <dialog ref={dialog} className="card" aria-label={label}>
        <h2>Delete this thread?</h2>
        <p>
          {thread.openRuns.length > 0 && "Its run is stopped first. "}
          Its messages and tool results are removed for good.
        </p>
        <Failure title="The thread was not deleted" error={remove.error} />
        <div className="buttons">
          <button type="button" onClick={() => dialog.current?.close()}>
            Keep
          </button>
          <button type="button" className="danger" disabled={remove.isBusy} onClick={() => remove.run()}>
            Delete
          </button>
        </div>
      </dialog>
    </>
  );
}
