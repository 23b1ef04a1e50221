import { type ServerResponse, STATUS_CODES } from "node:http";
import { BelayError, type ErrorCode } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import { isOpenAiPath, openAiError } from "./openai/errors.ts";
import { sendJson } from "./send.ts";

const STATUS: Partial<Record<ErrorCode, number>> = {
  invalid_request: 400,
  invalid_answer: 400,
  invalid_update: 400,
  unauthenticated: 401,
  forbidden: 403,
  not_found: 404,
  method_not_allowed: 405,
  thread_busy: 409,
  already_settled: 409,
  too_large: 413,
  unsupported_media_type: 415,
  input_refused: 422,
  idempotency_mismatch: 422,
  invalid_config: 422,
  rate_limited: 429,
  shutting_down: 503,
  store_unavailable: 503,
  auth_unavailable: 503,
};

/** An error as RFC 9457 has it, with Belay's stable `code`. */
export interface Problem extends Record<string, unknown> {
  title: string;
  status: number;
  code: ErrorCode;
  detail: string;
}

/** What a client is told of `error`. Anything unforeseen is logged, and only that. */
export function problemOf(error: unknown, logger: Logger): Problem {
  if (error instanceof BelayError) {
    const status = STATUS[error.code] ?? 500;
    return { ...error.details, title: STATUS_CODES[status] ?? "", status, code: error.code, detail: error.message };
  }
  if (error instanceof URIError)
    return problemOf(new BelayError("invalid_request", "the path is not valid percent-encoding"), logger);
  logger.error({ err: error }, "a request failed");
  return problemOf(new BelayError("internal", "something went wrong in the service; its log has the cause"), logger);
}

/** Sets the headers that go with `error`, for a body of any shape. */
function setErrorHeaders(res: ServerResponse, error: unknown, status: number): void {
  if (status === 401) res.setHeader("www-authenticate", 'Bearer realm="belay"');
  if (status !== 429 && status !== 503) return;
  const waitMs = (error instanceof BelayError && error.retryAfterMs) || 1000;
  res.setHeader("retry-after", Math.ceil(waitMs / 1000));
}

/** Answers a request for `path` with `error`, in the shape that the clients of that path can read. */
export function sendProblem(path: string, res: ServerResponse, error: unknown, logger: Logger): void {
  const problem = problemOf(error, logger);
  if (res.headersSent) {
    res.destroy();
    return;
  }
  setErrorHeaders(res, error, problem.status);
  if (isOpenAiPath(path)) sendJson(res, problem.status, openAiError(problem));
  else sendJson(res, problem.status, problem, "application/problem+json");
}
