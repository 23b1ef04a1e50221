import { Webhook } from "standardwebhooks";
import type { WebhookSettings } from "../config/notifier-settings.ts";
import { BelayError, messageOf } from "../core/errors.ts";
import { HttpClient } from "../net/http-client.ts";
import { isOk } from "../net/response.ts";
import { encodeJson } from "../util/json-text.ts";
import { parseRetryAfter } from "../util/retry.ts";
import type { Notifier, OutgoingNotice } from "./notifier.ts";

/** In Standard Webhooks, this status asks the sender to stop. */
const GONE = 410;

function bodyOf({
  type,
  createdAt: timestamp,
  trigger,
  threadId,
  url,
  reply,
  skipped,
  detail,
}: OutgoingNotice): string {
  return encodeJson({ type, timestamp, data: { trigger, threadId, url, skipped, detail, ...reply } });
}

/** Posts each notice as Standard Webhooks describes. A receiver knows a repeat by its `webhook-id`. */
export function createWebhookNotifier({ url, secret, proxy, tls }: WebhookSettings): Notifier {
  const signer = new Webhook(secret);
  const client = new HttpClient({ connectTimeoutMs: 10_000, useNodeProxy: true, network: { proxy, tls } });
  return {
    concurrency: 8,
    async send(notice, signal) {
      const [body, time] = [bodyOf(notice), new Date()];
      const headers = {
        "content-type": "application/json",
        "user-agent": "Belay",
        "webhook-id": notice.id,
        "webhook-timestamp": String(Math.floor(time.getTime() / 1000)),
        "webhook-signature": signer.sign(notice.id, time, body),
      };
      const response = await client
        .request(new URL(url), { method: "POST", headers, body, signal })
        .catch((cause: unknown) => {
          throw new BelayError("notice_failed", `the request failed: ${messageOf(cause)}`, { cause, retryable: true });
        });
      response.body.destroy();
      if (isOk(response)) return;
      throw new BelayError("notice_failed", `the receiver answered with HTTP ${response.status}`, {
        retryable: response.status !== GONE,
        retryAfterMs: parseRetryAfter(response.headers["retry-after"]),
      });
    },
  };
}
