import { type ReactNode, useState } from "react";
import type { PendingInterrupt } from "../../core/store.ts";
import { useExpertSummary, useInbox, useMe } from "../api/resources.ts";
import { titleOf } from "../experts/avatar.tsx";
import { href } from "../shell/route.ts";
import { Page } from "../ui/page.tsx";
import { Empty, Loaded, Notice, Time } from "../ui/parts.tsx";
import { Question } from "./question.tsx";

export function InboxPage(): ReactNode {
  const [settled, setSettled] = useState<{ interrupt: PendingInterrupt; by: "you" | "another" }>();
  return (
    <Page title="Inbox">
      {settled && (
        <Notice tone={settled.by === "you" ? "good" : "warn"}>
          {settled.by === "you" ? "Your answer was taken." : "That had already been answered, or had expired."}{" "}
          <ThreadLink interrupt={settled.interrupt} />
        </Notice>
      )}
      <Loaded from={useInbox()}>
        {({ interrupts, nextCursor }) => (
          <>
            {interrupts.length === 0 && (
              <Empty icon="inbox" title="Nothing is waiting for you">
                <p>When an expert needs an approval or an answer, its run pauses and the question appears here.</p>
              </Empty>
            )}
            {interrupts.map((interrupt) => (
              <Question
                key={interrupt.id}
                interrupt={interrupt}
                threadId={interrupt.threadId}
                onSettled={(by) => setSettled({ interrupt, by })}
              >
                <Origin interrupt={interrupt} />
              </Question>
            ))}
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
