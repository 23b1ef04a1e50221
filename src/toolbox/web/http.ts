import { BelayError } from "../../core/errors.ts";
import type { HttpClient, HttpRequest } from "../../net/http-client.ts";
import { NetworkError } from "../../net/network-error.ts";
import { ACCEPT_ENCODING, readBody } from "../../net/response.ts";
import { parseRetryAfter } from "../../util/retry.ts";

export const CONNECT_TIMEOUT_MS = 30_000;

const TRANSIENT = ["ECONNREFUSED", "EAI_AGAIN", "ENETUNREACH", "EHOSTUNREACH", "ECONNRESET", "EPIPE", "ETIMEDOUT"];

export interface Download {
  status: number;
  headers: Record<string, string>;
  bytes: Buffer;
  truncated: boolean;
}

/** Sends one request for a tool. A transient failure, 429 and 5xx included, is thrown as retryable. */
export async function download(
  client: HttpClient,
  url: URL,
  { maxBytes, ...request }: HttpRequest & { maxBytes: number },
): Promise<Download> {
  try {
    const response = await client.request(url, { ...request, headers: withDefaults(request.headers) });
    const { status, headers } = response;
    if (status !== 429 && status < 500) return { status, headers, ...(await readBody(response, maxBytes)) };
    response.body.destroy();
    throw new BelayError(status === 429 ? "tool_not_run" : "tool_may_have_run", `${url.host} answered ${status}`, {
      retryable: true,
      retryAfterMs: parseRetryAfter(headers["retry-after"]),
    });
  } catch (error) {
    request.signal?.throwIfAborted();
    throw error instanceof NetworkError ? toToolError(error, url) : error;
  }
}

/** A user's settings may spell a header in any case, and it must still replace the default. */
function withDefaults(headers: Record<string, string> = {}): Record<string, string> {
  const given = Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]);
  return { "user-agent": "Belay", "accept-encoding": ACCEPT_ENCODING, ...Object.fromEntries(given) };
}

function toToolError(cause: NetworkError, { host }: URL): Error {
  // undici gives no code if the connection closes in the middle of a chunked body.
  const { wasSent, code = wasSent ? "ECONNRESET" : "" } = cause;
  if (!TRANSIENT.includes(code)) return code === "ENOTFOUND" ? new Error(`there is no host named ${host}`) : cause;
  const message = `${host} ${wasSent ? "broke off" : "cannot be reached"} (${code})`;
  return new BelayError(wasSent ? "tool_may_have_run" : "tool_not_run", message, { retryable: true, cause });
}
