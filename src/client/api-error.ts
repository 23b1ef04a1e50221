import { BelayError, type BelayErrorOptions, type ErrorCode } from "../core/errors.ts";

interface ApiErrorOptions extends Omit<BelayErrorOptions, "retryable"> {
  status?: number;
}

/** A request failed: the service refused it with a `code`, or it is `unreachable`. */
export class ApiError extends BelayError {
  override readonly name: string = "ApiError";
  /** The HTTP status, or 0 if no whole reply came. */
  readonly status: number;
  /** Whether the request may have taken effect all the same, as when its reply was lost. */
  inDoubt: boolean;

  constructor(code: ErrorCode, message: string, { status = 0, ...options }: ApiErrorOptions = {}) {
    // A success is an error only if its body is not what Belay sends, as when a proxy has put a page in its place.
    const isOutage = status < 300 || status >= 500;
    super(code, message, { ...options, retryable: isOutage || status === 429 });
    this.status = status;
    this.inDoubt = isOutage && code !== "auth_unavailable";
  }
}

/** The error for an argument that no request can carry. It looks as if the service had refused it. */
export function badArgument(message: string): ApiError {
  return new ApiError("invalid_request", message, { status: 400 });
}

/** The error that a body in the format of the service's errors stands for. Gives nothing for any other body. */
export function errorIn(body: unknown, response?: { status: number; retryAfterMs?: number }): ApiError | undefined {
  const { title: _title, status, code, detail, ...details } = Object(body);
  const isProblem = typeof code === "string" && typeof detail === "string";
  // A later release of the service may have codes that this one does not list.
  return isProblem ? new ApiError(code as ErrorCode, detail, { status, ...response, details }) : undefined;
}
