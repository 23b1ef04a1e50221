import type { Generated } from "kysely";
import type { RunStatus } from "../core/events.ts";
import type { LargeField } from "../core/log.ts";
import type { Outcome } from "../core/message.ts";
import type { NoticeStatus, NoticeType } from "../core/notices.ts";
import type { ReceiptOutcome } from "../core/triggers.ts";
import type { WriteOutcome } from "../core/writes.ts";

interface InThread {
  tenant: string;
  thread_id: string;
}

interface OfTrigger {
  tenant: string;
  trigger_name: string;
}

/** PostgreSQL gives a `bigint` as text. */
export type ThreadId = number | string;

/** One entry of the log, in the `LOG_FORMAT` that `format` gives. Nothing that has a column is repeated in `body`. */
export interface EntryRow {
  seq: number;
  format: number;
  type: string;
  /** Null for the main branch. */
  branch: string | null;
  /** In milliseconds since 1970. */
  time: number | string;
  /** The `seq` of the result whose `text` a message begins with. */
  quotes: number | null;
  /** A result's text, kept outside the JSON so that it needs no escapes. */
  text: string | null;
  body: string;
}

/**
 * The tables as the migrations leave them, except `search`, which differs between the engines. Other times are ISO 8601
 * in UTC, so that they sort as text.
 */
export interface Tables {
  belay_migrations: { version: number; applied_at: string };
  entries: EntryRow & {
    /** The thread's `id`. */
    thread: ThreadId;
    /** The `seq` of the entry that accepted its run. Only that entry has the `run_id`. */
    run: number;
    run_id: string | null;
  };
  /** The large fields of entries. `value` is JSON, or for `text` the part that follows the entry's own. */
  large_fields: { thread: ThreadId; seq: number; field: LargeField; value: string };
  /** The tools of `setup` entries, as JSON. */
  tool_lists: { tenant: string; hash: string; tools: string };
  threads: InThread & {
    id: Generated<ThreadId>;
    owner: string;
    expert: string;
    title: string;
    created_at: string;
    updated_at: string;
    /** Null for a private thread. Otherwise it is `true` or a list of roles, as `storedNames` writes them. */
    shared: string | null;
    trigger_name: string | null;
    incident: "firing" | "resolved" | null;
  };
  /** A run is open until it has an `ended_at`; a pause does not end it. */
  runs: InThread & {
    run_id: string;
    /** Its entries are among those from `seq` to `last_seq`. */
    seq: number;
    last_seq: number | null;
    caller: string;
    expert: string;
    status: RunStatus;
    /** The replica that holds its lease, while it is running in a cluster. */
    replica: string | null;
    idempotency_key: string | null;
    fingerprint: string | null;
    ended_at: string | null;
    duration_ms: number | null;
    input_tokens: number | null;
    output_tokens: number | null;
    cached_input_tokens: number | null;
    reasoning_tokens: number | null;
    /** Null if none of its models had a price. */
    cost_usd: number | null;
  };
  tool_calls: InThread & {
    seq: number;
    expert: string;
    tool: string;
    server: string;
    outcome: Outcome;
    retries: number;
    duration_ms: number;
    ended_at: string;
  };
  deleted_runs: Pick<
    Tables["runs"],
    | "tenant"
    | "expert"
    | "status"
    | "ended_at"
    | "duration_ms"
    | "cost_usd"
    | `${"input" | "output" | "cached_input" | "reasoning"}_tokens`
  >;
  /** What a tenant has used and reserved on a day in UTC, while it had a budget for the day. */
  spend: { tenant: string; date: string; tokens: number; usd: number };
  deleted_tool_calls: Omit<Tables["tool_calls"], "thread_id" | "seq">;
  writes: InThread & {
    id: string;
    /** The thread's `id`, or null once it has been deleted. */
    thread: ThreadId | null;
    run_id: string;
    seq: number;
    call_id: string;
    expert: string;
    server: string | null;
    tool: string;
    arguments: string;
    caller: string;
    /** As `storedNames` writes them. */
    approved_by: string;
    outcome: WriteOutcome;
    started_at: string;
    /** The `Settlement` as JSON. */
    settled: string | null;
  };
  /** An index of who besides its caller may be able to see each write. `reader` is as `write-readers.ts` writes it. */
  write_readers: { tenant: string; reader: string; started_at: string; seq: number; id: string };
  /** Only the questions that still wait. `owner` started the run, and `body` is the `Interrupt` as JSON. */
  interrupts: InThread & {
    interrupt_id: string;
    seq: number;
    run_id: string;
    owner: string;
    expert: string;
    role: string | null;
    expires_at: string | null;
    created_at: string;
    body: string;
  };
  /** `expert` is the one that the trigger named, and `seq` is that of the latest `alerts` entry. */
  incidents: InThread &
    OfTrigger & {
      group_key: string;
      number: number;
      expert: string;
      seq: number;
      firing: number;
      resolved_at: string | null;
    };
  /** `changed_at` is when Belay stored that the alert had begun, or had ended. */
  alerts: InThread & OfTrigger & { key: string; subject: string; is_firing: 0 | 1; changed_at: string };
  /** These outlive the thread that they name. */
  receipts: OfTrigger & {
    id: string;
    received_at: string;
    outcome: ReceiptOutcome;
    count: number;
    detail: string | null;
    thread_id: string | null;
    run_id: string | null;
    run_number: number | null;
    is_told: 0 | 1;
  };
  schedules: OfTrigger & { version: string; timing: string; done_until: string };
  notices: InThread & {
    id: string;
    seq: number;
    notifier: string;
    /** The `Recipient` as JSON. */
    recipient: string;
    type: NoticeType;
    trigger_name: string | null;
    run_id: string | null;
    created_at: string;
    status: NoticeStatus;
    /** Counts each claim, so it also identifies the latest one. */
    attempts: number;
    error: string | null;
    first_attempt_at: string | null;
    /** Null once it has been sent or given up. */
    next_attempt_at: string | null;
    claimed_until: string;
    sent_at: string | null;
  };
  posts: InThread & { notifier: string; name: string; address: string };
  /** `revision` orders an owner's notes, also within one millisecond. */
  memories: { tenant: string; owner: string; key: string; text: string; revision: number; updated_at: string };
  sessions: { id: string; sealed: string; expires_at: string; claimed_until: string };
  sign_ins: Tables["sessions"];
  /** Always empty between transactions. */
  probes: { padding: string };
}
