import "./writes.css";
import type { ComponentProps, ReactNode } from "react";
import type { Replies } from "../../server/replies.ts";
import { request } from "../api/client.ts";
import { queryOf, usePages } from "../api/resources.ts";
import { href, replaceAddress, useRoute } from "../shell/route.ts";
import { Feedback, useAction } from "../ui/action.tsx";
import { Icon } from "../ui/icon.tsx";
import { Page } from "../ui/page.tsx";
import { Empty, Loaded } from "../ui/parts.tsx";
import { useDebounced } from "../ui/use-debounced.ts";
import { OUTCOME_TONES } from "./outcome-badge.tsx";
import { WriteCard } from "./write-card.tsx";

const DOWNLOAD_TIMEOUT_MS = 600_000;

export function WritesPage(): ReactNode {
  // The filters are in the page's address, so that a reload or a link keeps them.
  const { query } = useRoute();
  const filters = filtersIn(new URLSearchParams(useDebounced(String(query))));
  const list = usePages<Replies["WritePage"]>("/writes", filters);
  const download = useAction(() => downloadCsv(queryOf(filtersIn(query))));
  const bound = (
    name: string,
  ): Pick<ComponentProps<"input">, "value"> & { onChange(event: { target: { value: string } }): void } => ({
    value: query.get(name) ?? "",
    onChange: ({ target }) =>
      replaceAddress(`${href("writes")}?${queryOf({ ...Object.fromEntries(query), [name]: target.value })}`),
  });
  const field = (label: string, name: string, type: string): ReactNode => (
    <label className="field">
      <span>{label}</span>
      <input type={type} {...bound(name)} />
    </label>
  );
  const button = (
    <button type="button" aria-busy={download.isBusy} onClick={download.run}>
      <Icon name={download.isBusy ? "spinner" : "down"} /> Download CSV
    </button>
  );
  return (
    <Page title="Writes" actions={button}>
      <Feedback on={download} failure="The file was not downloaded" />
      <search className="write-filters" aria-label="Filter writes">
        <label className="field">
          <span>Outcome</span>
          <select {...bound("outcome")}>
            <option value="">any</option>
            {Object.keys(OUTCOME_TONES).map((outcome) => (
              <option key={outcome}>{outcome}</option>
            ))}
          </select>
        </label>
        {field("Asked by", "user", "text")}
        {field("Server", "server", "text")}
        {field("From", "from", "date")}
        {field("To", "to", "date")}
      </search>
      <Loaded from={list}>
        {(pages) => {
          // A new write pushes the others down between two requests, so one can be on two pages.
          const writes = [...new Map(pages.flatMap((page) => page.writes).map((write) => [write.id, write])).values()];
          return (
            <>
              {writes.map((write) => (
                <WriteCard key={write.id} write={write} />
              ))}
              {writes.length === 0 && (
                <Empty
                  icon="pen"
                  title={queryOf(filters) ? "No write matches" : "There are no writes that you may see"}
                >
                  <p>Every call that may change something is listed here, also after its thread has been deleted.</p>
                </Empty>
              )}
              {pages.at(-1)?.nextCursor && (
                <button type="button" className="quiet" onClick={() => void list.setSize(list.size + 1)}>
                  Show older writes
                </button>
              )}
            </>
          );
        }}
      </Loaded>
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
  const [outcome, user, server] = ["outcome", "user", "server"].map((name) => query.get(name)?.trim());
  return { outcome, user, server, since: startOf("from", 0), until: startOf("to", 1) };
}

/** A plain link could not send the page's key, so the file is fetched first. */
async function downloadCsv(query: string): Promise<void> {
  const options = { headers: { accept: "text/csv" }, signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS) };
  const url = URL.createObjectURL(await (await request("GET", `/writes?${query}`, options)).blob());
  Object.assign(document.createElement("a"), { href: url, download: "writes.csv" }).click();
  URL.revokeObjectURL(url);
}
