import type { RunStatus } from "../core/events.ts";
import type { Outcome } from "../core/message.ts";

interface InThread {
  tenant: string;
  thread_id: string;
}

/** The tables as the migrations leave them. Times are ISO 8601 in UTC, so that they sort as text. */
export interface Tables {
  belay_migrations: { version: number; applied_at: string };
  /** The log. `body` is the whole entry as JSON, in the `LOG_FORMAT` that `format` gives. */
  entries: InThread & { seq: number; format: number; run_id: string; branch: string; type: string; body: string };
  threads: InThread & { owner: string; expert: string; title: string; created_at: string; updated_at: string };
  /** A run is open until it has an `ended_at`; a pause does not end it. */
  runs: InThread & {
    run_id: string;
    seq: number;
    caller: string;
    expert: string;
    status: RunStatus;
    idempotency_key: string | null;
    fingerprint: string | null;
    ended_at: string | null;
    duration_ms: number | null;
    input_tokens: number | null;
    output_tokens: number | null;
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
  /** `revision` orders an owner's notes, also within one millisecond. */
  memories: { tenant: string; owner: string; key: string; text: string; revision: number; updated_at: string };
  /** Always empty between transactions. */
  probes: { padding: string };
}
