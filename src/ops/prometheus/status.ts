import { z } from "zod";
import type { JsonObject } from "../../util/json.ts";
import { abridge } from "../../util/text.ts";
import { MAY_BE_OVER, type OwnMetrics, total } from "../own-metrics.ts";
import { listOf, type PrometheusApi } from "./api.ts";

const runtime = z.object({
  startTime: z.string().optional(),
  reloadConfigSuccess: z.boolean().optional(),
  lastConfigTime: z.string().optional(),
  corruptionCount: z.number().optional(),
  storageRetention: z.string().optional(),
});
const counts = listOf(z.object({ name: z.string(), value: z.number() }));
const tsdb = z.object({
  headStats: z.object({ numSeries: z.number() }).optional(),
  seriesCountByMetricName: counts,
  labelValueCountByLabelName: counts,
});
const alertmanagers = z.object({ activeAlertmanagers: listOf(z.unknown()) });

/** Prometheus's own state. Thanos and Mimir lack some of these routes, and the result is then partial. */
export async function readStatus(api: PrometheusApi): Promise<JsonObject> {
  const requests = [
    api.get("status/runtimeinfo", {}, runtime),
    api.get("status/tsdb", {}, tsdb),
    api.get("alertmanagers", {}, alertmanagers),
  ] as const;
  const [info, storage, receivers, metrics] = await Promise.all([
    api.optional("The state of the config", requests[0]),
    api.optional("The counts of series", requests[1]),
    api.optional("The list of Alertmanagers", requests[2]),
    api.optional("Undelivered alerts and jobs without targets", api.ownMetrics()),
  ]);
  // With nothing to show, the call fails, with the first request's error.
  if (!info && !storage && !receivers) await requests[0];
  const findings = [
    info?.reloadConfigSuccess === false &&
      `The last reload failed, so Prometheus still runs the config and rules of ${info.lastConfigTime}. ` +
        'Find the fault with "promtool check config", and reload.',
    Boolean(info?.corruptionCount) && "The write-ahead log was corrupt, so samples may be lost. Read Prometheus's log.",
    receivers?.activeAlertmanagers.length === 0 &&
      "Prometheus knows of no Alertmanager, so its alerts reach nobody. Check the alerting section of its config.",
    ...(metrics ? findingsIn(metrics) : []),
  ].filter(Boolean);
  return {
    findings,
    startedAt: info?.startTime,
    configLoadedAt: info?.lastConfigTime,
    retention: info?.storageRetention,
    alertmanagers: receivers?.activeAlertmanagers.length,
    seriesInMemory: storage?.headStats?.numSeries,
    metricsWithMostSeries: storage?.seriesCountByMetricName.map(({ name, value }) => ({ name, series: value })),
    labelsWithMostValues: storage?.labelValueCountByLabelName.map(({ name, value }) => ({ name, values: value })),
  };
}

/** The API calls an Alertmanager active whether or not it answers, and leaves out a job that has no targets. */
function findingsIn(metrics: OwnMetrics): (string | false)[] {
  const errors = total(metrics("prometheus_notifications_errors_total"));
  const dropped = total(metrics("prometheus_notifications_dropped_total"));
  const emptyJobs = metrics("prometheus_sd_discovered_targets")
    .filter(({ labels, value }) => labels.name === "scrape" && value === 0)
    .map(({ labels }) => labels.config);
  return [
    // Alerts are also dropped in the seconds before an Alertmanager is discovered, which is no fault.
    errors > 0 &&
      `Since Prometheus started, it had ${errors} errors in sending alerts, and ${dropped} alerts reached no ` +
        `Alertmanager. Check that Alertmanager is up, at the address in the config. ${MAY_BE_OVER}`,
    emptyJobs.length > 0 &&
      `Service discovery finds no target for these jobs, so they have no "up" series to alert on: ${abridge(emptyJobs.join(", "), 1000)}.`,
  ];
}
