import type { IncomingMessage } from "node:http";
import { z } from "zod";
import { parseJson } from "../../core/json.ts";
import { parseRetryAfter } from "../../core/retry.ts";
import { Failure, type FailureKind } from "../failure.ts";
import { readBody } from "./http.ts";
import { HEADER_MISMATCH, UNSUPPORTED_VERSION, type WireSettings } from "./wire.ts";

const MAX_ERROR_BYTES = 64 * 1024;
const ABOUT_SESSION = /session|not initiali[sz]ed/i;

const rpcErrorBody = z.object({
  id: z.unknown().optional(),
  error: z.object({ code: z.number(), message: z.string(), data: z.unknown().optional() }),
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

/** What an error status says about the request. Only the statuses listed above prove that it was not acted on. */
export async function failureOf(
  response: IncomingMessage,
  { secrets }: WireSettings,
  requestId?: unknown,
): Promise<Failure> {
  const status = response.statusCode ?? 0;
  const timer = setTimeout(() => response.destroy(), 1000);
  const body = await readBody(response, MAX_ERROR_BYTES).catch(() => "");
  clearTimeout(timer);
  const rpc = rpcErrorBody.safeParse(parseJson(body)).data;
  let [kind, what] = meaningOf(status);
  // An error addressed to this very request comes from its handler, unless it is about the session or the protocol.
  const addressed = requestId !== undefined && rpc?.id === requestId;
  if (kind === "forgotten" && addressed && !isAboutSession(rpc.error)) {
    [kind, what] = ["unusable", "reported an error"];
  }
  // So may a 400 in other words than JSON-RPC's, from a handler that had done half of its work.
  if (status === 400 && !rpc && body.trim() && !ABOUT_SESSION.test(body))
    [kind, what] = ["rejected", "reported an error"];
  const said = /html/.test(response.headers["content-type"] ?? "") ? "" : secrets.quote(rpc?.error.message ?? body);
  return new Failure(kind, `${what} (HTTP ${status}${said && `: ${said}`})`, {
    status,
    retryAfterMs: parseRetryAfter(response.headers["retry-after"]),
    rpcError: rpc?.error,
  });
}

function isAboutSession({ code, message }: { code: number; message: string }): boolean {
  return code === HEADER_MISMATCH || code === UNSUPPORTED_VERSION || ABOUT_SESSION.test(message);
}
