import type { ReactNode } from "react";
import type { ThreadSummary } from "../../core/thread.ts";
import { Badge, type Tone } from "../ui/parts.tsx";

export type IncidentState = NonNullable<ThreadSummary["incident"]>;

/** How a status is shown in a badge, and among the choices of a filter. */
export interface Wording {
  tone: Tone;
  label: string;
}

export function IncidentBadge({ state }: { state: IncidentState }): ReactNode {
  return <Badge tone={state === "firing" ? "bad" : "good"}>{state}</Badge>;
}

export function StatusBadge({ of: { tone, label } }: { of: Wording }): ReactNode {
  return <Badge tone={tone}>{label}</Badge>;
}

export function labelsOf(wordings: Record<string, Wording>): Record<string, string> {
  return Object.fromEntries(Object.entries(wordings).map(([value, { label }]) => [value, label]));
}
