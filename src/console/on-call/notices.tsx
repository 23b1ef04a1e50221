import type { ReactNode } from "react";
import type { Notice, NoticeStatus, NoticeType, NotifierSummary } from "../../core/notices.ts";
import { client, hasCode } from "../api/client.ts";
import { queryOf, refreshAll, usePages } from "../api/resources.ts";
import { href, useRoute } from "../shell/route.ts";
import { ActionButton, Feedback, useAction } from "../ui/action.tsx";
import { Filters, optionsOf, SelectFilter } from "../ui/filters.tsx";
import { counted, sentence } from "../ui/format.ts";
import { Paged } from "../ui/paged.tsx";
import { Time } from "../ui/parts.tsx";
import { labelsOf, StatusBadge, type Wording } from "./badges.tsx";

const STATUSES: Record<NoticeStatus, Wording> = {
  pending: { tone: "plain", label: "queued" },
  retrying: { tone: "warn", label: "retrying" },
  failed: { tone: "bad", label: "failed" },
  sent: { tone: "good", label: "sent" },
};

const EVENTS: Record<NoticeType, string> = {
  "run.finished": "A run ended",
  "run.interrupted": "A run waits for a person",
  "question.answered": "A question was answered",
  "incident.resolved": "An incident resolved",
  "trigger.skipped": "A trigger started no run",
};

/** The outbox: what has gone out, what waits and what has failed. */
export function Notices({ notifiers }: { notifiers: NotifierSummary[] }): ReactNode {
  const { query } = useRoute();
  const filters = { notifier: query.get("notifier") ?? "", status: query.get("status") ?? "" };
  const list = usePages("notices", client.notices.list, filters);
  const empty = <p className="muted">{queryOf(filters) ? "No notice matches." : "There has been no notice yet."}</p>;
  return (
    <>
      <Filters of="notices">
        <SelectFilter label="Notifier" name="notifier" options={optionsOf(notifiers.map(({ name }) => name))} />
        <SelectFilter label="Status" name="status" options={labelsOf(STATUSES)} />
      </Filters>
      <Paged from={list} itemsOf={(page) => page.notices} noun="notices" empty={empty}>
        {(notices) => (
          <ul className="card rows" aria-label="Notices">
            {notices.map((notice) => (
              <NoticeRow key={notice.id} notice={notice} />
            ))}
          </ul>
        )}
      </Paged>
    </>
  );
}

function NoticeRow({ notice }: { notice: Notice }): ReactNode {
  const { id, notifier, type, trigger, threadId, status, error, createdAt } = notice;
  const retry = useAction(async () => {
    await client.notices.retry(id).catch((refusal: unknown) => {
      // It has gone out meanwhile, which is what the person wanted.
      if (!hasCode(refusal, "already_settled")) throw refusal;
    });
    await refreshAll();
  });
  return (
    <li>
      <p className="labels">
        <strong>{notifier}</strong>
        <StatusBadge of={STATUSES[status]} />
        <a href={href("threads", threadId)}>{EVENTS[type]}</a>
        <small className="aside">
          {trigger && `${trigger} · `}
          <Time at={createdAt} />
        </small>
      </p>
      {error && <p>{sentence(error)}</p>}
      <p className="labels">
        <small>
          <Progress notice={notice} />
        </small>
        {(status === "retrying" || status === "failed") && (
          <ActionButton icon="refresh" className="small aside" isBusy={retry.isBusy} onClick={retry.run}>
            Retry now
          </ActionButton>
        )}
      </p>
      <Feedback on={retry} failure="The notice was not retried" />
    </li>
  );
}

function Progress({ notice: { status, attempts, nextAttemptAt = "", sentAt } }: { notice: Notice }): ReactNode {
  const tried = counted(attempts, "attempt");
  if (sentAt) {
    return (
      <>
        Sent <Time at={sentAt} />
        {attempts > 1 && `, after ${tried}`}.
      </>
    );
  }
  if (status === "failed") return `Belay gave up after ${tried}.`;
  if (status === "pending")
    return attempts > 0 ? "It is being sent." : "It goes out after any earlier notice of its thread.";
  return (
    <>
      {tried} so far. Next attempt: <Time at={nextAttemptAt} />.
    </>
  );
}
