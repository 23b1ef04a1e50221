import type { ErrorCode } from "../../core/errors.ts";
import type { Reply } from "../../core/events.ts";
import type { Problem } from "../problem.ts";
import type { Replies } from "../replies.ts";
import { notesOn } from "../reply-text.ts";

/** The codes that OpenAI's clients act on; any other is Belay's own. */
const CODES: Record<string, string> = {
  unauthenticated: "invalid_api_key",
  rate_limited: "rate_limit_exceeded",
  context_overflow: "context_length_exceeded",
} satisfies Partial<Record<ErrorCode, string>>;

const TYPES: Record<number, string> = { 401: "authentication_error", 403: "permission_error", 429: "rate_limit_error" };

const RUN_STATUS: Record<string, number> = {
  budget_exceeded: 429,
  cancelled: 409,
  context_overflow: 400,
  model_refused: 502,
  model_unavailable: 502,
} satisfies Partial<Record<ErrorCode | "cancelled", number>>;

/** A `Problem`, or a run that came to no answer. */
export type Failure = Pick<Problem, "status" | "detail"> & { code: string; field?: unknown };

/** Whether errors at this path, which need not be a route's, have OpenAI's shape. */
export function isOpenAiPath(path: string): boolean {
  return /^\/v1(\/|$)/i.test(path);
}

export function openAiError({ status, code, detail, field }: Failure): Replies["OpenAiError"] {
  return {
    error: {
      message: detail,
      type: TYPES[status] ?? (status < 500 ? "invalid_request_error" : "server_error"),
      param: typeof field === "string" ? field : null,
      code: code === "not_found" && field === "model" ? "model_not_found" : (CODES[code] ?? code),
    },
  };
}

/** Nothing, for a run that completed or paused. The text has the run's gaps, since a write may be among them. */
export function failureOf(reply: Reply): Failure | undefined {
  if (reply.status !== "failed" && reply.status !== "cancelled") return undefined;
  const code = reply.error?.code ?? reply.status;
  const detail = [...notesOn(reply, undefined), `Thread: ${reply.threadId}`].join("\n\n");
  return { status: RUN_STATUS[code] ?? 500, code, detail };
}
