import type { ReactNode } from "react";
import type { Receipt, TriggerSummary } from "../../core/triggers.ts";
import type { Replies } from "../../server/replies.ts";
import { client } from "../api/client.ts";
import { queryOf, usePages } from "../api/resources.ts";
import { href, useRoute } from "../shell/route.ts";
import { Filters, optionsOf, SelectFilter } from "../ui/filters.tsx";
import { formatCount, sentence } from "../ui/format.ts";
import { Paged } from "../ui/paged.tsx";
import { Time } from "../ui/parts.tsx";
import { labelsOf, StatusBadge } from "./badges.tsx";
import { OUTCOMES } from "./outcomes.ts";

/** The requests and slots that the triggers have had, and what came of each. */
export function Receipts({ triggers }: { triggers: TriggerSummary[] }): ReactNode {
  const { query } = useRoute();
  const filters = { trigger: query.get("trigger") ?? "", outcome: query.get("outcome") ?? "" };
  const list = usePages("triggers", client.triggers.list, filters);
  const empty = queryOf(filters) ? (
    "Nothing that came in matches."
  ) : (
    <>
      Nothing has come in yet. To send a sample alert, run <code>belay trigger test</code> with a trigger’s name.
    </>
  );
  // Refusals of the same minute have the same id in every trigger.
  const itemsOf = (page: Replies["TriggerPage"]): Receipt[] =>
    page.receipts.map((receipt) => ({ ...receipt, id: `${receipt.trigger}/${receipt.id}` }));
  return (
    <>
      <Filters of="what came in">
        <SelectFilter label="Trigger" name="trigger" options={optionsOf(triggers.map(({ name }) => name))} />
        <SelectFilter label="Outcome" name="outcome" options={labelsOf(OUTCOMES)} />
      </Filters>
      <Paged from={list} itemsOf={itemsOf} noun="entries" empty={<p className="muted">{empty}</p>}>
        {(receipts) => (
          <ul className="card rows" aria-label="What came in">
            {receipts.map((receipt) => (
              <ReceiptRow key={receipt.id} receipt={receipt} />
            ))}
          </ul>
        )}
      </Paged>
    </>
  );
}

function ReceiptRow({ receipt }: { receipt: Receipt }): ReactNode {
  const { trigger, outcome, count, detail, threadId, title, receivedAt } = receipt;
  const { meaning } = OUTCOMES[outcome];
  return (
    <li>
      <p className="labels">
        <strong>{trigger}</strong>
        <StatusBadge of={OUTCOMES[outcome]} />
        {count > 1 && <span>{formatCount(count)} times</span>}
        {threadId && title !== undefined && <a href={href("threads", threadId)}>{title || "Untitled"}</a>}
        <small className="aside">
          <Time at={receivedAt} />
        </small>
      </p>
      {meaning && <p>{meaning}</p>}
      {detail && <p className="muted">{sentence(detail)}</p>}
      {threadId && title === undefined && <p className="muted">Its thread has been deleted.</p>}
    </li>
  );
}
