import { expect, test } from "vitest";
import { readOpenAiUsage } from "../../src/models/read-usage.ts";

const cached = { inputTokens: 8520, outputTokens: 30, cachedInputTokens: 8000 };
const written = { ...cached, cacheWriteTokens: 500 };
const chat = { prompt_tokens: 8520, completion_tokens: 30, total_tokens: 8550 };
const anthropicParts = { cache_read_input_tokens: 8000, cache_creation_input_tokens: 500 };

test.each([
  ["plain", chat, { inputTokens: 8520, outputTokens: 30 }],
  ["Chat Completions", { ...chat, prompt_tokens_details: { cached_tokens: 8000 } }, cached],
  ["DeepSeek", { ...chat, prompt_cache_hit_tokens: 8000, prompt_cache_miss_tokens: 520 }, cached],
  ["OpenRouter", { ...chat, prompt_tokens_details: { cached_tokens: 8000, cache_write_tokens: 500 } }, written],
  ["LiteLLM", { ...chat, ...anthropicParts }, written],
  ["a gateway that counts only fresh input", { prompt_tokens: 20, completion_tokens: 30, ...anthropicParts }, written],
  [
    "Responses",
    {
      input_tokens: 8520,
      output_tokens: 30,
      input_tokens_details: { cached_tokens: 8000 },
      output_tokens_details: { reasoning_tokens: 25 },
    },
    { ...cached, reasoningTokens: 25 },
  ],
  [
    "reasoning that is counted only in the total",
    { prompt_tokens: 10, completion_tokens: 30, total_tokens: 60, completion_tokens_details: { reasoning_tokens: 20 } },
    { inputTokens: 10, outputTokens: 50, reasoningTokens: 20 },
  ],
])("counts each token once: %s", (_form, reported, usage) => {
  expect(readOpenAiUsage(reported)).toEqual(usage);
});
