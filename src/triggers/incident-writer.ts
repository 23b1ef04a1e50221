import type { TriggerSettings } from "../config/trigger-settings.ts";
import { admits, type Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { FactOf, ThreadFact, ThreadKey } from "../core/log.ts";
import type { AlertChange, Incident, NewReceipt, SkipReason, TriggerKey } from "../core/triggers.ts";
import type { Host } from "../host/host.ts";
import { noteBy } from "../host/notes.ts";
import { recipientOf } from "../host/trigger-policy.ts";
import type { RunRecord } from "../runs/run-record.ts";
import type { ThreadState } from "../runs/thread-state.ts";
import { newId } from "../util/ids.ts";
import { fingerprint } from "../util/json.ts";
import { abridge } from "../util/text.ts";
import { fromNow, HOUR_MS } from "../util/time.ts";
import { describeAlerts } from "./describe-alerts.ts";
import { callerOf, isFinal, Screen } from "./screen.ts";
import type { Alert } from "./senders/sender.ts";

const TITLE_CHARS = 120;

export type Trigger = TriggerKey & TriggerSettings;

/** What one request, or one slot of a schedule, brings to an incident. */
export interface IncidentEvent {
  group: string;
  /** The event goes on in this incident if `continues` is true. Otherwise it is the group's latest, and the next opens. */
  latest: Incident | undefined;
  continues: boolean;
  /** The title of a new thread. */
  title: string;
  alerts: readonly (AlertChange & Pick<Alert, "data">)[];
  firing?: number;
  slot?: string;
  remark?: string;
}

/** Runs `work` after the trigger's earlier work has ended. */
export type InTurn = <T>(work: () => Promise<T>) => Promise<T>;

const conflict = (): BelayError => new BelayError("trigger_conflict", "the incident has changed meanwhile");

/** The trigger's run that has not started, and so can still take more alerts. */
const waitingRunOf = ({ openRuns }: ThreadState): RunRecord | undefined =>
  openRuns.find((run) => run.accepted.trigger !== undefined && run.lease === 0);

/**
 * Writes one event to its incident. Whichever way it goes, the alerts, the receipt, the run or note and the notices are one
 * write to the thread. That write throws `trigger_conflict` if the incident is no longer as it was read.
 */
export class IncidentWriter {
  readonly #key: ThreadKey;
  readonly #caller: Identity;
  readonly #screen: Screen;
  #title = "";

  constructor(
    private readonly host: Host,
    private readonly trigger: Trigger,
    private readonly event: IncidentEvent,
  ) {
    this.#key = { tenant: trigger.tenant, threadId: (event.continues && event.latest?.threadId) || newId("thread") };
    this.#caller = callerOf(trigger);
    this.#screen = new Screen(host, trigger, this.#key.threadId);
  }

  /** Runs are started `inTurn`, so that the requests of one process do not compete for the next run's number. */
  async write(inTurn: InTurn): Promise<NewReceipt> {
    const { event, trigger, host } = this;
    if (!event.continues) this.#title = await this.#screenedTitle();
    if (event.slot === undefined && !event.alerts.some(({ isFiring }) => isFiring)) return this.#resolve();
    try {
      const waiting = event.continues ? await host.runs.read(this.#key, waitingRunOf) : undefined;
      if (waiting) return await this.#join(waiting);
      const started = await inTurn(() => this.#start());
      return (
        started ??
        (await this.#skip("rate", `The trigger has reached its maxRunsPerHour of ${trigger.maxRunsPerHour}.`))
      );
    } catch (error) {
      if (!isFinal(error)) throw error;
      return this.#skip(error.code === "expert_unavailable" ? error.code : "input_refused", error.message);
    }
  }

  /** Gives nothing if the trigger has reached its limit of runs. */
  async #start(): Promise<NewReceipt | undefined> {
    const { host, trigger } = this;
    const { expert, prompt, maxRunsPerHour = Infinity } = trigger;
    const served = host.experts.served.get(expert);
    if (!served || !admits(served.expert, this.#caller)) {
      throw new BelayError("expert_unavailable", `The expert "${expert}" is not served to ${this.#caller.user}.`);
    }
    const since = fromNow(-HOUR_MS);
    const runNumber = await host.store.triggers.nextRunNumber(trigger, maxRunsPerHour, since);
    if (runNumber === undefined) return undefined;

    const { text, omitted } = this.#describe(prompt.length);
    const receipt = this.#receipt({ outcome: "run", runId: newId("run"), runNumber }, omitted);
    const subscription = await host.runs.submit({
      caller: this.#caller,
      trigger: trigger.trigger,
      expert,
      program: served.program,
      threadId: this.#key.threadId,
      runId: receipt.runId,
      input: { messages: [{ role: "user", content: text ? `${prompt}\n\n${text}` : prompt }] },
      onBusy: "wait",
      facts: (thread) => this.#facts(thread, receipt),
    });
    subscription.close();
    return receipt;
  }

  async #join(waiting: RunRecord): Promise<NewReceipt> {
    const { text, omitted } = this.#describe(waiting.inputChars);
    if (omitted === this.event.alerts.length) {
      const detail = `The message of the run that waits is full (limits.messageChars), so it lacks ${omitted} alerts.`;
      return this.#amend(this.#receipt({ outcome: "overflow", detail }), await this.#noticeOfSkip("overflow"));
    }
    const receipt = this.#receipt({ outcome: "joined", runId: waiting.id }, omitted);
    const extension = { type: "run.extended", run: waiting.id, text: `\n\n${await this.#screen.text(text)}` } as const;
    await this.host.runs.amend(this.#key, (thread) => {
      if (waitingRunOf(thread)?.id !== waiting.id) throw conflict();
      return [...this.#facts(thread, receipt), extension];
    });
    return receipt;
  }

  async #skip(outcome: SkipReason, detail: string): Promise<NewReceipt> {
    const note = await this.#noteOf(`No run was started. ${detail}`);
    return this.#amend(this.#receipt({ outcome, detail }), await this.#noticeOfSkip(outcome), note);
  }

  async #resolve(): Promise<NewReceipt> {
    const isOver = this.event.firing === 0;
    const note = await this.#noteOf(
      isOver ? "The incident has resolved." : "These alerts have ended. Others still fire.",
    );
    return this.#amend(
      this.#receipt({ outcome: "resolved" }),
      isOver ? { type: "incident.resolved" } : undefined,
      note,
    );
  }

  async #amend(receipt: NewReceipt, notice: FactOf<"alerts">["notice"], note?: ThreadFact): Promise<NewReceipt> {
    await this.host.runs.amend(this.#key, (thread) => [
      ...this.#facts(thread, receipt, notice),
      ...(note ? [note] : []),
    ]);
    return receipt;
  }

  #facts(thread: ThreadState, receipt: NewReceipt, notice?: FactOf<"alerts">["notice"]): ThreadFact[] {
    const { group, latest, continues, alerts, firing } = this.event;
    const { trigger, expert, shared, notify } = this.trigger;
    const { user } = this.#caller;
    if (thread.alertsSeq !== (continues ? latest?.seq : 0)) throw conflict();
    const recipients = notify.map((name) => recipientOf(this.host.config, name));
    const facts: ThreadFact[] = [];
    if (!continues) {
      const number = (latest?.number ?? 0) + 1;
      facts.push({ type: "incident.opened", trigger, group, number, user, expert, title: this.#title });
      facts.push({ type: "thread.updated", by: user, shared, recipients });
    } else if (fingerprint(recipients) !== fingerprint(thread.recipients)) {
      facts.push({ type: "thread.updated", by: user, recipients });
    }
    // An alert that has ended goes first, in case its subject is firing again.
    const changes = alerts.map(({ key, subject, isFiring }) => ({ key, subject, isFiring })).reverse();
    return [...facts, { type: "alerts", trigger, receipt, changes, firing, notice, notify: notice && recipients }];
  }

  /** The team is told of each reason at most once an hour. Replicas that both find it due give the notice the same id. */
  async #noticeOfSkip(reason: SkipReason): Promise<FactOf<"alerts">["notice"]> {
    const last = await this.host.store.triggers.lastTold(this.trigger, reason);
    if (last && Date.now() - Date.parse(last.receivedAt) < HOUR_MS) return undefined;
    return { type: "trigger.skipped", once: fingerprint([this.trigger.trigger, reason, last?.id]) };
  }

  #receipt(fields: Omit<NewReceipt, "id">, omitted = 0): NewReceipt {
    const { slot, remark } = this.event;
    const cut = omitted > 0 && `${omitted} alerts did not fit in the run's message (limits.messageChars).`;
    const detail = [fields.detail, cut, remark].filter(Boolean).join(" ") || undefined;
    return { ...fields, id: newId("receipt"), threadId: this.#key.threadId, slot, detail };
  }

  /** `taken` is the length of the rest of the message. */
  #describe(taken: number): { text: string; omitted: number } {
    const { alerts } = this.event;
    return alerts.length > 0
      ? describeAlerts(alerts, this.host.config.limits.messageChars - taken)
      : { text: "", omitted: 0 };
  }

  async #noteOf(heading: string): Promise<ThreadFact> {
    const { text } = this.#describe(heading.length);
    const shown =
      text && (await this.#screen.textOr(text, "The expert's middleware has refused the text of the alerts."));
    return noteBy(this.#caller.user, `${heading}\n\n${shown}`.trim());
  }

  async #screenedTitle(): Promise<string> {
    const title = await this.#screen.textOr(this.event.title, `An alert from ${this.trigger.trigger}`);
    return abridge(title.replace(/\s+/g, " ").trim(), TITLE_CHARS);
  }
}
