import type { SenderSettings } from "../config/trigger-settings.ts";
import { BelayError, hasCode, messageOf } from "../core/errors.ts";
import type { Acknowledgement, Refusal } from "../core/triggers.ts";
import type { Host } from "../host/host.ts";
import { BackgroundLoops } from "../host/loops.ts";
import type { TriggerRequest, TriggerService } from "../host/on-call.ts";
import { Intake } from "./intake.ts";
import { Receipts, type ReceiptTotal } from "./receipts.ts";
import { Schedules } from "./schedules.ts";
import { alertmanager, grafana } from "./senders/alertmanager.ts";
import { pagerduty } from "./senders/pagerduty.ts";
import { type AlertGroup, isSameSecret, type Sender } from "./senders/sender.ts";
import { webhook } from "./senders/webhook.ts";

const SCHEDULES_EVERY_MS = 200;
const REFUSALS_EVERY_MS = 1000;

const SENDERS: Record<SenderSettings["type"], Sender<SenderSettings>> = { alertmanager, grafana, pagerduty, webhook };

/** Everything that starts a run with no person asking. It reads the config at each use, so a reload needs no more. */
export class Triggers implements TriggerService {
  readonly #receipts: Receipts;
  readonly #intake: Intake;
  readonly #schedules: Schedules;
  readonly #loops: BackgroundLoops;

  constructor(host: Host) {
    this.#receipts = new Receipts(host);
    this.#intake = new Intake(host, this.#receipts);
    this.#schedules = new Schedules(host, this.#intake, this.#receipts);
    this.#loops = new BackgroundLoops(host.logger);
    this.#loops.repeat("run schedules", SCHEDULES_EVERY_MS, () => this.#schedules.tick());
    this.#loops.repeat("record refused alerts", REFUSALS_EVERY_MS, () => this.saveRefusals());
  }

  get totals(): ReceiptTotal[] {
    return this.#receipts.totals;
  }

  nextRunAt(name: string): string | undefined {
    return this.#schedules.nextRunAt(name);
  }

  saveRefusals(): Promise<void> {
    return this.#receipts.saveRefusals();
  }

  async receive(name: string, settings: SenderSettings, request: TriggerRequest): Promise<Acknowledgement> {
    const trigger = { ...settings, trigger: name };
    const refusing = (refusalOf: (error: unknown) => Refusal) => (error: unknown) => {
      this.#receipts.refuse(trigger, refusalOf(error), messageOf(error));
      throw error;
    };
    const group = await readAlerts(request, settings).catch(
      refusing((error) => (hasCode(error, "unauthenticated") ? "unauthenticated" : "unreadable")),
    );
    return this.#intake.receive(trigger, group).catch(refusing(() => "unavailable"));
  }

  async close(): Promise<void> {
    await this.#loops.stop();
    await this.saveRefusals().catch(() => {});
  }
}

/** Checks the secret, and only then parses the body. A request that could not be signed is refused before its body is read. */
async function readAlerts({ token, header, read }: TriggerRequest, settings: SenderSettings): Promise<AlertGroup> {
  const sender = SENDERS[settings.type];
  const hasSecret = token !== undefined && isSameSecret(token, settings.secret);
  const signature = sender.signature && header(sender.signature.header);
  if (!hasSecret && !signature) {
    const ways = `as "Authorization: Bearer …"${sender.signature ? `, or sign with it in ${sender.signature.header}` : ""}`;
    throw new BelayError(
      "unauthenticated",
      token ? "the bearer token is not the trigger's secret" : `send the trigger's secret ${ways}`,
    );
  }
  const request = { header, ...(await read()) };
  if (!hasSecret && !sender.signature?.isValid(signature ?? "", request, settings)) {
    throw new BelayError(
      "unauthenticated",
      `${sender.signature?.header} is not a signature of this body with the trigger's secret`,
    );
  }
  return sender.read(request, settings);
}
