// What the clients of Prometheus, Alertmanager and OpenSearch have in common.
import { unescape as percentDecode } from "node:querystring";
import { BelayError, messageOf } from "../core/errors.ts";
import type { HttpClient, HttpRequest } from "../net/http-client.ts";
import { NetworkError } from "../net/network-error.ts";
import { readBody } from "../net/response.ts";
import { Deadline } from "../util/abort.ts";

export type Env = Record<string, string | undefined>;

export interface Address {
  /** Holds no credentials and no query, so errors may quote it. */
  base: string;
  query: URLSearchParams;
  /** `basic` is the pair as the `Authorization` header holds it. */
  login?: { password: string; basic: string };
}

interface Sending {
  client: HttpClient;
  isWrite: boolean;
  timeoutMs: number;
  maxBytes: number;
  describeNoAnswer(cause: string): string;
}

export const MAY_BE_APPLIED = "The change may have been applied all the same.";

/** Reads `<prefix>_URL`, `_USERNAME` and `_PASSWORD`. An error never quotes a value, which may hold a password. */
export function addressFrom(env: Env, prefix: string, exampleUrl: string): Address {
  const given = env[`${prefix}_URL`]?.trim();
  const url = given ? URL.parse(given) : null;
  if (!url || !/^https?:$/.test(url.protocol)) {
    const fault = given ? "is not an http or https address" : "is not set";
    throw new BelayError("invalid_config", `${prefix}_URL ${fault}. Give one such as ${exampleUrl}.`);
  }
  const username = env[`${prefix}_USERNAME`]?.trim() || percentDecode(url.username);
  const password = env[`${prefix}_PASSWORD`] || percentDecode(url.password);
  if (Boolean(username) !== Boolean(password))
    throw new BelayError("invalid_config", `Set both ${prefix}_USERNAME and ${prefix}_PASSWORD, or neither.`);
  return {
    base: url.origin + url.pathname.replace(/\/+$/, ""),
    query: url.searchParams,
    login: username ? { password, basic: Buffer.from(`${username}:${password}`).toString("base64") } : undefined,
  };
}

/** The error of a request. Its code tells the runtime whether a write may have taken effect. */
export function requestFailure(message: string, mayHaveChanged: boolean): BelayError {
  return mayHaveChanged
    ? new BelayError("tool_may_have_run", `${message} ${MAY_BE_APPLIED}`)
    : new BelayError("tool_not_run", message);
}

/** Sends a request and reads its reply, whatever the status. It never retries. */
export async function sendOnce(
  url: URL,
  request: HttpRequest,
  { client, isWrite, timeoutMs, maxBytes, describeNoAnswer }: Sending,
): Promise<{ status: number; text: string; truncated: boolean }> {
  const deadline = new Deadline(timeoutMs, () => new Error(`it timed out after ${timeoutMs / 1000} s`), request.signal);
  try {
    const response = await client.request(url, { ...request, signal: deadline.signal });
    const { bytes, truncated } = await readBody(response, maxBytes);
    return { status: response.status, text: bytes.toString(), truncated };
  } catch (error) {
    const wasSent = !(error instanceof NetworkError) || error.wasSent;
    throw requestFailure(describeNoAnswer(messageOf(error)), isWrite && wasSent);
  } finally {
    deadline.release();
  }
}
