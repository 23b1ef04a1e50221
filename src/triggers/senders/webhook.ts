import { Webhook } from "standardwebhooks";
import { z } from "zod";
import { badField } from "../../core/errors.ts";
import { newId } from "../../util/ids.ts";
import { fieldAt, fits, type Sender, type SettingsOf, textOf } from "./sender.ts";

/** Any JSON. Each request is one alert, and with no `groupBy` also one incident. */
export const webhook: Sender<SettingsOf<"webhook">> = {
  signature: {
    header: "webhook-signature",
    isValid(_signature, { header, bytes }, { secret }) {
      const headers = ["webhook-id", "webhook-timestamp", "webhook-signature"].map((name) => [
        name,
        header(name) ?? "",
      ]);
      try {
        new Webhook(secret).verify(bytes, Object.fromEntries(headers), { jsonParse: false });
        return true;
      } catch {
        return false;
      }
    },
  },
  read(request, { groupBy, resolvedWhen, titleFrom }) {
    const body = request.json(z.unknown());
    const key = request.header("Idempotency-Key") || request.header("webhook-id") || undefined;
    const group = groupBy?.map((path) => fieldAt(body, path) ?? null);
    if (group?.every((value) => value === null)) {
      throw badField(groupBy?.join(", ") ?? "", "is missing from the body, and the trigger's groupBy needs it");
    }
    const isResolved = resolvedWhen !== undefined && fits(body, resolvedWhen);
    const title = (titleFrom && fieldAt(body, titleFrom)) || group?.map(textOf).join(", ") || body;
    const alert = { key, subject: body, isFiring: !isResolved, title: textOf(title), labels: body, data: body };
    return { id: group ?? key ?? newId("group"), alerts: [alert], isResolved };
  },
};
