import type { Gap } from "../../core/gap.ts";

const MAX_LINES = 20;

/** Words the gaps for a model. With no gaps, the text is empty. */
export function describeGaps(gaps: readonly Gap[]): string {
  if (gaps.length === 0) return "";
  return [
    "What you have to go on has gaps. Say so wherever they bear on your answer:",
    ...[...new Set(gaps.map(gapLine))].slice(0, MAX_LINES),
  ].join("\n");
}

export function gapLine({ server, tool, reason }: Gap): string {
  return `- ${tool ? `A call of ${tool}: ` : server ? `Server ${server}: ` : ""}${reason}`;
}
