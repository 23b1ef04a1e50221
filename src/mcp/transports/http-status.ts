import {
  INVALID_PARAMS,
  type JSONRPCMessage,
  METHOD_NOT_FOUND,
  PROTOCOL_VERSION_META_KEY,
} from "@modelcontextprotocol/client";
import { z } from "zod";
import type { HttpResponse } from "../../net/response.ts";
import { parseJson } from "../../util/json.ts";
import { parseRetryAfter } from "../../util/retry.ts";
import { signInFailureOf } from "../challenge.ts";
import { Failure, type FailureKind } from "../failure.ts";
import { readText } from "./http.ts";
import { HEADER_MISMATCH, type TransportSettings, UNSUPPORTED_VERSION } from "./transport.ts";

/** The requests that serve a call of a tool. An error status may be their own answer, and say nothing of the session. */
const CALL_METHODS = /^(tools\/call$|resources\/|tasks\/)/;
const MAX_ERROR_BYTES = 64 * 1024;

const rpcErrorBody = z.object({
  id: z.unknown().optional(),
  error: z.object({ code: z.number(), message: z.string().catch(""), data: z.unknown().optional() }),
});

const REFUSALS: [statuses: number[], kind: FailureKind, what: string][] = [
  [[307, 308], "refused", 'redirects to another origin, which its "url" should name'],
  [[400], "forgotten", "did not accept the request or its session"],
  [[401], "unauthorized", "rejected the credentials"],
  [[403], "refused", "denied access"],
  [[404, 410], "forgotten", "does not know the address or the session"],
  [[405, 406, 415], "refused", "does not take this kind of request"],
  [[413, 431], "refused", "found the request too large"],
  [[429], "busy", "is limiting the rate of requests"],
];

function meaningOf(status: number): [FailureKind, string] {
  const [, kind, what] = REFUSALS.find(([statuses]) => statuses.includes(status)) ?? [];
  if (kind && what) return [kind, what];
  return status >= 500 ? ["faulty", "failed"] : ["unusable", "gave no usable reply"];
}

/**
 * Works out what an error status says about the message that was `sent`. Only statuses and error codes count, never wording,
 * since a tool's own error may say anything.
 */
export async function failureOf(
  response: HttpResponse,
  settings: TransportSettings,
  sent?: JSONRPCMessage,
): Promise<Failure> {
  const { status } = response;
  const { secrets } = settings;
  const timer = setTimeout(() => response.body.destroy(), 1000);
  const body = await readText(response, MAX_ERROR_BYTES).catch(() => "");
  clearTimeout(timer);
  const signIn = signInFailureOf(response, settings);
  if (signIn) return signIn;
  const rpc = rpcErrorBody.safeParse(parseJson(body)).data;
  const call = sent && "method" in sent && "id" in sent && CALL_METHODS.test(sent.method) ? sent : undefined;
  const isReply = call !== undefined && String(rpc?.id) === String(call.id);
  const code = rpc?.error.code;
  let [kind, what] = meaningOf(status);
  if (call && status === 400) {
    const isModern = call.params?._meta?.[PROTOCOL_VERSION_META_KEY] !== undefined;
    const isRefusedUnread = isModern && (code === HEADER_MISMATCH || code === UNSUPPORTED_VERSION);
    // Servers answer 400 for a session that they do not know, but so may a tool that has done half of its work.
    if (!isRefusedUnread) [kind, what] = ["rejected", "reported an error"];
  } else if (kind === "forgotten" && isReply && (code === METHOD_NOT_FOUND || code === INVALID_PARAMS)) {
    // The server knows the session. It did not find the tool, or something that the arguments name.
    [kind, what] = ["unusable", "reported an error"];
  }
  const said = /html/.test(response.headers["content-type"] ?? "") ? "" : secrets.quote(rpc?.error.message ?? body);
  return new Failure(kind, `${what} (HTTP ${status}${said && `: ${said}`})`, {
    status,
    serverText: said,
    summary: `${what} (HTTP ${status})`,
    retryAfterMs: parseRetryAfter(response.headers["retry-after"]),
    rpcError: rpc?.error,
    isReply,
  });
}
