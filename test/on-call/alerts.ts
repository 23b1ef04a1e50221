/** One alert as Alertmanager sends it. */
export const alert = (name: string, rest: object = {}) => ({
  status: "firing",
  labels: { alertname: name, severity: "critical" },
  annotations: { summary: `${name} is bad` },
  startsAt: "2026-03-01T03:00:00.000Z",
  endsAt: "0001-01-01T00:00:00Z",
  fingerprint: `fingerprint-of-${name}`,
  ...rest,
});

export const ended = (name: string, rest: object = {}) =>
  alert(name, { status: "resolved", endsAt: "2026-03-01T04:00:00.000Z", ...rest });

/** The body of Alertmanager's webhook. */
export const group = (groupKey: string, ...alerts: { status: string }[]) => ({
  version: "4",
  groupKey,
  status: alerts.some(({ status }) => status === "firing") ? "firing" : "resolved",
  truncatedAlerts: 0,
  alerts,
});
