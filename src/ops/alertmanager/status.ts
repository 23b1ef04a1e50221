import type { JsonObject } from "../../util/json.ts";
import type { Backend } from "../backend.ts";
import { MAY_BE_OVER, readOwnMetrics, total } from "../own-metrics.ts";

/** Alertmanager lists an alert as active, with its receiver, even while every notification of it fails. */
export async function readStatus(backend: Backend, signal: AbortSignal): Promise<JsonObject> {
  const metrics = await readOwnMetrics(backend, "alertmanager", signal);
  const requests = metrics("alertmanager_notification_requests_total");
  const failures = metrics("alertmanager_notification_requests_failed_total");
  const notifications = [...new Set(requests.map(({ labels }) => labels.integration))]
    .map((integration) => {
      const count = (samples: typeof requests): number =>
        total(samples.filter(({ labels }) => labels.integration === integration));
      return { integration, attempts: count(requests), failed: count(failures) };
    })
    .filter(({ attempts }) => attempts > 0);
  const findings = [
    metrics("alertmanager_config_last_reload_successful")[0]?.value === 0 &&
      'The last reload failed, so Alertmanager still runs its old config. Find the fault with "amtool check-config".',
    ...notifications.map(
      ({ integration, attempts, failed }) =>
        failed > 0 &&
        `${failed} of ${attempts} attempts to notify by ${integration} have failed since Alertmanager started. ` +
          `Its log has the receiver's error. ${MAY_BE_OVER}`,
    ),
  ].filter(Boolean);
  return { findings, checked: "The last reload of the config, and failed notifications.", notifications };
}
