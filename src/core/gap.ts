import { z } from "zod";
import { optionalText, outcome, text } from "./fields.ts";

const gapKind = z.enum([
  "server_down",
  "sign_in",
  "call_failed",
  "partial_result",
  "result_cut",
  "history_cut",
  "summary_failed",
  "answer_cut",
  "call_as_text",
  "fallback",
  "limit_reached",
  "expert_missing",
  "other",
]);

/** Later releases may add kinds. */
export type GapKind = z.infer<typeof gapKind>;

export const gapSchema = z.object({
  kind: gapKind.describe("Later releases may add kinds."),
  server: optionalText,
  tool: optionalText,
  callId: optionalText,
  outcome: outcome.optional().describe("How the call ended, if `kind` is `call_failed`."),
  reason: text,
});

/** Something that an answer lacks, such as a server that was down, or a call that failed or was cut short. */
export type Gap = z.infer<typeof gapSchema>;

/** A gap as a node or a tool reports it. With no `kind`, it is `other`. */
export type ReportedGap = Omit<Gap, "kind"> & { kind?: GapKind };

/** Whether the gap says that a whole server is out of the caller's reach: it is down, or it waits for a sign-in. */
export function isOutage({ kind }: Pick<Gap, "kind">): boolean {
  return kind === "server_down" || kind === "sign_in";
}
