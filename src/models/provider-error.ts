import { BelayError, type BelayErrorOptions, type ErrorCode } from "../core/errors.ts";
import { isObject, parseJson } from "../util/json.ts";
import { parseRetryAfter } from "../util/retry.ts";
import { abridge } from "../util/text.ts";
import { ERRORS, type Meaning, STREAM_STATUSES } from "./differences.ts";
import { asObject, asText } from "./fields.ts";

/** No provider needs more than this to say what is wrong. The rest is an echo of the request. */
const SAID_CHARS = 4000;
const MAX_NESTING = 8;

const HANDLING: Record<Meaning, { code: ErrorCode; retryable?: true }> = {
  overflow: { code: "context_overflow" },
  filtered: { code: "model_refused" },
  refused: { code: "model_refused" },
  throttled: { code: "model_unavailable", retryable: true },
  botched: { code: "model_unavailable", retryable: true },
  outage: { code: "model_unavailable", retryable: true },
  no_credit: { code: "model_unavailable" },
  set_up: { code: "model_unavailable" },
};

const ADVICE: Record<number, string> = {
  401: "Check the API key.",
  403: "Check that the API key may use this model.",
  404: "Check the model's name, and the base URL, which for OpenAI's APIs usually ends in /v1.",
};

const UNIT_MS: Record<string, number> = { ms: 1, mil: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** An error that a provider sent. */
export class ProviderError extends BelayError {
  constructor(
    readonly meaning: Meaning,
    /** The provider's own words and codes, without what it quoted from the request in fields of their own. */
    readonly said: string,
    message: string,
    options: BelayErrorOptions,
  ) {
    super(HANDLING[meaning].code, message, { ...options, retryable: HANDLING[meaning].retryable });
  }
}

/** An error that another attempt may avoid, such as a lost connection, a stall or a garbled stream. */
export function retryableError(problem: string): BelayError {
  return new BelayError("model_unavailable", problem, { retryable: true });
}

/** Classifies a provider's error, whether it came as a response or, with no `status`, inside a stream. */
export function providerError(body: unknown, status?: number, headers: Record<string, string> = {}): ProviderError {
  const whole = abridge(typeof body === "string" ? body : (JSON.stringify(body) ?? ""), SAID_CHARS);
  const { messages, codes } = readError(body);
  const words = abridge([...messages].join(": "), SAID_CHARS) || whole;
  const said = [words, ...codes].join(" ");
  const code = status ?? statusAmong([...codes]);

  // A link, or a quoted name such as that of a tool "get_context_size", says nothing about what went wrong.
  const unquoted = said.replace(/https?:\/\/[^\s"']+|(?<!(?:code|type|status)\W{1,4})(['"`])[\w.-]+\1/g, "''");
  const row = ERRORS.find(({ statuses, says }) => (statuses?.includes(code) ?? true) && (says?.test(unquoted) ?? true));
  const meaning = row?.meaning ?? (code >= 500 ? "outage" : "set_up");

  const isRedirect = code >= 300 && code < 400;
  const advice = meaning === "set_up" && (isRedirect ? "Redirects are not followed: set the final URL." : ADVICE[code]);
  const problem = `${status ? `HTTP ${status}` : "the stream reported an error"}: ${words || "no details"}`;
  const retryAfterMs = Number(headers["retry-after-ms"]) || parseRetryAfter(headers["retry-after"]) || waitIn(whole);
  return new ProviderError(meaning, said, advice ? `${problem.replace(/\.$/, "")}. ${advice}` : problem, {
    retryAfterMs,
    details: {
      status: code,
      ...(meaning === "overflow" && { share: shareThatFits(whole) }),
      ...(meaning === "no_credit" && { reason: "no_credit" }),
    },
  });
}

interface ErrorText {
  messages: Set<string>;
  codes: Set<string>;
}

/** Collects messages and codes from all the shapes that errors have, and from an error that a gateway has wrapped. */
function readError(value: unknown, found: ErrorText = { messages: new Set(), codes: new Set() }, depth = 0): ErrorText {
  if (depth > MAX_NESTING) return found;
  if (typeof value === "string") {
    const inner = /^\s*[{[]/.test(value) ? parseJson(value) : undefined;
    const before = found.messages.size;
    if (inner) readError(inner, found, depth + 1);
    if (value && found.messages.size === before) found.messages.add(value);
  } else if (Array.isArray(value)) {
    for (const item of value.slice(0, 10)) readError(item, found, depth + 1);
  } else if (isObject(value)) {
    // Servers that validate with pydantic name the field in `loc`.
    const invalid = Array.isArray(value.loc) && `${value.loc.filter(isCode).join(".")}: ${asText(value.msg)}`;
    const parts = [value.error, value.errors, value.message, value.detail, invalid, asObject(value.metadata).raw];
    for (const code of [value.code, value.status, value.type, value.param, asObject(value.details).error_code]) {
      if (isCode(code)) found.codes.add(abridge(String(code), 100));
    }
    for (const part of parts) readError(part, found, depth + 1);
  }
  return found;
}

function isCode(value: unknown): boolean {
  return typeof value === "string" || typeof value === "number";
}

function statusAmong(codes: string[]): number {
  const named = codes.find((code) => Object.hasOwn(STREAM_STATUSES, code));
  return Number(codes.find((code) => /^[45]\d\d$/.test(code)) ?? (named && STREAM_STATUSES[named]) ?? 500);
}

/** Finds a wait such as `try again in 1m2.5s`, `retry after 6 seconds`, `"retryDelay": "6s"` or `"retry_after": 6`. */
function waitIn(text: string): number | undefined {
  const field = /retry.?(?:after|delay)(.?ms)?(?:.?seconds)?\\?"\s*:\s*\\?"?(\d+(?:\.\d+)?)(ms)?/i.exec(text);
  if (field) return Number(field[2]) * (field[1] || field[3] ? 1 : 1000);
  const duration = /\b(?:again|retry|retrying|wait|resets?|available)(?: in| after| for| about)* (\d.{0,40})/i.exec(
    text,
  );
  const parts = duration?.[1]?.matchAll(/(\d+(?:\.\d+)?) ?(ms|mil|s|m|h)[a-z]*(?:,? and |,? )?/giy) ?? [];
  const each = Array.from(parts, ([, count, unit = ""]) => Number(count) * (UNIT_MS[unit.toLowerCase()] ?? 0));
  return each.length > 0 ? each.reduce((sum, ms) => sum + ms) : undefined;
}

/** Divides the window by the request, if an error gives both in tokens. They are taken to be its two largest numbers. */
function shareThatFits(text: string): number | undefined {
  const counts = Array.from(text.matchAll(/(?<![\w.-])\d{3,8}(?![\w-])/g), ([digits]) => Number(digits));
  const [request, window] = [...new Set(counts)].filter((count) => count > 599).sort((a, b) => b - a);
  return request && window ? window / request : undefined;
}
