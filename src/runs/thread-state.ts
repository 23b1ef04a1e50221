import { getHeapStatistics } from "node:v8";
import { BelayError } from "../core/errors.ts";
import { type EntryOf, isThreadFact, type LogEntry, type ThreadFact } from "../core/log.ts";
import { attachmentsOf, intentOf, type Message, type ToolCall } from "../core/message.ts";
import type { Recipient } from "../core/notices.ts";
import type { Sharing, ThreadAccess } from "../core/thread.ts";
import { abridged } from "../log/large-fields.ts";
import { History } from "./history.ts";
import { RequestRecord } from "./request-record.ts";
import { RunRecord } from "./run-record.ts";

/** No thread may take more than this share of the heap, or it could end the process for every tenant. */
const MAX_SIZE = getHeapStatistics().heap_size_limit / 4;

/** The state of a thread, built from its log. Of finished runs it keeps only what later runs need. */
export class ThreadState implements ThreadAccess {
  seq = 0;
  /** The user who sent the first message, or the trigger's. It is missing while the thread does not exist. */
  owner: string | undefined;
  shared: Sharing = false;
  readonly experts = new Set<string>();
  /** The `runId` of the first entry, which tells this thread from a deleted one that had the same id. */
  firstId = "";
  /** The trigger that began the thread. Whoever can set an alert's label has then written to the model. */
  trigger: string | undefined;
  /** The `seq` of the latest `alerts` entry. */
  alertsSeq = 0;
  recipients: readonly Recipient[] = [];
  /** The expert of the latest run. */
  expert = "";
  readonly history = new History();
  readonly requests = new RequestRecord();
  /** By id, without their large fields. */
  readonly attachments = new Map<string, EntryOf<"attachment">>();
  /** The unfinished runs, oldest first. Only the first can be running or paused. */
  readonly openRuns: RunRecord[] = [];
  /** The id of every question that was ever asked, with the role that it was for. */
  readonly interrupts = new Map<string, string | undefined>();
  updatedAt = "";
  #historySize = 1000;
  /** The calls whose outcome is `unknown`: the `seq` of each result, and the call's `intentOf` as written and as sent. */
  #unknownCalls: { seq: number; intents: string[] }[] = [];
  /** The notes that came while a run was open. That run acts as its starter, so nobody else may steer it with a note. */
  readonly #waitingNotes: EntryOf<"note">[] = [];

  /** Applies the next entry, and gives the run that it belongs to, if it belongs to one. */
  apply(entry: LogEntry): RunRecord | undefined {
    this.seq = entry.seq;
    this.updatedAt = entry.time;
    this.requests.apply(entry, this.openRuns[0]?.accepted.user);
    if (entry.type === "run.accepted" || entry.type === "incident.opened") {
      this.owner ??= entry.user;
      this.firstId ||= entry.runId;
      this.expert = entry.expert;
      this.experts.add(entry.expert);
    }
    if (isThreadFact(entry)) return this.#applyToThread(entry);
    if (entry.type === "run.accepted") this.openRuns.push(new RunRecord(entry, this.history));
    const run = this.openRuns.find(({ id }) => id === entry.runId);
    if (!run) return undefined;
    run.apply(entry);
    if (entry.type === "attachment") this.#addAttachment(abridged(entry));
    if (entry.type === "message") this.#keepImagesOf(entry.message);
    if (entry.type === "interrupt") this.interrupts.set(entry.interrupt.id, entry.interrupt.role);
    if (entry.type === "tool.finished") this.#trackUnknown(entry, run);
    if (entry.type === "message" || entry.type === "state.updated")
      this.#historySize += 2 * JSON.stringify(entry).length;
    if (run.isOver && run === this.openRuns[0]) this.#addNotes();
    if (run.isOver) this.openRuns.splice(this.openRuns.indexOf(run), 1);
    return run;
  }

  /** Roughly how many bytes this holds. */
  get size(): number {
    return this.#historySize + this.history.images.size + this.requests.size;
  }

  get isTooLarge(): boolean {
    return this.#historySize > MAX_SIZE;
  }

  throwIfTooLarge(): void {
    if (!this.isTooLarge) return;
    const remedy = "Begin a new thread, or give Node a larger heap with --max-old-space-size";
    throw new BelayError("too_large", `the thread would take over a quarter of this process's memory. ${remedy}`);
  }

  repeatsUnknown(call: Pick<ToolCall, "name" | "arguments">): boolean {
    return (
      this.#unknownCalls.length > 0 && this.#unknownCalls.flatMap(({ intents }) => intents).includes(intentOf(call))
    );
  }

  #applyToThread(entry: LogEntry & ThreadFact): undefined {
    switch (entry.type) {
      case "thread.updated":
        this.shared = entry.shared ?? this.shared;
        this.recipients = entry.recipients ?? this.recipients;
        break;
      case "incident.opened":
        this.trigger = entry.trigger;
        break;
      case "alerts":
        this.alertsSeq = entry.seq;
        break;
      case "run.extended":
        this.openRuns.find(({ id }) => id === entry.run)?.extend(entry.text);
        break;
      case "note":
        this.#historySize += 2 * JSON.stringify(entry).length;
        this.#waitingNotes.push(entry);
        if (this.openRuns.length === 0) this.#addNotes();
    }
  }

  #addAttachment(entry: EntryOf<"attachment">): void {
    this.attachments.set(entry.id, entry);
    this.#historySize += 2 * JSON.stringify(entry).length;
  }

  /** An image counts as recent from when its message joins the thread, so those of queued messages displace none. */
  #keepImagesOf(message: Message): void {
    for (const { id = "" } of attachmentsOf(message)) {
      const entry = this.attachments.get(id);
      if (entry) this.history.images.add(entry);
    }
  }

  #addNotes(): void {
    for (const { message } of this.#waitingNotes.splice(0)) this.history.add({ type: "message", message });
  }

  /** A call stays unknown until a later call with the same arguments succeeds. A person must have approved that one. */
  #trackUnknown(result: EntryOf<"tool.finished">, run: RunRecord): void {
    const mayMatter = result.outcome === "unknown" || (result.outcome === "ok" && this.#unknownCalls.length > 0);
    if (!mayMatter) return;
    const intents = [run.asked.get(result.callId)?.call ?? result, result].map(intentOf);
    if (result.outcome === "unknown") return void this.#unknownCalls.push({ seq: result.seq, intents });
    const sentAt = run.sent.get(result.callId)?.seq ?? 0;
    this.#unknownCalls = this.#unknownCalls.filter(
      (unknown) => unknown.seq >= sentAt || !unknown.intents.some((intent) => intents.includes(intent)),
    );
  }
}
