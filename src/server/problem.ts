import { STATUS_CODES } from "node:http";
import { BelayError, type ErrorCode } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";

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

/** An error in the format of RFC 9457, with Belay's stable `code`. */
export interface Problem extends Record<string, unknown> {
  title: string;
  status: number;
  code: ErrorCode;
  detail: string;
}

/** Turns an error into what the client is told. An unexpected error is logged, and the client gets no details of it. */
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
