import "./writes.css";
import type { ReactNode } from "react";
import { client } from "../api/client.ts";
import { download as saveFile } from "../api/download.ts";
import { queryOf, usePages } from "../api/resources.ts";
import { useRoute } from "../shell/route.ts";
import { Feedback, useAction } from "../ui/action.tsx";
import { Filters, InputFilter, optionsOf, SelectFilter } from "../ui/filters.tsx";
import { Icon } from "../ui/icon.tsx";
import { Page } from "../ui/page.tsx";
import { Paged } from "../ui/paged.tsx";
import { Empty } from "../ui/parts.tsx";
import { useDebounced } from "../ui/use-debounced.ts";
import { OUTCOME_TONES } from "./outcome-badge.tsx";
import { WriteCard } from "./write-card.tsx";

export function WritesPage(): ReactNode {
  const { query } = useRoute();
  const filters = filtersIn(new URLSearchParams(useDebounced(String(query))));
  const list = usePages("writes", client.writes.list, filters);
  const download = useAction(() => saveFile("writes.csv", (options) => client.writes.csv(filtersIn(query), options)));
  const button = (
    <button type="button" aria-busy={download.isBusy} onClick={download.run}>
      <Icon name={download.isBusy ? "spinner" : "down"} /> Download CSV
    </button>
  );
  const empty = (
    <Empty icon="pen" title={queryOf(filters) ? "No write matches" : "There are no writes that you may see"}>
      <p>Every call that may change something is listed here, also after its thread has been deleted.</p>
    </Empty>
  );
  return (
    <Page title="Writes" actions={button}>
      <Feedback on={download} failure="The file was not downloaded" />
      <Filters of="writes">
        <SelectFilter label="Outcome" name="outcome" options={optionsOf(Object.keys(OUTCOME_TONES))} />
        <InputFilter label="Asked by" name="user" />
        <InputFilter label="Server" name="server" />
        <InputFilter label="From" name="from" type="date" />
        <InputFilter label="To" name="to" type="date" />
      </Filters>
      <Paged from={list} itemsOf={(page) => page.writes} noun="writes" empty={empty}>
        {(writes) => writes.map((write) => <WriteCard key={write.id} write={write} />)}
      </Paged>
    </Page>
  );
}

/** The API's filters for the page's. The dates are days in this browser's time zone, and both are included. */
function filtersIn(query: URLSearchParams): Record<string, string | undefined> {
  const startOf = (name: string, daysLater: number): string | undefined => {
    const day = new Date(`${query.get(name)}T00:00`);
    day.setDate(day.getDate() + daysLater);
    return Number.isNaN(day.getTime()) ? undefined : day.toISOString();
  };
  const [outcome, user, server] = ["outcome", "user", "server"].map((name) => query.get(name)?.trim() || undefined);
  return { outcome, user, server, since: startOf("from", 0), until: startOf("to", 1) };
}
