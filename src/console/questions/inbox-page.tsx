import { type ReactNode, useState } from "react";
import type { PendingInterrupt } from "../../core/store.ts";
import { useExpertSummary, useInbox, useMayRead } from "../api/resources.ts";
import { titleOf } from "../experts/avatar.tsx";
import { href } from "../shell/route.ts";
import { Page } from "../ui/page.tsx";
import { Empty, Loaded, Time } from "../ui/parts.tsx";
import { Questions } from "./questions.tsx";

export function InboxPage(): ReactNode {
  // A new key makes the list forget the questions that it has seen, and so leaves only the open ones.
  const [list, setList] = useState(0);
  const clear = (
    <button type="button" className="clear-settled" onClick={() => setList(list + 1)}>
      Clear settled
    </button>
  );
  return (
    <Page title="Inbox" actions={clear}>
      <Loaded from={useInbox()}>
        {({ interrupts, nextCursor }) => (
          <>
            <Questions key={list} open={interrupts} showsSettled Origin={Origin} />
            {interrupts.length === 0 && (
              <Empty icon="inbox" title="Nothing is waiting for you">
                <p>When an expert needs an approval or an answer, its run pauses and the question appears here.</p>
              </Empty>
            )}
            {nextCursor && <p className="muted">These are the oldest. More will appear as you answer them.</p>}
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Origin({ interrupt: { expert, createdAt, user, threadId } }: { interrupt: PendingInterrupt }): ReactNode {
  // An approver from outside the thread may answer its question, but may not read the thread.
  const mayRead = useMayRead(threadId, user);
  return (
    <small>
      {titleOf(useExpertSummary(expert))} asked <Time at={createdAt} />, working for {user}.{" "}
      {mayRead && <a href={href("threads", threadId)}>Open the thread</a>}
    </small>
  );
}
