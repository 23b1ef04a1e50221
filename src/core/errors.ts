/** The stable codes of Belay's errors. Clients may branch on them; messages are for people. */
export type ErrorCode =
  // Requests
  | "invalid_request"
  | "invalid_answer"
  | "input_refused"
  | "unauthenticated"
  | "auth_unavailable"
  | "forbidden"
  | "not_found"
  | "method_not_allowed"
  | "unsupported_media_type"
  | "thread_busy"
  | "already_settled"
  | "idempotency_mismatch"
  | "too_large"
  | "rate_limited"
  // Clients: no reply came, or it was not Belay's
  | "unreachable"
  // Set-up
  | "invalid_config"
  | "invalid_expert"
  | "invalid_graph"
  | "invalid_tool"
  | "invalid_schema"
  // Runs
  | "invalid_update"
  | "invalid_output"
  | "node_failed"
  | "step_limit"
  | "depth_limit"
  | "budget_exceeded"
  | "crash_loop"
  | "expert_changed"
  | "expert_unavailable"
  | "shutting_down"
  // Models
  | "model_unavailable"
  | "model_refused"
  | "context_overflow"
  // Tools: what is known about a call that did not return
  | "tool_not_run"
  | "tool_may_have_run"
  // Notifiers
  | "notice_failed"
  // The store
  | "store_unavailable"
  | "store_conflict"
  | "trigger_conflict"
  | "store_locked"
  | "store_too_new"
  | "internal";

/** A finer cause than the code, for the set-up errors that each have a remedy of their own. */
export type ErrorReason =
  | "missing_project"
  | "missing_api_key"
  | "missing_secret"
  | "missing_model"
  | "no_credit"
  | "unknown_server"
  | "needs_migration";

export interface ErrorDetails extends Record<string, unknown> {
  reason?: ErrorReason;
}

export interface BelayErrorOptions {
  cause?: unknown;
  /** Whether trying again can help. Whether it is also harmless is for the caller to judge. */
  retryable?: boolean;
  /** How long the other side asked us to wait. */
  retryAfterMs?: number;
  /** Facts for programs, such as the field at fault. Shown to API clients, so never a secret. */
  details?: ErrorDetails;
}

/** Every error that Belay raises on purpose. */
export class BelayError extends Error {
  override readonly name: string = "BelayError";
  readonly code: ErrorCode;
  readonly retryable: boolean;
  readonly retryAfterMs: number | undefined;
  readonly details: ErrorDetails;

  constructor(code: ErrorCode, message: string, options: BelayErrorOptions = {}) {
    super(message, options.cause === undefined ? undefined : { cause: options.cause });
    this.code = code;
    this.retryable = options.retryable ?? false;
    this.retryAfterMs = options.retryAfterMs;
    this.details = options.details ?? {};
  }
}

/** The error for a request whose `field` breaks a rule. */
export function badField(field: string, rule: string, code: ErrorCode = "invalid_request"): BelayError {
  return new BelayError(code, `${field}: ${rule}`, { details: { field } });
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is BelayError {
  return error instanceof BelayError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  // A host with several addresses fails with one error for each, and no message of its own.
  if (error instanceof AggregateError && !error.message && error.errors.length > 0) return messageOf(error.errors[0]);
  if (error instanceof Error) return error.message || error.name;
  if (typeof error !== "object" || error === null) return String(error);
  // The other fields of a thrown object may hold a whole request, with its credentials.
  return "message" in error && typeof error.message === "string"
    ? error.message
    : "an object that is not an Error was thrown";
}

/** Gives `error` if it is a `BelayError`. Any other is wrapped with `code`, and `where` is put before its message. */
export function coded(error: unknown, code: ErrorCode, where: string): BelayError {
  return error instanceof BelayError ? error : new BelayError(code, `${where}: ${messageOf(error)}`, { cause: error });
}
