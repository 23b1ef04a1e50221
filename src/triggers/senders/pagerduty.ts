import { z } from "zod";
import { fieldAt, isHmacOf, type Sender, type SettingsOf, textOf } from "./sender.ts";

const FIRING = ["incident.triggered", "incident.reopened"];
const RESOLVED = "incident.resolved";

const eventSchema = z.object({ event: z.object({ id: z.string().nullish(), event_type: z.string() }) });
const incidentSchema = z.object({ event: z.object({ data: z.looseObject({ id: z.string() }) }) });

/** Version 3 of PagerDuty's webhooks. One of its incidents is a group with one alert. */
export const pagerduty: Sender<SettingsOf<"pagerduty">> = {
  signature: {
    header: "X-PagerDuty-Signature",
    // There are several while a secret is being replaced.
    isValid: (signatures, { bytes }, { secret }) =>
      signatures.split(",", 10).some((each) => isHmacOf(each.trim().replace(/^v1=/, ""), secret, bytes)),
  },
  read(request) {
    const { id, event_type: type } = request.json(eventSchema).event;
    const isFiring = FIRING.includes(type);
    if (!isFiring && type !== RESOLVED) return { id, alerts: [], isResolved: false, remark: `The event was ${type}.` };
    const { data } = request.json(incidentSchema).event;
    const references = ["service", "priority"].flatMap((field) => [
      [field, fieldAt(data, `${field}.summary`)],
      [`${field}.id`, fieldAt(data, `${field}.id`)],
    ]);
    const labels = { ...data, ...Object.fromEntries(references) };
    const alert = {
      key: [data.id, type, id ?? request.header("X-Webhook-Id")],
      subject: data.id,
      isFiring,
      title: textOf(data.title ?? `PagerDuty incident ${data.id}`),
      labels,
      data: { event: type, ...data },
    };
    return { id: data.id, alerts: [alert], isResolved: !isFiring };
  },
};
