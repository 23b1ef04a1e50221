import type { SenderSettings } from "../config/trigger-settings.ts";
import {
  type AlertChange,
  type Incident,
  type KnownAlert,
  LATE_COPY_MS,
  type SkipReason,
  type TriggerKey,
  type TriggerStore,
} from "../core/triggers.ts";
import { fingerprint } from "../util/json.ts";
import { type Alert, type AlertGroup, fits } from "./senders/sender.ts";

export type KeyedAlert = Omit<Alert, keyof AlertChange> & AlertChange & { fits: boolean };

/** A request's alerts, with their names as they are stored. */
export interface KeyedGroup extends Omit<AlertGroup, "id" | "alerts"> {
  id: string;
  alerts: KeyedAlert[];
}

/** What a request changes. It goes on in the incident that it was compared with if `continues` is true. */
export interface Change {
  continues: boolean;
  started: KeyedAlert[];
  ended: KeyedAlert[];
  /** How many alerts of the incident are firing afterwards. */
  firing: number;
}

export interface NoChange {
  skipped: SkipReason;
  threadId?: string;
}

export type Plan = (Change | NoChange) & {
  /** The recoveries that have come before their alerts. They are kept, so that those alerts do not then fire for ever. */
  early: Required<AlertChange>[];
};

export function keyed({ id, alerts, ...rest }: AlertGroup, { match }: SenderSettings): KeyedGroup {
  const keyedAlerts = alerts.map((alert) => ({
    ...alert,
    key: alert.key === undefined ? undefined : fingerprint(alert.key),
    subject: fingerprint(alert.subject),
    fits: fits(alert.labels, match),
  }));
  return { ...rest, id: fingerprint(id), alerts: keyedAlerts };
}

/**
 * Takes out of a request the recoveries of alerts that began in other groups, and gives each its own group back. A group's id
 * changes when someone edits the sender's routes, and the incident that the alert opened must still resolve.
 */
export async function regrouped(
  group: KeyedGroup,
  trigger: TriggerKey,
  store: TriggerStore,
): Promise<[KeyedGroup, ...KeyedGroup[]]> {
  const endedKeys = group.alerts.flatMap(({ key, isFiring }) => (isFiring ? [] : (key ?? [])));
  const firing = (await store.knownAlerts(trigger, endedKeys)).filter(({ isFiring }) => isFiring);
  const groupOf = new Map(firing.map((known) => [known.key, known.group]));
  const parts = new Map<string, KeyedGroup>([[group.id, { ...group, alerts: [] }]]);
  for (const alert of group.alerts) {
    const id = groupOf.get(alert.key ?? "") ?? group.id;
    const part = parts.get(id) ?? { id, alerts: [], isResolved: false };
    part.alerts.push(alert);
    parts.set(id, part);
  }
  const [first = group, ...rest] = [...parts.values()].filter(({ alerts }) => alerts.length > 0);
  return [first, ...rest];
}

/**
 * Compares a request with an incident of its group. Each alert is judged by its own status, whatever the group's is.
 * The incident was read first, so if it is still at that `seq` when the change is written, all that is read here holds too.
 */
export async function planFor(
  group: KeyedGroup,
  incident: Incident | undefined,
  trigger: TriggerKey & { cooldownMs: number },
  store: TriggerStore,
): Promise<Plan> {
  // A recovery counts even if it does not fit `match`, since the fields of a recovery often differ from the alert's.
  const alerts = group.alerts.filter((alert) => alert.fits || !alert.isFiring);
  const known = new Map(
    (
      await store.knownAlerts(
        trigger,
        alerts.flatMap(({ key }) => key ?? []),
      )
    ).map((row) => [row.key, row]),
  );
  const open = incident?.firing ? incident : undefined;
  const subjects = alerts.map(({ subject }) => subject);
  const firing = new Set(
    open && (await store.firingAmong({ tenant: trigger.tenant, threadId: open.threadId }, subjects)),
  );

  // An alert comes back with its old start time when a silence ends, or when Prometheus reaches Alertmanager again.
  const isBack = ({ isFiring, changedAt }: KnownAlert): boolean =>
    !!group.repeatsWhileFiring && !isFiring && Date.now() - Date.parse(changedAt) > LATE_COPY_MS;
  const isNew = ({ key, subject }: KeyedAlert): boolean => {
    if (key === undefined) return !firing.has(subject);
    const stored = known.get(key);
    return !stored || (isBack(stored) && !firing.has(subject));
  };
  // A late copy of an earlier recovery must not end the alert that has fired since.
  const endsSomething = ({ key = "", subject }: KeyedAlert): boolean =>
    known.get(key)?.isFiring !== false && (group.isResolved ? open !== undefined : firing.has(subject));
  const started = onePerSubject(alerts.filter((alert) => alert.isFiring && isNew(alert)));
  const ended = onePerSubject(alerts.filter((alert) => !alert.isFiring && endsSomething(alert)));
  // Only a sender that repeats its alerts gives a recovery the key of the alert that it ends.
  const changed = new Set([...started, ...ended].map(({ key }) => key));
  const early = onePerSubject(group.repeatsWhileFiring ? alerts : []).flatMap(({ key, subject, isFiring, fits }) =>
    fits && key !== undefined && !known.has(key) && !changed.has(key) && !isFiring ? { key, subject, isFiring } : [],
  );

  if (started.length + ended.length === 0) {
    const [threadId] = alerts.flatMap(({ key }) => (key === undefined ? incident : known.get(key))?.threadId ?? []);
    if (threadId) return { skipped: "duplicate", threadId, early };
    if (group.alerts.length === 0) return { skipped: "ignored", early };
    return { skipped: alerts.some((alert) => alert.fits) ? "resolved" : "no_match", early };
  }

  const others = (open?.firing ?? 0) - firing.size;
  for (const { subject } of ended) firing.delete(subject);
  for (const { subject } of started) firing.add(subject);
  const isCoolingDown = !!incident?.resolvedAt && Date.now() - Date.parse(incident.resolvedAt) < trigger.cooldownMs;
  const continues = open !== undefined || isCoolingDown;
  return { continues, started, ended, early, firing: group.isResolved ? 0 : others + firing.size };
}

function onePerSubject(alerts: KeyedAlert[]): KeyedAlert[] {
  return [...new Map(alerts.map((alert) => [alert.subject, alert])).values()];
}
