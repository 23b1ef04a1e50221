import { BelayError } from "../core/errors.ts";
import { isObject } from "../util/json.ts";
import { parseRetryAfter } from "../util/retry.ts";

const OVERFLOW = new RegExp(
  [
    "context[ _](length|window|size|limit)",
    "(prompt|input|request|messages?|conversation) (is |are |was )?too (long|large)",
    "too large for model",
    "too many (input )?tokens",
    "maximum (prompt|model|input|sequence) length",
    "(token count|input length|prompt token).{0,40} exceed",
    "exceeded model token limit",
    "reduce the length of",
    "tokens`? must be <=",
  ].join("|"),
  "i",
);
const OUT_OF_CREDIT = /insufficient_quota|billing_hard_limit/i;
const FILTERED = /content_filter|content_policy|invalid_prompt/i;

const ADVICE: Record<number, string> = {
  401: "Check the API key.",
  403: "Check that the API key may use this model.",
  404: "Check the model's name, and the base URL, which usually ends in /v1.",
};

/** An error that another attempt may avoid, such as a lost connection, a stall or a garbled stream. */
export function retryableError(problem: string): BelayError {
  return new BelayError("model_unavailable", problem, { retryable: true });
}

/**
 * Classifies a provider's error, whether it came as a response or, with no `status`, inside a stream.
 * Providers agree on neither shape nor wording, so the whole body is searched.
 */
export function providerError(body: unknown, status?: number, headers: Record<string, string> = {}): BelayError {
  const whole = typeof body === "string" ? body : (JSON.stringify(body) ?? "");
  const said = `${status ? `HTTP ${status}` : "the stream reported an error"}: ${wordsOf(body) ?? (whole || "no details")}`;
  const code = status ?? Number(/"(?:code|status)":"?([45]\d\d)\b/.exec(whole)?.[1] ?? 500);
  const details = { status: code };

  // A rate limit also speaks of tokens, but only a request that is too large by itself is cured by shrinking.
  const overflow = code === 413 || (code === 429 ? /request too large/i : OVERFLOW).test(whole);
  if (overflow)
    return new BelayError("context_overflow", said, { details: { ...details, share: shareThatFits(whole) } });
  if (FILTERED.test(whole)) return new BelayError("model_refused", said, { details });
  if (code === 400 || code === 422) return new BelayError("model_refused", said, { details });

  const retryable = (code >= 500 || [408, 409, 425, 429].includes(code)) && !OUT_OF_CREDIT.test(whole);
  const retryAfterMs = Number(headers["retry-after-ms"]) || parseRetryAfter(headers["retry-after"]);
  const advice = code >= 300 && code < 400 ? "Redirects are not followed: set the final URL." : ADVICE[code];
  return new BelayError("model_unavailable", advice ? `${said.replace(/\.$/, "")}. ${advice}` : said, {
    retryable,
    retryAfterMs,
    details,
  });
}

function wordsOf(body: unknown): string | undefined {
  if (Array.isArray(body)) return wordsOf(body[0]);
  if (isObject(body)) return wordsOf(body.error) ?? wordsOf(body.message) ?? wordsOf(body.detail);
  return typeof body === "string" && body ? body : undefined;
}

/** Divides the window by the request, if an error gives both in tokens. They are taken to be its two largest numbers. */
function shareThatFits(text: string): number | undefined {
  const counts = Array.from(text.matchAll(/(?<![\w.-])\d{3,8}(?![\w-])/g), ([digits]) => Number(digits));
  const [request, window] = [...new Set(counts)].filter((count) => count > 599).sort((a, b) => b - a);
  return request && window ? window / request : undefined;
}
