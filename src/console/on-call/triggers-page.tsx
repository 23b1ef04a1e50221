import "./on-call.css";
import type { ReactNode } from "react";
import useSWR from "swr";
import type { NotifierSummary } from "../../core/notices.ts";
import type { TriggerSummary } from "../../core/triggers.ts";
import type { Replies } from "../../server/replies.ts";
import { client } from "../api/client.ts";
import { queryOf, useExpertSummary, useMaySeeTriggers } from "../api/resources.ts";
import { titleOf } from "../experts/avatar.tsx";
import { href, useRoute } from "../shell/route.ts";
import { Code } from "../ui/code.tsx";
import { counted, formatCount } from "../ui/format.ts";
import { Page } from "../ui/page.tsx";
import { Badge, Empty, Loaded, Time, type Tone } from "../ui/parts.tsx";
import { Notices } from "./notices.tsx";
import { OUTCOMES } from "./outcomes.ts";
import { Receipts } from "./receipts.tsx";

const TABS_ID = "lists";

const EXAMPLE = `triggers:
  alerts:
    type: alertmanager
    expert: sentinel
    secret: \${ALERT_SECRET}`;

const receiptsAt = (filters: Record<string, string> = {}): string => `${href("triggers")}?${queryOf(filters)}`;
const noticesAt = (filters: Record<string, string> = {}): string => receiptsAt({ list: "notices", ...filters });

export function TriggersPage(): ReactNode {
  return (
    <Page title="Triggers">
      {useMaySeeTriggers() ? (
        <Overview />
      ) : (
        <Empty icon="bolt" title="This page is for operators and admins">
          <a href={href("incidents")}>See the incidents</a>
        </Empty>
      )}
    </Page>
  );
}

function Overview(): ReactNode {
  // The cards are read apart from the list below them, so that they stay on the screen when its filters change.
  const intake = useSWR("latest receipt", () => client.triggers.list({ limit: 1 }));
  const failures = useSWR("failed notices", () => client.notices.list({ status: "failed", limit: 100 }));
  const data = intake.data && failures.data && { ...intake.data, outbox: failures.data };
  const showsNotices = useRoute().query.get("list") === "notices";
  return (
    <Loaded from={{ data, error: intake.error ?? failures.error }}>
      {({ triggers, receipts, outbox }) => (
        <>
          {triggers.length === 0 && <NoTriggers />}
          <div className="summaries">
            {triggers.map((trigger) => (
              <Trigger key={trigger.name} trigger={trigger} />
            ))}
            {outbox.notifiers.map((notifier) => (
              <Notifier key={notifier.name} notifier={notifier} failures={outbox} />
            ))}
          </div>
          {[triggers, receipts, outbox.notifiers, outbox.notices].some(({ length }) => length > 0) && (
            <>
              <nav className="tabs" id={TABS_ID} aria-label="Lists" tabIndex={-1}>
                <a href={receiptsAt()} aria-current={!showsNotices}>
                  What came in
                </a>
                <a href={noticesAt()} aria-current={showsNotices}>
                  Notices
                </a>
              </nav>
              {showsNotices ? <Notices notifiers={outbox.notifiers} /> : <Receipts triggers={triggers} />}
            </>
          )}
        </>
      )}
    </Loaded>
  );
}

function NoTriggers(): ReactNode {
  return (
    <Empty icon="bolt" title="Your tenant has no triggers">
      <p>
        A trigger starts a run when an alert arrives, or on a schedule. Add one to <code>belay.yaml</code>, with your{" "}
        <code>tenant</code> unless that is <code>local</code>, and run <code>belay reload</code>.
      </p>
      <Code title="belay.yaml" language="yaml" text={EXAMPLE} />
      <p>
        Then <code>belay trigger test alerts</code> sends it a sample alert.
      </p>
    </Empty>
  );
}

function Trigger({ trigger }: { trigger: TriggerSummary }): ReactNode {
  const { name, type, expert, notify, cron, timezone, nextRunAt } = trigger;
  const counts = new Map(Object.entries(trigger.counts));
  const outcomes = Object.entries(OUTCOMES).filter(([outcome]) => counts.get(outcome));
  return (
    <section className="card panel" aria-label={`Trigger ${name}`}>
      <header>
        <h2>{name}</h2>
        <Badge>{type} trigger</Badge>
      </header>
      <p>
        Asks {titleOf(useExpertSummary(expert))}, and tells {notify.join(", ") || "nobody"}.{" "}
        {!cron && <a href={`${href("incidents")}?${queryOf({ trigger: name })}`}>Its incidents</a>}
      </p>
      <p className="muted">
        <code>{cron ?? `POST ${location.pathname}api/v1/triggers/${encodeURIComponent(name)}`}</code>
        {cron && ` in ${timezone}.`}
        {nextRunAt && (
          <>
            {" "}
            The next slot is <time dateTime={nextRunAt}>{slotTime(nextRunAt, timezone)}</time> there.
          </>
        )}
      </p>
      <p className="labels">
        <small>{outcomes.length > 0 ? "Last 24 hours:" : "Nothing in the last 24 hours."}</small>
        {outcomes.map(([outcome, { tone, label }]) => (
          <ListLink key={outcome} tone={tone} to={receiptsAt({ trigger: name, outcome })}>
            {label}: {formatCount(counts.get(outcome) ?? 0)}
          </ListLink>
        ))}
      </p>
    </section>
  );
}

function slotTime(slot: string, timeZone: string | undefined): string {
  return new Date(slot).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short", timeZone });
}

/** `failures` has the latest notices that any notifier has given up. */
function Notifier({ notifier, failures }: { notifier: NotifierSummary; failures: Replies["NoticePage"] }): ReactNode {
  const { name, type, waiting, oldestAt } = notifier;
  const failed = failures.notices.filter((notice) => notice.notifier === name).length;
  return (
    <section className="card panel" aria-label={`Notifier ${name}`}>
      <header>
        <h2>{name}</h2>
        <Badge>{type} notifier</Badge>
      </header>
      <p className="labels">
        {oldestAt ? (
          <>
            <ListLink tone="warn" to={noticesAt({ notifier: name })}>
              {counted(waiting, "notice")} to send
            </ListLink>
            <small>
              The oldest was written <Time at={oldestAt} />.
            </small>
          </>
        ) : (
          <small>No notice is waiting.</small>
        )}
        {failed > 0 && (
          <ListLink tone="bad" to={noticesAt({ notifier: name, status: "failed" })}>
            {failed}
            {failures.nextCursor && "+"} failed
          </ListLink>
        )}
      </p>
    </section>
  );
}

/** A count that filters the list below the cards. The list may be out of sight, so the link also goes to it. */
function ListLink({ tone, to, children }: { tone: Tone; to: string; children: ReactNode }): ReactNode {
  const goToList = (): void => {
    const tabs = document.getElementById(TABS_ID);
    tabs?.scrollIntoView();
    tabs?.focus();
  };
  return (
    <a className={`badge ${tone}`} href={to} onClick={goToList}>
      {children}
    </a>
  );
}
