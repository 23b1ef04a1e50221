import { z } from "zod";
import { count, names, optionalText, text, timestamp } from "./fields.ts";
import type { Page, PageQuery } from "./page.ts";

/** A trigger's runs act as the user with this prefix and the trigger's name. */
export const TRIGGER_USER_PREFIX = "trigger:";

/** How late a copy of an alert can be. Alertmanager retries a request for one `group_interval`, which is this by default. */
export const LATE_COPY_MS = 5 * 60_000;

export interface TriggerKey {
  readonly tenant: string;
  readonly trigger: string;
}

/** Why something that a trigger acknowledged, or a slot of a schedule, got no run. docs/triggers.md explains each. */
export const skipReasonSchema = z.enum([
  "duplicate",
  "resolved",
  "no_match",
  "ignored",
  "rate",
  "overflow",
  "input_refused",
  "expert_unavailable",
  "busy",
  "missed",
]);

export type SkipReason = z.infer<typeof skipReasonSchema>;

/** Why a request was not acknowledged: a wrong secret, a body that cannot be read, or a store that is down. */
export const refusalSchema = z.enum(["unauthenticated", "unreadable", "unavailable"]);

export type Refusal = z.infer<typeof refusalSchema>;

/** `run` started a run, and `joined` added its alerts to a run that was already waiting. */
export const receiptOutcomeSchema = z.enum(["run", "joined", ...skipReasonSchema.options, ...refusalSchema.options]);

export type ReceiptOutcome = z.infer<typeof receiptOutcomeSchema>;

/** The record of one request to a trigger, or of one slot of a schedule, and of what came of it. */
export const receiptSchema = z.object({
  id: text,
  trigger: text,
  receivedAt: timestamp,
  outcome: receiptOutcomeSchema,
  count: count.describe("Refused requests and missed slots are recorded together, and this is their number."),
  detail: optionalText.describe("What was skipped or refused, and why."),
  threadId: optionalText,
  title: optionalText.describe("The thread's title, while the thread exists."),
  runId: optionalText,
});

export type Receipt = z.infer<typeof receiptSchema>;

export const triggerSchema = z.object({
  name: text,
  type: text,
  expert: text,
  notify: names,
  cron: optionalText,
  timezone: optionalText,
  nextRunAt: timestamp.optional(),
  counts: z.partialRecord(receiptOutcomeSchema, count).describe("What came in during the last 24 hours, by outcome."),
});

export type TriggerSummary = z.infer<typeof triggerSchema>;

export const acknowledgementSchema = z.object({
  threadId: optionalText,
  runId: optionalText.describe("The run that covers the alerts."),
  skipped: skipReasonSchema.optional().describe("Why there is no run."),
});

export type Acknowledgement = z.infer<typeof acknowledgementSchema>;

export interface NewReceipt extends Pick<Receipt, "id" | "outcome" | "detail" | "threadId" | "runId"> {
  count?: number;
  /** Numbers the trigger's runs from 1. The store takes each number once, which makes the rate limit exact. */
  runNumber?: number;
  /** The latest slot of a schedule that this covers. The store takes it only if it is later than all earlier ones. */
  slot?: string;
}

/** An alert has begun to fire, or has ended. Both names are digests. */
export interface AlertChange {
  /** Identifies this one firing, so that a copy is recognised. It is missing if the sender gives nothing to go by. */
  key?: string;
  /** Identifies what the alert is about. A subject has at most one firing alert. */
  subject: string;
  isFiring: boolean;
}

/** An alert as it is stored, with the thread and the group of its incident. It has none if only its recovery has come. */
export interface KnownAlert {
  key: string;
  isFiring: boolean;
  /** When Belay stored that it had begun, or had ended. */
  changedAt: string;
  threadId?: string;
  group?: string;
}

/** The thread that a trigger keeps for one group of alerts, or for one slot of a schedule. */
export interface Incident {
  threadId: string;
  /** Numbers the group's incidents from 1. The store takes each number once, so only one replica opens it. */
  number: number;
  /** The `seq` of its latest `alerts` entry. */
  seq: number;
  /** How many of its alerts are firing. */
  firing: number;
  resolvedAt?: string;
}

/** What the replicas share about a schedule. */
export interface ScheduleState {
  /** A digest of the settings that were loaded last, by any replica. */
  version: string;
  /** Every slot up to this time has a receipt, or came before the schedule did. */
  doneUntil: string;
}

/** What triggers have received. Whatever belongs to a thread is written with that thread's entries, and only read here. */
export interface TriggerStore {
  latestIncident(trigger: TriggerKey, group: string): Promise<Incident | undefined>;
  /** The group's incidents that are firing. There are several only if one has outgrown its thread. */
  firingIncidents(trigger: TriggerKey, group: string): Promise<Incident[]>;
  /** Keeps recoveries whose alerts have not come, for at least `LATE_COPY_MS`. Throws `trigger_conflict` if one just has. */
  keepRecoveries(trigger: TriggerKey, recoveries: readonly Required<AlertChange>[]): Promise<void>;
  /** The alerts with these keys, in any incident of the trigger. */
  knownAlerts(trigger: TriggerKey, keys: readonly string[]): Promise<KnownAlert[]>;
  /** Those of `subjects` that are firing in the incident. */
  firingAmong(incident: { tenant: string; threadId: string }, subjects: readonly string[]): Promise<string[]>;
  /** The `runNumber` for the next run, or nothing if `max` runs have been started after `since`. */
  nextRunNumber(trigger: TriggerKey, max: number, since: string): Promise<number | undefined>;
  /** The latest receipt with this outcome that the team was told of. */
  lastTold(trigger: TriggerKey, outcome: ReceiptOutcome): Promise<Pick<Receipt, "id" | "receivedAt"> | undefined>;
  /** Stores a receipt that changes no thread. One with a known `id` adds to that one's count. */
  record(trigger: TriggerKey, receipt: NewReceipt): Promise<void>;
  /** Newest first. */
  receipts(query: { tenant: string; trigger?: string; outcome?: ReceiptOutcome } & PageQuery): Promise<Page<Receipt>>;
  counts(trigger: TriggerKey, since: string): Promise<TriggerSummary["counts"]>;
  /** A schedule that is new, or whose `timing` has changed, has no slots before now. */
  saveSchedule(trigger: TriggerKey, settings: { version: string; timing: string }): Promise<void>;
  schedule(trigger: TriggerKey): Promise<ScheduleState | undefined>;
}
