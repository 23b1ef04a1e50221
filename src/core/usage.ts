import { z } from "zod";

const part = (meaning: string): z.ZodOptional<z.ZodNumber> => z.number().optional().describe(meaning);

export const usageSchema = z.object({
  inputTokens: z.number(),
  outputTokens: z.number(),
  cachedInputTokens: part("The part of inputTokens that was read from a prompt cache."),
  cacheWriteTokens: part("The part of inputTokens that was written to a prompt cache."),
  reasoningTokens: part("The part of outputTokens that the model spent on reasoning."),
  costUsd: part("US dollars, for the calls of models that have a price."),
  unpricedTokens: part("The tokens that costUsd leaves out, because their model has no price."),
  estimatedTokens: part("The input and output tokens that are estimated, because no provider reported them."),
});

export type Usage = z.infer<typeof usageSchema>;

/** US dollars for a million tokens. Tokens of a cache cost as much as `input`, unless they have a price of their own. */
export interface Price {
  input: number;
  output: number;
  cachedInput?: number;
  cacheWrite?: number;
}

const PARTS = ["cachedInputTokens", "cacheWriteTokens", "reasoningTokens", "estimatedTokens"] as const;
/** This is on the low side for prose and JSON, so that an estimate of tokens is more often too high than too low. */
export const BYTES_PER_TOKEN = 3;
/** What an image is taken to cost, in bytes of text. Providers count its pixels, so its own size says little. */
export const IMAGE_BYTES = 4500;

export const NO_USAGE: Readonly<Usage> = Object.freeze({ inputTokens: 0, outputTokens: 0 });

export function totalTokens({ inputTokens, outputTokens }: Usage): number {
  return inputTokens + outputTokens;
}

export function estimateTokens(bytes: number): number {
  return Math.ceil(bytes / BYTES_PER_TOKEN);
}

export function estimatedUsage(inputTokens: number, outputTokens: number): Usage {
  return { inputTokens, outputTokens, estimatedTokens: inputTokens + outputTokens };
}

/** Removes the noise that adding binary fractions leaves, as in 0.30000000000000004. */
export function roundUsd(usd: number): number {
  return Math.round(usd * 1e12) / 1e12;
}

export function addUsage(a: Usage, b: Usage): Usage {
  const sum: Usage = { inputTokens: a.inputTokens + b.inputTokens, outputTokens: a.outputTokens + b.outputTokens };
  for (const key of PARTS) if (a[key] || b[key]) sum[key] = (a[key] ?? 0) + (b[key] ?? 0);
  if (a.costUsd !== undefined || b.costUsd !== undefined) {
    sum.costUsd = roundUsd((a.costUsd ?? 0) + (b.costUsd ?? 0));
    const unpriced = unpricedTokensOf(a) + unpricedTokensOf(b);
    if (unpriced > 0) sum.unpricedTokens = unpriced;
  }
  return sum;
}

function unpricedTokensOf(usage: Usage): number {
  return usage.costUsd === undefined ? totalTokens(usage) : (usage.unpricedTokens ?? 0);
}

/** Adds the cost, if there is a price. Each token is counted once: reasoning as output, and the cache's at their own price. */
export function withCost(usage: Usage, price: Price | undefined): Usage {
  if (!price) return usage;
  const { inputTokens, outputTokens, cachedInputTokens: read = 0, cacheWriteTokens: written = 0 } = usage;
  const { input, output, cachedInput = input, cacheWrite = input } = price;
  const fresh = Math.max(0, inputTokens - read - written);
  const millionths = fresh * input + read * cachedInput + written * cacheWrite + outputTokens * output;
  return { ...usage, costUsd: roundUsd(millionths / 1e6) };
}
