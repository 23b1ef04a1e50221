import type { Usage } from "../core/usage.ts";
import { asCount, asObject } from "./fields.ts";

/** Reads the usage of either of OpenAI's APIs, in each form that compatible servers give it. */
export function readOpenAiUsage(reported: unknown): Usage {
  const usage = asObject(reported);
  const input = asObject(usage.prompt_tokens_details ?? usage.input_tokens_details);
  const output = asObject(usage.completion_tokens_details ?? usage.output_tokens_details);
  const cachedInputTokens = firstCount(
    input.cached_tokens,
    usage.prompt_cache_hit_tokens,
    usage.cache_read_input_tokens,
    usage.cached_tokens,
  );
  const cacheWriteTokens = firstCount(
    input.cache_write_tokens,
    input.cache_creation_tokens,
    usage.cache_creation_input_tokens,
  );
  const reasoningTokens = firstCount(output.reasoning_tokens, usage.reasoning_tokens);
  const inputTokens = whole(firstCount(usage.prompt_tokens, usage.input_tokens), cachedInputTokens + cacheWriteTokens);
  // Gemini and xAI count reasoning in the total, but not in the output.
  const afterInput = inputTokens > 0 ? asCount(usage.total_tokens) - inputTokens : 0;
  const written = Math.max(firstCount(usage.completion_tokens, usage.output_tokens), afterInput);
  const outputTokens = whole(written, reasoningTokens);
  return withParts({ inputTokens, outputTokens }, { cachedInputTokens, cacheWriteTokens, reasoningTokens });
}

/** Adds the parts that are not zero. */
export function withParts(usage: Usage, parts: Omit<Usage, "inputTokens" | "outputTokens">): Usage {
  return { ...usage, ...Object.fromEntries(Object.entries(parts).filter(([, count]) => count)) };
}

/** A count that is smaller than its own parts was reported without them. */
function whole(count: number, parts: number): number {
  return count < parts ? count + parts : count;
}

function firstCount(...values: unknown[]): number {
  return asCount(values.find(asCount));
}
