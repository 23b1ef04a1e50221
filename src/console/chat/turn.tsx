import { type ReactNode, type RefCallback, useCallback, useMemo, useState } from "react";
import type { RunStatus } from "../../core/events.ts";
import { useExpertSummary, useMe } from "../api/resources.ts";
import { Avatar, titleOf } from "../experts/avatar.tsx";
import { TextWithAlerts } from "../on-call/alerts.tsx";
import { Questions } from "../questions/questions.tsx";
import { CopyButton } from "../ui/copy-button.tsx";
import { describeUsage } from "../ui/cost.ts";
import { Icon } from "../ui/icon.tsx";
import { Time } from "../ui/parts.tsx";
import { Attachments } from "./attachments.tsx";
import { answerWithNotes, RunNotes } from "./run-notes.tsx";
import { viewOfMessages } from "./run-view.ts";
import { Steps } from "./steps.tsx";
import { useRun } from "./use-run.ts";
import type { Thread, ThreadRun } from "./use-thread.ts";
import { LateWithdrawal, Withdraw } from "./withdraw.tsx";

/** A screen reader announces these in place of each streamed word. */
const ANNOUNCEMENTS: Partial<Record<RunStatus, string>> = {
  running: "Working.",
  interrupted: "Waiting for an answer.",
  completed: "The answer is complete.",
};

/** One run: what the user wrote, and all that came of it. */
export function Turn({ run, thread }: { run: ThreadRun; thread: Thread }): ReactNode {
  const [wasSeen, watch] = useSeen();
  const me = useMe().data;
  const isCurrent = thread.openRuns[0]?.id === run.id;
  const isQueued = run.status !== undefined && !isCurrent;
  const interrupts = isCurrent ? thread.interrupts : [];
  // A browser has few connections: a queued run gets none, and a past one is read when it scrolls into view.
  const state = [run.status, thread.updatedAt, ...interrupts.map(({ id }) => id)].join();
  const version = isCurrent ? state : wasSeen && !isQueued ? "ended" : undefined;
  const live = useRun(run.id, version, isCurrent);
  const stored = useMemo(() => viewOfMessages(run.messages), [run.messages]);
  const view = run.messages.every(({ id }) => live.messageIds.has(id)) ? live : stored;
  const expert = useExpertSummary(live.expert ?? thread.expert);

  const texts = [...view.steps.values()].flatMap((step) => (step.kind === "text" && !step.owner ? [step] : []));
  const [first] = texts;
  const opening = first?.role === "user" ? first : undefined;
  const asked = opening?.text ?? run.waiting;
  const answer = texts.findLast(({ role }) => role === "assistant");
  const status = live.status ?? run.status;
  const isRunning = isCurrent && (status === "running" || status === "queued");
  const usage = live.usage && describeUsage(live.usage);
  const isLast = run === thread.runs.at(-1);
  // The key comes from the run, so that it is retried once, however many clicks and tabs ask for that.
  const again = { expert: expert.name, threadId: thread.id, existingThread: true, key: `retry-${run.id}` };
  return (
    <article className={isQueued ? "turn in-queue" : "turn"} ref={watch}>
      {(asked || run.attachments) && run.user && (thread.shared || run.user !== me?.user) && (
        <small className="author">{run.user}</small>
      )}
      {asked && <TextWithAlerts text={asked} className="bubble" />}
      {run.attachments && <Attachments threadId={thread.id} attachments={run.attachments} showsImages={wasSeen} />}
      {isQueued ? (
        <Withdraw threadId={thread.id} run={run} />
      ) : (
        <>
          <header>
            <Avatar expert={expert} />
            <strong>{titleOf(expert)}</strong>
            <small>{first && <Time at={(answer ?? first).time} />}</small>
          </header>
          <Steps runId={run.id} view={view} owner="" except={opening?.id} />
          {isRunning && view.partials.size === 0 && (
            <p className="working muted">
              <Icon name="spinner" /> Working…
            </p>
          )}
          <RunNotes view={live} retry={isLast && asked ? { ...again, message: asked } : undefined} />
          <LateWithdrawal threadId={thread.id} runId={run.id} />
          <Questions
            open={interrupts.map((interrupt) => ({
              ...interrupt,
              threadId: thread.id,
              runId: run.id,
              user: run.user ?? "",
            }))}
            showsSettled={interrupts.length > 0}
          />
          {!isCurrent && (answer || usage) && (
            <footer>
              {/* Until the run's last event has come, its gaps are not known. */}
              {answer && (
                <CopyButton
                  text={answerWithNotes(answer.text, live)}
                  label="Copy the answer"
                  disabled={!live.usage || live.status === "running"}
                />
              )}
              {usage && <small>{usage}</small>}
            </footer>
          )}
          {isLast && (
            <span className="unseen" aria-live="polite">
              {status && ANNOUNCEMENTS[status]}
            </span>
          )}
        </>
      )}
    </article>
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
