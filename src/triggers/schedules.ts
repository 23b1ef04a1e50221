import { type Cron, cronOf } from "../config/cron.ts";
import type { ScheduleSettings } from "../config/trigger-settings.ts";
import { hasCode } from "../core/errors.ts";
import type { Incident, SkipReason, TriggerKey } from "../core/triggers.ts";
import type { Host } from "../host/host.ts";
import { newId } from "../util/ids.ts";
import { fingerprint } from "../util/json.ts";
import type { Intake } from "./intake.ts";
import type { Receipts } from "./receipts.ts";

/** A slot is late if its time came before the schedule was loaded, or more than this long ago. */
const LATE_MS = 30_000;
const LATE_RUNS_APART_MS = 10_000;
/** A replica whose settings are not the latest leaves a slot for this long to one that has them. */
const OUTDATED_WAIT_MS = 20_000;
/** Working out a slot takes a while, so a long list of missed ones is recorded in parts. */
const SLOTS_AT_ONCE = 200;

type Schedule = TriggerKey & ScheduleSettings;

interface Loaded {
  /** A digest of its settings. */
  version: string;
  cron: Cron;
  loadedAt: number;
  /** Nothing is due before this, so the store need not be asked. */
  idleUntil: number;
}

/** Starts the runs of schedules. Every replica does so, and the store lets only one of them take each slot. */
export class Schedules {
  readonly #loaded = new Map<string, Loaded>();
  #lastLateRunAt = 0;

  constructor(
    private readonly host: Host,
    private readonly intake: Intake,
    private readonly receipts: Receipts,
  ) {}

  nextRunAt(name: string): string | undefined {
    return this.#loaded.get(name)?.cron.nextRun(new Date())?.toISOString();
  }

  /** Takes up the slots that are due. It reads the clock and sets no timer, so a long wait or a jump of the clock is safe. */
  async tick(): Promise<void> {
    const failures: unknown[] = [];
    for (const [trigger, settings] of Object.entries(this.host.config.triggers)) {
      if (settings.type !== "schedule") continue;
      await this.#advance({ ...settings, trigger }).catch((error: unknown) => {
        if (!hasCode(error, "trigger_conflict")) failures.push(error);
      });
    }
    if (failures.length > 0) throw failures[0];
  }

  async #load(schedule: Schedule): Promise<Loaded> {
    const version = fingerprint(schedule);
    const known = this.#loaded.get(schedule.trigger);
    if (known?.version === version) return known;
    const timing = fingerprint([schedule.cron, schedule.timezone]);
    await this.host.store.triggers.saveSchedule(schedule, { version, timing });
    const loaded = { version, cron: cronOf(schedule), loadedAt: Date.now(), idleUntil: 0 };
    this.#loaded.set(schedule.trigger, loaded);
    return loaded;
  }

  async #advance(schedule: Schedule): Promise<void> {
    const loaded = await this.#load(schedule);
    const now = Date.now();
    const state = now < loaded.idleUntil ? undefined : await this.host.store.triggers.schedule(schedule);
    if (!state) return;
    const until = state.version === loaded.version ? now : now - OUTDATED_WAIT_MS;
    const { due, next } = slotsBetween(loaded.cron, new Date(state.doneUntil), until);
    const slot = due.pop();
    if (!slot) loaded.idleUntil = next;
    if (due.length > 0)
      await this.#skip(schedule, due, "missed", `Belay was down or behind ${describe(due, schedule)}.`);
    // If the list was cut, its last slot is not the latest that is due.
    if (slot && next > until)
      await this.#run(schedule, slot, slot.getTime() < Math.max(loaded.loadedAt, now - LATE_MS));
  }

  async #run(schedule: Schedule, slot: Date, isLate: boolean): Promise<void> {
    if (isLate && Date.now() - this.#lastLateRunAt < LATE_RUNS_APART_MS) return;
    const latest = await this.host.store.triggers.latestIncident(schedule, "");
    const when = localTime(slot, schedule);
    if (latest && (await this.#isStillOpen(schedule, latest))) {
      return this.#skip(schedule, [slot], "busy", `At ${when}, the run before had not ended.`, latest.threadId);
    }
    const remark = isLate ? `This run was due at ${when}.` : undefined;
    const title = `${schedule.trigger}, ${when}`;
    await this.intake.write(schedule, {
      group: "",
      latest,
      continues: false,
      title,
      alerts: [],
      slot: slot.toISOString(),
      remark,
    });
    if (isLate) this.#lastLateRunAt = Date.now();
  }

  /** A question that is not an approval may have no time limit, so a run that has waited too long for one is cancelled. */
  async #isStillOpen({ tenant, approvalTimeoutMs }: Schedule, { threadId }: Incident): Promise<boolean> {
    const key = { tenant, threadId };
    const { runs, store } = this.host;
    const run = await runs.read(key, ({ openRuns }) => openRuns.find(({ accepted }) => accepted.trigger !== undefined));
    if (run?.status !== "interrupted" || run.pending.every(({ interrupt }) => interrupt.expiresAt))
      return run !== undefined;
    const [pause] = await store.read(key, { after: run.pausedAt - 1, limit: 1 });
    if (pause && Date.now() - Date.parse(pause.time) < approvalTimeoutMs) return true;
    await runs.cancel(key, { runId: run.id });
    return false;
  }

  #skip(schedule: Schedule, slots: Date[], outcome: SkipReason, detail: string, threadId?: string): Promise<void> {
    const receipt = { id: newId("receipt"), outcome, detail, threadId, count: slots.length };
    return this.receipts.record(schedule, { ...receipt, slot: slots.at(-1)?.toISOString() });
  }
}

/** The first slots after `from` and up to `until`, and the time of the one after those. */
function slotsBetween(cron: Cron, from: Date, until: number): { due: Date[]; next: number } {
  const due: Date[] = [];
  let slot = cron.nextRun(from);
  for (; slot && slot.getTime() <= until && due.length < SLOTS_AT_ONCE; slot = cron.nextRun(slot)) due.push(slot);
  return { due, next: slot?.getTime() ?? Infinity };
}

/** This locale writes a time as `2026-03-29 08:00:00`. */
function localTime(slot: Date, { timezone: timeZone }: Schedule): string {
  return `${slot.toLocaleString("sv-SE", { timeZone }).replace(/:00$/, "")} ${timeZone}`;
}

function describe(slots: Date[], schedule: Schedule): string {
  const [first, last] = [...slots.slice(0, 1), ...slots.slice(1).slice(-1)].map((slot) => localTime(slot, schedule));
  return last ? `for the ${slots.length} slots from ${first} to ${last}` : `at ${first}`;
}
