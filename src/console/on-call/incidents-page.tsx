import "./on-call.css";
import type { ReactNode } from "react";
import type { SWRInfiniteResponse } from "swr/infinite";
import type { ThreadSummary } from "../../core/thread.ts";
import type { Replies } from "../../server/replies.ts";
import { client } from "../api/client.ts";
import { queryOf, useExpertSummary, useMaySeeTriggers, usePages } from "../api/resources.ts";
import { titleOf } from "../experts/avatar.tsx";
import { href, useRoute } from "../shell/route.ts";
import { Filters, InputFilter, SelectFilter } from "../ui/filters.tsx";
import { Page } from "../ui/page.tsx";
import { Paged } from "../ui/paged.tsx";
import { Empty, Time } from "../ui/parts.tsx";
import { useDebounced } from "../ui/use-debounced.ts";
import { IncidentBadge, type IncidentState, labelsOf, StatusBadge, type Wording } from "./badges.tsx";

const INVESTIGATIONS: Record<ThreadSummary["status"], Wording> = {
  interrupted: { tone: "warn", label: "waits for a person" },
  idle: { tone: "warn", label: "not investigated" },
  queued: { tone: "good", label: "queued" },
  running: { tone: "good", label: "running" },
  completed: { tone: "plain", label: "finished" },
  failed: { tone: "bad", label: "run failed" },
  cancelled: { tone: "plain", label: "stopped" },
};

type List = SWRInfiniteResponse<Replies["ThreadPage"]>;

export function IncidentsPage(): ReactNode {
  const { query } = useRoute();
  const filters = { status: query.get("status") ?? "", trigger: useDebounced(query.get("trigger")?.trim() ?? "") };
  // These are two lists, so that an incident that has fired for days is not buried under those that have resolved since.
  const firing: List = usePages("threads", client.threads.list, { ...filters, incident: "firing" });
  const resolved: List = usePages("threads", client.threads.list, { ...filters, incident: "resolved" });
  const isEmpty = [firing, resolved].every(({ data, error }) => !error && data?.[0]?.threads.length === 0);
  const isFiltered = queryOf(filters) !== "";
  const maySeeTriggers = useMaySeeTriggers();
  return (
    <Page title="Incidents">
      <Filters of="incidents">
        <SelectFilter label="Investigation" name="status" options={labelsOf(INVESTIGATIONS)} />
        <InputFilter label="Trigger" name="trigger" />
      </Filters>
      {isEmpty ? (
        <Empty icon="bell" title={isFiltered ? "No incident matches" : "There are no incidents that you may see"}>
          <p>When a trigger takes an alert, it begins a thread, which is listed here.</p>
          {maySeeTriggers && <a href={href("triggers")}>See the triggers</a>}
        </Empty>
      ) : (
        <>
          <Incidents title="Firing" state="firing" list={firing} isFiltered={isFiltered} />
          <Incidents title="Resolved" state="resolved" list={resolved} isFiltered={isFiltered} />
        </>
      )}
    </Page>
  );
}

function Incidents(props: { title: string; state: IncidentState; list: List; isFiltered: boolean }): ReactNode {
  const { title, state, list, isFiltered } = props;
  const empty = <p className="muted">{isFiltered ? `No ${state} incident matches.` : `No incident is ${state}.`}</p>;
  return (
    <section className="group" aria-label={title}>
      <h2>{title}</h2>
      <Paged from={list} itemsOf={(page) => page.threads} noun={`${state} incidents`} empty={empty}>
        {(threads) => (
          <ul className="card rows">
            {threads.map((thread) => (
              <Incident key={thread.id} thread={thread} state={state} />
            ))}
          </ul>
        )}
      </Paged>
    </section>
  );
}

function Incident({ thread, state }: { thread: ThreadSummary; state: IncidentState }): ReactNode {
  const { id, title, status, trigger, expert, createdAt, updatedAt } = thread;
  return (
    <li>
      <p className="labels">
        <a href={href("threads", id)}>{title || "Untitled"}</a>
        <IncidentBadge state={state} />
        {status !== "completed" && <StatusBadge of={INVESTIGATIONS[status]} />}
      </p>
      <small>
        {trigger} · {titleOf(useExpertSummary(expert))} · began <Time at={createdAt} /> · updated{" "}
        <Time at={updatedAt} />
      </small>
    </li>
  );
}
