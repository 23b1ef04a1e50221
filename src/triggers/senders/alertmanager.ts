import { z } from "zod";
import {
  type Alert,
  type AlertGroup,
  isHmacOf,
  type Sender,
  type SenderRequest,
  type SettingsOf,
  textOf,
} from "./sender.ts";

const labels = z.record(z.string(), z.unknown()).nullish();

const alertSchema = z.object({
  status: z.enum(["firing", "resolved"]).optional(),
  labels: labels.unwrap().unwrap(),
  annotations: labels,
  startsAt: z.string().nullish(),
  endsAt: z.string().nullish(),
  fingerprint: z.string().nullish(),
  generatorURL: z.string().nullish(),
  // Only Grafana sends these.
  values: z.unknown().optional(),
  dashboardURL: z.string().nullish(),
  panelURL: z.string().nullish(),
});

const bodySchema = z.object({
  status: z.enum(["firing", "resolved"]).optional(),
  groupKey: z.string().nullish(),
  groupLabels: labels,
  truncatedAlerts: z.number().nullish(),
  alerts: z.array(alertSchema),
});

function alertOf(alert: z.output<typeof alertSchema>, statusOfGroup = "firing"): Alert {
  const { status = statusOfGroup, fingerprint, labels, annotations, startsAt, endsAt, values } = alert;
  const isFiring = status === "firing";
  const subject = fingerprint || labels;
  const parts = [labels.alertname ?? "Alert", annotations?.summary, labels.instance];
  const [name, summary, instance] = parts.map((part) => textOf(part ?? ""));
  const links = [alert.generatorURL, alert.dashboardURL, alert.panelURL].filter(Boolean);
  return {
    // One time may be written with any number of decimals, and in any time zone.
    key: startsAt ? [subject, Date.parse(startsAt) || startsAt] : undefined,
    subject,
    isFiring,
    title: summary ? `${name}: ${summary}` : instance ? `${name} on ${instance}` : `${name}`,
    labels,
    // While an alert fires, its `endsAt` is a placeholder.
    data: {
      status,
      labels,
      annotations,
      values,
      startsAt,
      endsAt: isFiring ? undefined : endsAt,
      links: links[0] && links,
    },
  };
}

/** Alertmanager sends the whole group every time, so most of a request's alerts may be known already. */
function read(request: SenderRequest): AlertGroup {
  const { status, groupKey, groupLabels, truncatedAlerts, alerts: given } = request.json(bodySchema);
  const alerts = given.map((alert) => alertOf(alert, status));
  return {
    id: groupKey ?? groupLabels ?? {},
    alerts,
    isResolved: status === "resolved" && !alerts.some(({ isFiring }) => isFiring),
    repeatsWhileFiring: true,
    remark: truncatedAlerts ? `The sender left out ${truncatedAlerts} more, because of its max_alerts.` : undefined,
  };
}

export const alertmanager: Sender<SettingsOf<"alertmanager">> = { read };

export const grafana: Sender<SettingsOf<"grafana">> = {
  read,
  signature: {
    header: "X-Grafana-Alerting-Signature",
    isValid(signature, { header, bytes }, { secret, timestampHeader }) {
      const timestamp = header(timestampHeader);
      return isHmacOf(signature, secret, timestamp === undefined ? "" : `${timestamp}:`, bytes);
    },
  },
};
