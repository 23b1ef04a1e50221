import { type ReactNode, type RefCallback, useCallback, useMemo, useState } from "react";
import type { RunStatus } from "../../core/events.ts";
import { useExpertSummary } from "../api/resources.ts";
import { Avatar, titleOf } from "../experts/avatar.tsx";
import { Question } from "../questions/question.tsx";
import { CopyButton } from "../ui/copy-button.tsx";
import { counted, sentence } from "../ui/format.ts";
import { Gaps } from "../ui/gaps.tsx";
import { Icon } from "../ui/icon.tsx";
import { Notice, Time } from "../ui/parts.tsx";
import { type RunView, viewOfMessages } from "./run-view.ts";
import { Steps } from "./steps.tsx";
import { useRun } from "./use-run.ts";
import type { Thread, ThreadRun } from "./use-thread.ts";

/** For a screen reader, which should not be read every word as it comes. */
const ANNOUNCEMENTS: Partial<Record<RunStatus, string>> = {
  running: "Working.",
  interrupted: "Waiting for an answer.",
  completed: "The answer is complete.",
};

/** One run: what the user wrote, and all that came of it. */
export function Turn({ run, thread, onWithdraw }: { run: ThreadRun; thread: Thread; onWithdraw(): void }): ReactNode {
  const [wasSeen, watch] = useSeen();
  const isCurrent = thread.openRuns[0]?.id === run.id;
  const isQueued = run.status !== undefined && !isCurrent;
  const interrupts = isCurrent ? thread.interrupts : [];
  // A browser has few connections: a queued run gets none, and a past one is read when it scrolls into view.
  const cue = isCurrent
    ? [run.status, thread.updatedAt, ...interrupts.map(({ id }) => id)].join()
    : wasSeen && !isQueued
      ? "ended"
      : undefined;
  const live = useRun(run.id, cue, isCurrent);
  const stored = useMemo(() => viewOfMessages(run.messages), [run.messages]);
  const view = run.messages.every(({ id }) => live.messageIds.has(id)) ? live : stored;
  const expert = useExpertSummary(live.expert ?? thread.expert);

  const texts = [...view.steps.values()].flatMap((step) => (step.kind === "text" && !step.owner ? [step] : []));
  const [first] = texts;
  const opening = first?.role === "user" ? first : undefined;
  const asked = opening?.text ?? run.waiting;
  const answer = texts.findLast(({ role }) => role === "assistant");
  const status = live.status ?? run.status;
  const isAtWork = isCurrent && (status === "running" || status === "queued");
  const tokens = live.usage ? live.usage.inputTokens + live.usage.outputTokens : 0;
  return (
    <article className="turn" ref={watch}>
      {asked && <p className="bubble verbatim">{asked}</p>}
      {isQueued ? (
        <p className="queued muted">
          Queued
          <button type="button" className="small" onClick={onWithdraw}>
            Withdraw
          </button>
        </p>
      ) : (
        <>
          <header>
            <Avatar expert={expert} />
            <strong>{titleOf(expert)}</strong>
            <small>{first && <Time at={(answer ?? first).time} />}</small>
          </header>
          <Steps runId={run.id} view={view} owner="" except={opening?.id} />
          {isAtWork && view.drafts.size === 0 && (
            <p className="working muted">
              <Icon name="spinner" /> Working…
            </p>
          )}
          <Ending view={live} />
          {interrupts.map((interrupt) => (
            <Question key={interrupt.id} interrupt={interrupt} threadId={thread.id} />
          ))}
          {!isCurrent && answer && (
            <footer>
              <CopyButton text={answer.text} label="Copy the answer" />
              {tokens > 0 && <small>{counted(tokens, "token")}</small>}
            </footer>
          )}
          {run === thread.runs.at(-1) && (
            <span className="unseen" aria-live="polite">
              {status && ANNOUNCEMENTS[status]}
            </span>
          )}
        </>
      )}
    </article>
  );
}

function Ending({ view: { status, error, gaps } }: { view: RunView }): ReactNode {
  return (
    <>
      <Gaps title={status === "completed" ? "Gaps in this answer" : "Gaps so far"} gaps={gaps} />
      {status === "cancelled" && <Notice tone="plain">This run was stopped before it finished.</Notice>}
      {error && (
        <Notice tone="bad" title="This run failed">
          {sentence(error.message)} <code>{error.code}</code>
        </Notice>
      )}
    </>
  );
}

/** Whether the element has been on or near the screen, and the ref to give it. */
function useSeen(): [boolean, RefCallback<Element>] {
  const [wasSeen, setSeen] = useState(false);
  const watch = useCallback((element: Element | null) => {
    if (!element) return;
    const observer = new IntersectionObserver(
      (entries) => entries.some(({ isIntersecting }) => isIntersecting) && setSeen(true),
      { root: element.closest(".scroll"), rootMargin: "400px" },
    );
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  return [wasSeen, watch];
}
