import type { Usage } from "../../core/usage.ts";
import { counted, formatCount } from "./format.ts";

/** Shows cents, or two digits of an amount under ten cents, so that no cost looks like none. */
export function formatUsd(usd: number): string {
  const digits = usd > 0 && usd < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return usd.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

/** `8,620 tokens (8,000 cached) · $0.0052`. It is empty if no model was asked. */
export function describeUsage(usage: Usage): string {
  const { inputTokens, outputTokens, cachedInputTokens, reasoningTokens, costUsd, unpricedTokens } = usage;
  const tokens = inputTokens + outputTokens;
  if (!(tokens > 0)) return "";
  const parts = Object.entries({
    cached: cachedInputTokens,
    reasoning: reasoningTokens,
    "with no price": unpricedTokens,
  })
    .flatMap(([name, count]) => (count ? `${formatCount(count)} ${name}` : []))
    .join(", ");
  const cost = costUsd === undefined ? "" : ` · ${formatUsd(costUsd)}`;
  return `${usage.estimatedTokens ? "about " : ""}${counted(tokens, "token")}${parts && ` (${parts})`}${cost}`;
}
