import { fingerprint, type JsonObject } from "../util/json.ts";
import type { EndStatus, Interrupt, RunError, StartReason } from "./events.ts";
import type { Gap } from "./gap.ts";
import type { Image, Message, Outcome, StoredMessage } from "./message.ts";
import type { NoticeType, Recipient } from "./notices.ts";
import type { RequestFact } from "./requests.ts";
import type { ModelUsage, Reservation } from "./spend.ts";
import type { Effects, Jump, StateUpdate, Task } from "./state.ts";
import type { Sharing } from "./thread.ts";
import type { AlertChange, NewReceipt } from "./triggers.ts";
import type { Usage } from "./usage.ts";

/** The version of the entries below. Each is stored with it, so that later releases can tell how to read it. */
export const LOG_FORMAT = 2;

export interface CallFacts {
  callId: string;
  name: string;
  server?: string;
  arguments: JsonObject;
}

export type LargeField = "context" | "input" | "text" | "data" | "images";

/**
 * The fields of an entry that are too large to keep in memory, each with its size. They are stored apart, and are read
 * only when asked for. Until then they are missing from the entry, except that `text` has its start.
 */
export type LargeFields = Partial<Record<LargeField, number>>;

/** Who wrote to a run, if it was not the service: `library` is a graph that was invoked on its own. */
export type RunSource = "library";

/** An event that notifiers are told of. The store puts a notice for each of them in the outbox, with the entry. */
interface Notified {
  notify?: readonly Recipient[];
}

/**
 * What a person or a trigger did to a thread as a whole. Its entry has the `runId` of the thread's first entry, so that
 * the store refuses it if the thread has been deleted meanwhile, and another begun under the same id.
 */
export type ThreadFact =
  | { type: "thread.updated"; by: string; title?: string; shared?: Sharing; recipients?: readonly Recipient[] }
  /** A trigger begins a thread, which may then have no run at all. */
  | {
      type: "incident.opened";
      trigger: string;
      group: string;
      number: number;
      user: string;
      expert: string;
      title: string;
    }
  /**
   * What one request, or one slot of a schedule, did to the incident. `firing` counts its alerts afterwards, and is missing
   * for a schedule. Of all notices with the same `once`, each notifier gets only the first.
   */
  | ({
      type: "alerts";
      trigger: string;
      receipt: NewReceipt;
      changes: AlertChange[];
      firing?: number;
      notice?: { type: NoticeType; once?: string };
    } & Notified)
  /** Adds text to the message of a run that has not started. */
  | { type: "run.extended"; run: string; text: string }
  /** A message that starts no run. It joins the history at once, or else when the run at work has ended. */
  | { type: "note"; message: StoredMessage }
  | { type: "write.settled"; writeId: string; happened: boolean; note?: string; by: string };

/** What a thread's log records. This is a stored format: a change needs a new `LOG_FORMAT` and a migration. */
export type Fact =
  | ThreadFact
  | RequestFact
  /** The input is on disk. It enters the state when the run's turn comes. */
  | {
      type: "run.accepted";
      expert: string;
      user: string;
      roles: readonly string[];
      context?: JsonObject;
      input?: StateUpdate;
      large?: LargeFields;
      source?: RunSource;
      /** The trigger that started it, if no person did. */
      trigger?: string;
      idempotency?: { key: string; fingerprint: string };
      /** The caller's token, encrypted, for servers with `forward` authentication. */
      sealedToken?: string;
    }
  /** The text or the image of a file that came with the run's input. The message that brought it has only its `id`. */
  | {
      type: "attachment";
      id: string;
      name: string;
      mimeType: string;
      text?: string;
      images?: Image[];
      large?: LargeFields;
    }
  /** The process that logs this takes the run's lease. Earlier holders can no longer log for the run. */
  | { type: "run.started"; reason: StartReason; replica?: string }
  /** The process released the lease in good order, so the next start does not count as a crash. */
  | { type: "run.suspended" }
  /** Ends the run, unless it is `interrupted`. Usage and duration are totals; duration leaves out queueing and pauses. */
  | ({ type: "run.finished"; status: EndStatus; error?: RunError; usage: Usage; durationMs: number } & Notified)
  /** `quotes` says that the message begins with `chars` characters of the result at `seq`, and may have its images. */
  | { type: "message"; message: StoredMessage; quotes?: { seq: number; chars: number; images?: true } }
  | { type: "state.updated"; update: StateUpdate }
  /** A graph begins inside a step of `parent`: as a sub-agent of a call, or else as a node that shares its state. */
  | { type: "branch.started"; parent: string; step: number; callId?: string }
  /** Messages that came between a step's calls and their results, and join the state after those. */
  | { type: "messages.deferred"; messages: Message[] }
  /** One of several tasks of a step is done. Its effects apply when all are. */
  | ({ type: "task.finished"; index: number } & Effects)
  /** The checkpoint: the branch's state is whole, and `next` is what runs now. `exit` leaves for an outer graph. */
  | { type: "step"; next: Task[]; exit?: Jump }
  | Reservation
  | ModelUsage
  | { type: "gap"; gap: Gap }
  /** The intent: from here on, the call may have run. `safeWrite` marks a call that is safe, and yet changes something. */
  | ({ type: "tool.started"; safe: boolean; safeWrite?: true; resumable?: true; approvedBy?: string[] } & CallFacts)
  /** The call may be entered again: it asked a question, or its last attempt provably did not run. */
  | { type: "tool.held"; callId: string; why: "question" | "not_run" }
  /** The call's MCP server has made a task of it, which can be followed without sending the call again. */
  | { type: "tool.task"; callId: string; taskId: string }
  /** The intent of a further attempt, or of going on after a question. */
  | { type: "tool.continued"; callId: string }
  | ({
      type: "tool.finished";
      outcome: Outcome;
      attempts: number;
      durationMs: number;
      text: string;
      cause?: string;
      data?: unknown;
      images?: Image[];
      large?: LargeFields;
      effects?: Effects;
    } & CallFacts)
  | { type: "interrupt"; key: string; interrupt: Interrupt; expiryAnswer?: unknown }
  /** A yes to an approval that needs more of them. The last yes, or any no, is the `answer`. */
  | { type: "approval"; interruptId: string; answer: unknown; by: string; sealedToken?: string }
  /** `by` is a user, or `null` if the question expired or was withdrawn. A token replaces the run's. */
  | ({
      type: "answer";
      interruptId: string;
      answer: unknown;
      by: string | null;
      sealedToken?: string;
      source?: RunSource;
    } & Notified)
  /** `questions` are the keys of those that its work asked, which nobody will now ask again. */
  | { type: "once"; key: string; value?: unknown; questions?: string[] }
  | { type: "custom"; name: string; data?: unknown };

