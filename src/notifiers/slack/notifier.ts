import type { SlackSettings } from "../../config/notifier-settings.ts";
import { BelayError } from "../../core/errors.ts";
import type { Host } from "../../host/host.ts";
import type { Notifier } from "../notifier.ts";

export function createSlackNotifier(name: string, _settings: SlackSettings, _host: Host): Notifier {
  throw new BelayError("invalid_config", `the notifier "${name}" cannot be used, because Slack is not supported yet`);
}
