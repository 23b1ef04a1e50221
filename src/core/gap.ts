import type { Outcome } from "./message.ts";

/** Every `GapKind`, for schemas. */
export const GAP_KINDS = [
  "server_down",
  "call_failed",
  "result_cut",
  "history_cut",
  "answer_cut",
  "fallback",
  "limit_reached",
  "expert_missing",
  "other",
] as const;

/** Later releases may add kinds. */
export type GapKind = (typeof GAP_KINDS)[number];

/** Something that an answer lacks, such as a server that was down, or a call that failed or was cut short. */
export interface Gap {
  kind: GapKind;
  server?: string;
  tool?: string;
  callId?: string;
  /** How the call ended, if `kind` is `call_failed`. */
  outcome?: Outcome;
  reason: string;
}

/** A gap as a node or a tool reports it. With no `kind`, it is `other`. */
export type ReportedGap = Omit<Gap, "kind"> & { kind?: GapKind };
