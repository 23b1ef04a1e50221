import { type ReactNode, useState } from "react";
import type { PendingInterrupt } from "../../core/store.ts";
import { useExpertSummary, useInbox, useMe } from "../api/resources.ts";
import { titleOf } from "../experts/avatar.tsx";
import { href } from "../shell/route.ts";
import { Page } from "../ui/page.tsx";
import { Empty, Loaded, Time } from "../ui/parts.tsx";
import { Questions } from "./questions.tsx";

export function InboxPage(): ReactNode {
  // A new list has seen nothing, and so shows only the open questions.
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
            <Questions
              key={list}
              open={interrupts}
              showsSettled
              origin={(interrupt) => <Origin interrupt={interrupt} />}
            />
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

function Origin({ interrupt }: { interrupt: PendingInterrupt }): ReactNode {
  return (
    <small>
      {titleOf(useExpertSummary(interrupt.expert))} asked <Time at={interrupt.createdAt} />, working for{" "}
      {interrupt.user}. <ThreadLink interrupt={interrupt} />
    </small>
  );
}

/** An approver from outside the thread may answer, but not read it. */
function ThreadLink({ interrupt }: { interrupt: PendingInterrupt }): ReactNode {
  const me = useMe().data;
  const mayRead = me?.user === interrupt.user || me?.roles.includes("admin");
  return mayRead && <a href={href("threads", interrupt.threadId)}>Open the thread</a>;
}
