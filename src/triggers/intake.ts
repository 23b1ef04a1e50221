import type { SenderSettings } from "../config/trigger-settings.ts";
import { BelayError, hasCode } from "../core/errors.ts";
import type { Acknowledgement, Incident, NewReceipt, TriggerKey } from "../core/triggers.ts";
import { skipReasonSchema } from "../core/triggers.ts";
import type { Host } from "../host/host.ts";
import { newId } from "../util/ids.ts";
import { keyedQueue } from "../util/serial-queue.ts";
import { abridge } from "../util/text.ts";
import { type IncidentEvent, IncidentWriter, type Trigger } from "./incident-writer.ts";
import { type KeyedGroup, keyed, planFor, regrouped } from "./plan.ts";
import type { Receipts } from "./receipts.ts";
import { Screen } from "./screen.ts";
import type { AlertGroup } from "./senders/sender.ts";

/** Each conflict means that another request has got through, so only a flood at several replicas reaches this. */
const MAX_CONFLICTS = 50;
const DETAIL_CHARS = 300;

/** Takes the alerts of every kind of sender, and the slots of schedules, to their incidents. */
export class Intake {
  readonly #inTurn = keyedQueue();

  constructor(
    private readonly host: Host,
    private readonly receipts: Receipts,
  ) {}

  /** Resolves once what came of the alerts is on disk. */
  async receive(trigger: TriggerKey & SenderSettings, given: AlertGroup): Promise<Acknowledgement> {
    const [group, ...others] = await regrouped(keyed(given, trigger), trigger, this.host.store.triggers);
    const { outcome, threadId, runId } = await this.#store(trigger, group);
    for (const other of others) await this.#store(trigger, other);
    return { threadId, runId, skipped: skipReasonSchema.safeParse(outcome).data };
  }

  /** Throws `trigger_conflict` if another replica has written first. */
  async write(trigger: Trigger, event: IncidentEvent): Promise<NewReceipt> {
    const receipt = await new IncidentWriter(this.host, trigger, event).write((work) =>
      this.#inTurn(trigger.trigger, work),
    );
    this.receipts.count(trigger, receipt);
    return receipt;
  }

  #store(trigger: TriggerKey & SenderSettings, group: KeyedGroup): Promise<NewReceipt> {
    return this.#inTurn(`${trigger.trigger}/${group.id}`, async () => {
      for (let conflicts = 0; conflicts < MAX_CONFLICTS; conflicts++) {
        const receipt = await this.#tryToStore(trigger, group).catch((error: unknown) => {
          if (!hasCode(error, "trigger_conflict")) throw error;
        });
        if (receipt) return receipt;
      }
      throw new BelayError("store_unavailable", "other replicas keep writing to this trigger; send the alerts again");
    });
  }

  async #tryToStore(trigger: TriggerKey & SenderSettings, group: KeyedGroup): Promise<NewReceipt> {
    const { triggers } = this.host.store;
    const latest = await triggers.latestIncident(trigger, group.id);
    const plan = await planFor(group, latest, trigger, triggers);
    const remark = await remarkOn(group, new Screen(this.host, trigger));
    // A thread that has outgrown the memory takes no more runs, so the group's new alerts go to a new one.
    const key = { tenant: trigger.tenant, threadId: latest?.threadId ?? "" };
    const addsToThread = "started" in plan && plan.continues && plan.started.length > 0;
    const isFull = addsToThread && (await this.host.runs.read(key, (thread) => thread.isTooLarge));
    const resolved = await this.#endInOutgrown(trigger, group, isFull ? undefined : latest);
    if (plan.early.length > 0) await triggers.keepRecoveries(trigger, plan.early);
    if ("skipped" in plan) {
      if (resolved) return resolved;
      const receipt = { id: newId("receipt"), outcome: plan.skipped, threadId: plan.threadId, detail: remark };
      await this.receipts.record(trigger, receipt);
      return receipt;
    }
    const { continues, started, ended, firing } = plan;
    const event = {
      group: group.id,
      latest,
      continues,
      title: started[0]?.title ?? "",
      alerts: [...started, ...ended],
      firing,
      remark,
    };
    return this.write(
      trigger,
      isFull ? { ...event, continues: false, alerts: started, firing: started.length } : event,
    );
  }

  /** An alert stays in the incident in which it began, so recoveries also go to the group's others that are still firing. */
  async #endInOutgrown(
    trigger: TriggerKey & SenderSettings,
    group: KeyedGroup,
    current: Incident | undefined,
  ): Promise<NewReceipt | undefined> {
    const { triggers } = this.host.store;
    const recoveries = { ...group, alerts: group.alerts.filter(({ isFiring }) => !isFiring) };
    let receipt: NewReceipt | undefined;
    for (const latest of recoveries.alerts.length > 0 ? await triggers.firingIncidents(trigger, group.id) : []) {
      if (latest.threadId === current?.threadId) continue;
      const plan = await planFor(recoveries, latest, trigger, triggers);
      if ("skipped" in plan) continue;
      // Once its key is stored, a recovery counts as a copy, and the group's other incidents may still need it.
      const alerts = plan.ended.map((alert) => ({ ...alert, key: undefined }));
      const event = { group: group.id, latest, continues: true, title: "", alerts, firing: plan.firing };
      receipt = await this.write(trigger, event);
    }
    return receipt;
  }
}

async function remarkOn({ alerts, remark }: KeyedGroup, screen: Screen): Promise<string | undefined> {
  const unmatched = alerts.filter((alert) => alert.isFiring && !alert.fits).map(({ title }) => title);
  const titles =
    unmatched.length > 0 && (await screen.textOr(unmatched.join("; "), "middleware has refused their text"));
  const aboutMatch = titles !== false && `${unmatched.length} did not fit match: ${titles}`;
  return abridge([remark, aboutMatch].filter(Boolean).join(" "), DETAIL_CHARS) || undefined;
}
