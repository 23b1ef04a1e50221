import { z } from "zod";
import type { JsonObject } from "../../util/json.ts";
import { abridge } from "../../util/text.ts";
import type { Backend } from "../backend.ts";
import { type Paging, page } from "../page.ts";
import type { ToolNamer } from "../tool.ts";
import { filterOf } from "./matchers.ts";

const labels = z.record(z.string(), z.string());
const ids = z.array(z.string()).nullish();
const alert = z.object({
  labels,
  annotations: labels.nullish(),
  startsAt: z.string(),
  fingerprint: z.string().optional(),
  generatorURL: z.string().optional(),
  receivers: z.array(z.object({ name: z.string() })).nullish(),
  status: z.object({ state: z.string(), silencedBy: ids, inhibitedBy: ids }),
});

type Alert = z.infer<typeof alert>;

export const ALERT_STATES = ["active", "silenced", "inhibited", "muted"] as const;

export function readAlerts(backend: Backend, matchers: string[] | undefined, signal: AbortSignal): Promise<Alert[]> {
  return backend.send({ path: "/api/v2/alerts", query: { filter: filterOf(matchers) }, reply: z.array(alert) }, signal);
}

export function listAlerts(
  alerts: Alert[],
  filter: Paging & { state?: (typeof ALERT_STATES)[number] },
  toolName: ToolNamer,
): JsonObject {
  const rank = (each: Alert): number => ALERT_STATES.indexOf(stateOf(each));
  const items = alerts
    .filter((each) => !filter.state || stateOf(each) === filter.state)
    .sort((a, b) => rank(a) - rank(b) || Date.parse(b.startsAt) - Date.parse(a.startsAt));
  const names = new Map(alerts.map((each) => [each.fingerprint, each.labels.alertname]));
  const show = (each: Alert): JsonObject => {
    const { silencedBy, inhibitedBy } = each.status;
    const query = URL.parse(each.generatorURL ?? "")?.searchParams.get("g0.expr");
    return {
      labels: each.labels,
      state: stateOf(each),
      startsAt: each.startsAt,
      annotations: Object.fromEntries(
        Object.entries(each.annotations ?? {}).map(([k, text]) => [k, abridge(text, 1000)]),
      ),
      query: query ? abridge(query, 4000) : undefined,
      receivers: each.receivers?.map(({ name }) => name),
      ...(silencedBy?.length ? { silencedBy } : {}),
      ...(inhibitedBy?.length ? { inhibitedBy: inhibitedBy.map((id) => names.get(id) ?? id) } : {}),
    };
  };
  const silenced = alerts.filter((each) => stateOf(each) === "silenced").length;
  const note =
    alerts.length === 0
      ? "Alertmanager has no such alert. That does not show that all is well: a rule may be failing, pending or missing."
      : silenced > 0 &&
        `Nobody is notified of the ${silenced} silenced, though they still fire. ${toolName("alerts.silences")} says ` +
          `who silenced them and why, and ${toolName("alerts.expire_silence")} ends a silence.`;
  const listed = page(
    { name: "alerts", items, order: "active ones first, and the newest of those first", show },
    filter,
  );
  return { ...(note && { note }), ...("shown" in listed && { commonest: commonest(items) }), ...listed };
}

/** Counts alerts by name, so that a flood of one does not hide the others. */
export function commonest(alerts: readonly Alert[]): { alertname: string; count: number }[] {
  const counts = new Map<string, number>();
  for (const {
    labels: { alertname = "" },
  } of alerts)
    counts.set(alertname, (counts.get(alertname) ?? 0) + 1);
  return Array.from(counts, ([alertname, count]) => ({ alertname, count }))
    .sort((a, b) => b.count - a.count)
    .slice(0, 20);
}

/** An alert that is suppressed for neither reason is in one of its route's muted times. */
function stateOf({ status }: Alert): (typeof ALERT_STATES)[number] {
  if (status.silencedBy?.length) return "silenced";
  if (status.inhibitedBy?.length) return "inhibited";
  return status.state === "suppressed" ? "muted" : "active";
}
