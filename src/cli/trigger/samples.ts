import { createHmac } from "node:crypto";
import { Webhook } from "standardwebhooks";
import type { Condition, SenderSettings } from "../../config/trigger-settings.ts";
import { BelayError } from "../../core/errors.ts";
import type { SettingsOf } from "../../triggers/senders/sender.ts";
import { newId } from "../../util/ids.ts";
import { isObject, type JsonObject } from "../../util/json.ts";

// All samples of a trigger are about one subject in one group, so that a recovery can end them with nothing remembered.
// Each has a start time or an id of its own, so that none is taken for a repeat.
const SUBJECT = "belay-trigger-test";

/** What a sample says, and whether it is the alert or its recovery. */
interface Sample {
  summary: string;
  description: string;
  isRecovery: boolean;
}

/** A sample with the user's own summary does not say that nothing is wrong, since the expert is meant to look into it. */
export function sampleOf({ summary, resolve = false }: { summary?: string; resolve?: boolean }): Sample {
  if (summary) return { summary, description: "This alert was sent by belay trigger test.", isRecovery: resolve };
  return {
    summary: "A sample alert from belay trigger test",
    description: "This is only a test. Nothing is wrong, and nothing needs to be changed.",
    isRecovery: resolve,
  };
}

/** Writes requests as one kind of sender would. */
interface Sampler<Settings extends SenderSettings> {
  body(settings: Settings, sample: Sample): JsonObject;
  /** The headers that prove knowledge of the secret. `body` is the text that is sent. */
  sign(settings: Settings, body: string): Record<string, string>;
}

const alertmanager: Sampler<SettingsOf<"alertmanager">> = { body: alertGroup, sign: bearer };

const grafana: Sampler<SettingsOf<"grafana">> = {
  body: (settings, sample) => ({
    ...alertGroup(settings, sample),
    version: "1",
    orgId: 1,
    state: sample.isRecovery ? "ok" : "alerting",
    title: sample.summary,
  }),
  sign({ secret, timestampHeader }, body) {
    const timestamp = secondsOf(new Date());
    return {
      [timestampHeader.toLowerCase()]: timestamp,
      "x-grafana-alerting-signature": hmac(secret, `${timestamp}:${body}`),
    };
  },
};

const pagerduty: Sampler<SettingsOf<"pagerduty">> = {
  body({ match }, { summary, description, isRecovery }) {
    // `match` knows a service and a priority by their summaries.
    const { service = SUBJECT, priority, ...others } = valuesFor(match);
    const data = nested({
      id: SUBJECT,
      type: "incident",
      title: summary,
      description,
      status: isRecovery ? "resolved" : "triggered",
      urgency: "low",
      "service.summary": service,
      ...(priority && { "priority.summary": priority }),
      ...others,
    });
    const event_type = isRecovery ? "incident.resolved" : "incident.triggered";
    const occurred_at = new Date().toISOString();
    return { event: { id: newId("sample"), event_type, resource_type: "incident", occurred_at, data } };
  },
  sign: ({ secret }, body) => ({ "x-pagerduty-signature": `v1=${hmac(secret, body)}` }),
};

const webhook: Sampler<SettingsOf<"webhook">> = {
  body({ match, groupBy = [], resolvedWhen, titleFrom = "title" }, { summary, description, isRecovery }) {
    if (isRecovery && !resolvedWhen)
      throw new BelayError("invalid_request", "this trigger has no resolvedWhen, so no request can end its incidents");
    const each = (paths: string[], value: string): JsonObject => Object.fromEntries(paths.map((path) => [path, value]));
    return nested({
      // The title may give way to a path of `groupBy` or `match`, so the summary has a field of its own too.
      summary,
      description,
      [titleFrom]: summary,
      // A field that is missing counts as empty text, which `resolvedWhen` may take for a recovery.
      ...each([...groupBy, ...Object.keys(resolvedWhen ?? {})], SUBJECT),
      ...valuesFor(match, resolvedWhen),
      ...(isRecovery && valuesFor(resolvedWhen)),
    });
  },
  sign(settings, body): Record<string, string> {
    const [id, time] = [newId("sample"), new Date()];
    // Standard Webhooks can sign only with a secret in its own form.
    if (!/^whsec_[A-Za-z\d+/]+=*$/.test(settings.secret)) return { ...bearer(settings), "idempotency-key": id };
    const signature = new Webhook(settings.secret).sign(id, time, body);
    return { "webhook-id": id, "webhook-timestamp": secondsOf(time), "webhook-signature": signature };
  },
};

export const SAMPLERS: Record<SenderSettings["type"], Sampler<SenderSettings>> = {
  alertmanager,
  grafana,
  pagerduty,
  webhook,
};

/** Whether `match` leaves a sample no group of its own, so that it shares an incident with real alerts. */
export function sharesRealGroup(settings: SenderSettings): boolean {
  const groupBy = settings.type === "webhook" ? settings.groupBy : undefined;
  return groupBy?.every((path) => Object.hasOwn(settings.match ?? {}, path)) ?? false;
}

function alertGroup({ match }: SenderSettings, { summary, description, isRecovery }: Sample): JsonObject {
  const status = isRecovery ? "resolved" : "firing";
  const now = new Date().toISOString();
  const labels = { alertname: "BelayTest", ...valuesFor(match) };
  const annotations = { summary, description };
  const endsAt = isRecovery ? now : "0001-01-01T00:00:00Z";
  return {
    version: "4",
    receiver: "belay",
    status,
    groupKey: SUBJECT,
    groupLabels: { alertname: labels.alertname },
    commonLabels: labels,
    commonAnnotations: annotations,
    truncatedAlerts: 0,
    alerts: [{ status, labels, annotations, startsAt: now, endsAt, fingerprint: SUBJECT }],
  };
}

/** For each path of the condition, a value that fits it, and if possible one that does not fit `avoided`. */
function valuesFor(condition: Condition = {}, avoided: Condition = {}): Record<string, string | undefined> {
  const entries = Object.entries(condition).map(([path, allowed]) => {
    const values = [allowed].flat();
    return [path, values.find((value) => ![avoided[path]].flat().includes(value)) ?? values[0]];
  });
  return Object.fromEntries(entries);
}

/** Turns dotted paths into objects. A path that clashes with another stays one key with dots, which a trigger also reads. */
function nested(fields: JsonObject): JsonObject {
  const root: JsonObject = Object.create(null);
  for (const [path, value] of Object.entries(fields)) {
    const clashes = Object.keys(fields).some((other) => path.startsWith(`${other}.`));
    const keys = clashes ? [path] : path.split(".");
    const last = keys.pop() ?? path;
    let parent = root;
    for (const key of keys) {
      parent[key] ??= Object.create(null);
      if (isObject(parent[key])) parent = parent[key];
    }
    parent[last] = value;
  }
  return root;
}

function bearer({ secret }: SenderSettings): Record<string, string> {
  if (/^[!-~]+$/.test(secret)) return { authorization: `Bearer ${secret}` };
  throw new BelayError(
    "invalid_config",
    "the trigger's secret has a space or another character that no bearer token has",
  );
}

function hmac(secret: string, text: string): string {
  return createHmac("sha256", secret).update(text).digest("hex");
}

function secondsOf(time: Date): string {
  return String(Math.floor(time.getTime() / 1000));
}
