import { expect, test } from "vitest";
import { providerError } from "../../src/models/provider-error.ts";
import { ask, delta, provider, replies, says, streams } from "./provider.ts";

const error = (message, more = {}) => ({ error: { message, ...more } });
const wrapped = (raw) => error("Provider returned error", { code: 400, metadata: { raw: JSON.stringify(raw) } });
const inStream = undefined;

test.each([
  ["throttled", inStream, error("Too many tokens, please wait before trying again.")],
  ["throttled", 400, { message: "ThrottlingException: Too many tokens per day" }],
  [
    "throttled",
    inStream,
    error("This would exceed the maximum of input tokens. Reduce the length of the prompt.", {
      type: "rate_limit_error",
    }),
  ],
  [
    "throttled",
    429,
    error("You exceeded your current quota, please check your plan and billing details. Please retry in 6s."),
  ],
  ["outage", 503, error("No slot is free: the maximum context size is taken by other requests")],
  ["outage", 500, error("failed to allocate a context size of 32768: out of memory")],
  ["outage", inStream, error("Loading the model with context length 8192")],
  ["overflow", 500, error("the request exceeds the available context size, try increasing it")],
  ["overflow", 400, error("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).")],
  [
    "overflow",
    400,
    error(
      "Trying to keep the first 5000 tokens when context overflows. The model is loaded with context length of only 4096",
    ),
  ],
  ["overflow", 400, wrapped(error("prompt is too long: 215000 tokens > 200000 maximum"))],
  ["no_credit", 400, error("Your credit balance is too low to access the API.")],
  ["no_credit", 422, { detail: "Insufficient balance" }],
  [
    "no_credit",
    400,
    error("Budget has been exceeded! Current cost: 10.2, Max budget: 10", { type: "budget_exceeded" }),
  ],
  ["no_credit", 400, error("You have run out of credits.")],
  ["no_credit", 402, error("This request requires more credits, or fewer max_tokens.")],
  ["no_credit", 429, error("You exceeded your current quota.", { code: "insufficient_quota" })],
  ["botched", 400, error("Failed.", { code: "tool_use_failed", failed_generation: "the prompt is too long" })],
  ["botched", inStream, error("Parsing failed.", { type: "invalid_request_error", code: "output_parse_failed" })],
  ["refused", 400, error("Invalid schema for function 'rate_limit': 'context_length_exceeded' is not valid")],
  [
    "refused",
    422,
    { detail: [{ loc: ["body", "seed"], msg: "Field required", input: "rate limit: prompt is too long" }] },
  ],
  ["overflow", 400, error("Your input exceeds the context window of this model. Please try again later.")],
  ["overflow", 400, error("prompt is too long: 9000 tokens > 8192 maximum. See https://example.com/rate-limits")],
  ["overflow", 400, error("Input tokens exceed the configured limit of 272000 tokens.")],
  ["overflow", 422, error("Input validation error: `inputs` must have less than 4096 tokens. Given: 5000")],
  ["overflow", 400, error("Range of input length should be [1, 30720]")],
  ["throttled", 400, error("Too many tokens. Try again later.")],
  ["throttled", 429, error("Rate limit exceeded: 20 requests per minute. Add credits to raise your limit.")],
  ["throttled", 429, error("Request too large: Limit 30000, Used 29000, Requested 2000. Please try again in 2s.")],
  ["no_credit", 400, error("Your prepaid credits have expired.")],
  ["no_credit", 422, error("Monthly usage limit reached.")],
  ["outage", 500, error("CUDA out of memory while growing the cache to the maximum context length")],
  ["refused", 400, error("Invalid schema for function 'pay': {'description': 'Fails on insufficient funds'}")],
  ["refused", 400, error("tools.0.custom.input_schema.properties.rate_limit: Extra inputs are not permitted")],
  ["filtered", 400, error("Rejected. Try again later.", { code: "content_policy_violation" })],
  ["filtered", 400, error("The response was filtered.", { code: "content_filter" })],
])("knows %s in HTTP %s %j", (meaning, status, body) => {
  expect(providerError(body, status).meaning).toBe(meaning);
});

test.each([
  [error("Please try again in 6s."), 6000],
  [error("Please try again in 1m2.5s. Need more?"), 62_500],
  [error("Please try again in 250ms."), 250],
  [error("Please retry after 7 seconds."), 7000],
  [error("Please wait 2 minutes and 5 seconds."), 125_000],
  [[error("Exhausted.", { details: [{ retryDelay: "9s" }] })], 9000],
  [error("Slow down.", { retry_after: 4 }), 4000],
  [wrapped(error("Slow down.", { retry_after_ms: 40 })), 40],
  [error("Limit 30000 per 60s."), undefined],
])("reads the wait in %j", (body, ms) => {
  expect(providerError(body, 429).retryAfterMs).toBe(ms);
});

test("shows the cause that a gateway has wrapped", () => {
  expect(providerError(wrapped(error("tools.0: bad name")), 400).message).toBe(
    "HTTP 400: Provider returned error: tools.0: bad name",
  );
});

test("samples a botched call again", async () => {
  const { model } = await provider(replies(400, error("Failed.", { code: "tool_use_failed" })), says("Hi"));
  expect((await ask(model())).message.content).toBe("Hi");
});

test("asks the fallback at once when there is no credit", async () => {
  const { model, requests } = await provider(replies(400, error("Your credit balance is too low.")), says("Hi"));
  expect([(await ask(model({ fallback: { model: "spare" } }))).model, requests.length]).toEqual(["spare", 2]);
});

test("uses a stream that is whole but for its finish reason", async () => {
  const usage = { choices: [], usage: { prompt_tokens: 7, completion_tokens: 2 } };
  const { model } = await provider(streams(delta({ content: "Hi" }), usage, "[DONE]"));
  const { message, gaps } = await ask(model({ retries: 0 }));
  expect([message.content, gaps]).toEqual(["Hi", undefined]);
});