/** A fact, and the run and branch that it is about. */
export type NewEntry = Fact & { runId: string; branch: string };

/** `seq` counts from 1 in each thread, with no holes. `time` is ISO 8601. */
export type LogEntry = NewEntry & { seq: number; time: string };

export type FactOf<T extends Fact["type"]> = Extract<Fact, { type: T }>;
export type EntryOf<T extends Fact["type"]> = Extract<LogEntry, { type: T }>;

/**
 * Whether the entry must be synced to disk, because a caller's reply or a write is about to rely on it. Syncing it also
 * syncs all earlier entries. A power cut can lose the other entries, and their work is then done again.
 */
export function needsSync(entry: LogEntry): boolean {
  if (entry.type === "tool.started") return !entry.safe || isWrite(entry);
  if (entry.type === "model.started") return entry.day !== undefined;
  const reliedOn = ["run.accepted", "run.finished", "answer", "approval", "once", "tool.continued", "tool.task"];
  return reliedOn.includes(entry.type) || isThreadFact(entry);
}

const THREAD_FACTS = new Set<Fact["type"]>([
  "thread.updated",
  "incident.opened",
  "alerts",
  "run.extended",
  "note",
  "write.settled",
]);

export function isThreadFact(fact: Fact): fact is ThreadFact {
  return THREAD_FACTS.has(fact.type);
}

/** Whether the call belongs on the record of writes. A sub-agent's calls do, but not the call that runs it. */
export function isWrite({ safe, safeWrite, resumable }: FactOf<"tool.started">): boolean {
  return !resumable && (!safe || safeWrite === true);
}

/** The id that a write has on the record of writes. */
export function writeIdOf({ runId, seq, time }: EntryOf<"tool.started">): string {
  return `write_${fingerprint([runId, seq, time])}`;
}

export interface ThreadKey {
  readonly tenant: string;
  readonly threadId: string;
}

/** The key as one string, for use in maps. */
export function idOf({ tenant, threadId }: ThreadKey): string {
  return JSON.stringify([tenant, threadId]);
}

export interface LogQuery {
  /** Only entries with a higher `seq`. */
  after?: number;
  limit?: number;
  runId?: string;
  branch?: string;
  type?: Fact["type"] | readonly Fact["type"][];
  /** The large fields to read too. */
  large?: readonly LargeField[];
}

/** The size of a test write, which is about that of a turn. A few bytes would fit even on a disk that is nearly full. */
export const PROBE_BYTES = 64 * 1024;

/** All that a graph needs in order to be durable. */
export interface ThreadLog {
  /**
   * Adds all of `entries` or none, and resolves once they are written, and synced if any `needsSync`. Throws
   * `store_conflict` unless the first entry directly follows the thread's last and belongs to one of its runs. Throws a
   * retryable `store_unavailable` for any failure of the database.
   */
  append(thread: ThreadKey, entries: readonly LogEntry[]): Promise<void>;
  /** Gives entries in order of `seq`. A thread that does not exist has none. */
  read(thread: ThreadKey, query?: LogQuery): Promise<LogEntry[]>;
  /** Resolves if a write of `PROBE_BYTES` would succeed now; throws `store_unavailable` if not. */
  probe?(): Promise<void>;
}
