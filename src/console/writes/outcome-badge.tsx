import type { ReactNode } from "react";
import type { WriteOutcome } from "../../core/writes.ts";
import { Badge, type Tone } from "../ui/parts.tsx";

export const OUTCOME_TONES: Record<WriteOutcome, Tone> = {
  ok: "good",
  unknown: "warn",
  error: "bad",
  unavailable: "bad",
  invalid: "bad",
  running: "plain",
  cancelled: "plain",
  denied: "plain",
};

export function OutcomeBadge({ outcome }: { outcome: WriteOutcome }): ReactNode {
  return <Badge tone={OUTCOME_TONES[outcome]}>{outcome}</Badge>;
}
