import { z } from "zod";

export const usageSchema = z.object({
  inputTokens: z.number(),
  outputTokens: z.number(),
  cachedInputTokens: z.number().optional().describe("The part of inputTokens that was read from a prompt cache."),
  cacheWriteTokens: z.number().optional().describe("The part of inputTokens that was written to a prompt cache."),
  reasoningTokens: z.number().optional().describe("The part of outputTokens that the model spent on reasoning."),
});

export type Usage = z.infer<typeof usageSchema>;
