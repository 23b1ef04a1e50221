import { once } from "node:events";
import { request as http, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import { request as https } from "node:https";
import type { LookupFunction } from "node:net";
import { pipeline, type Transform } from "node:stream";
import { createBrotliDecompress, createUnzip, type Zlib } from "node:zlib";
import { BelayError } from "../../core/errors.ts";
import { parseRetryAfter } from "../../util/retry.ts";

const DECODERS: Record<string, () => Transform & Zlib> = {
  gzip: createUnzip,
  deflate: createUnzip,
  br: createBrotliDecompress,
};
const NEVER_SENT = new Set(["ECONNREFUSED", "EAI_AGAIN", "ENETUNREACH", "EHOSTUNREACH"]);
const CUT_OFF = new Set(["ECONNRESET", "EPIPE", "ETIMEDOUT"]);

export interface Request {
  headers?: Record<string, string>;
  /** Makes it a POST. */
  body?: string;
  /** Of the body once it is unpacked. The rest is never read. */
  maxBytes: number;
  /** Says which addresses a host name is connected at. */
  lookup?: LookupFunction;
  signal: AbortSignal;
}

export interface Response {
  status: number;
  headers: IncomingHttpHeaders;
  body: Buffer;
  truncated: boolean;
}

/**
 * One request on a connection of its own, with no redirect followed. A failure that may pass, 429 and 5xx included,
 * is thrown such that the call is tried again.
 */
export async function exchange(url: URL, { headers, body, maxBytes, lookup, signal }: Request): Promise<Response> {
  const outgoing = (url.protocol === "https:" ? https : http)(url, {
    method: body === undefined ? "GET" : "POST",
    headers: { "user-agent": "Belay", "accept-encoding": "gzip, br", ...headers },
    agent: false,
    lookup,
    signal,
  });
  try {
    // A failure after the headers also ends the body, and is reported from there.
    outgoing.on("error", () => {}).end(body);
    const [incoming]: IncomingMessage[] = await once(outgoing, "response");
    const status = incoming?.statusCode ?? 0;
    if (!incoming || status === 429 || status >= 500) {
      const retryAfterMs = parseRetryAfter(incoming?.headers["retry-after"]);
      const code = status === 429 ? "tool_not_run" : "tool_may_have_run";
      throw new BelayError(code, `${url.host} answered ${status}`, { retryable: true, retryAfterMs });
    }
    return { status, headers: incoming.headers, ...(await readUpTo(maxBytes, unpacked(incoming))) };
  } catch (error) {
    signal.throwIfAborted();
    throw explain(error, url);
  } finally {
    outgoing.destroy();
  }
}

async function* unpacked(incoming: IncomingMessage): AsyncGenerator<Buffer> {
  const name = incoming.headers["content-encoding"]?.toLowerCase() ?? "";
  const decoder = Object.hasOwn(DECODERS, name) ? DECODERS[name]?.() : undefined;
  try {
    yield* decoder ? pipeline(incoming, decoder, () => {}) : incoming;
  } catch (error) {
    // A reply with no body, such as a redirect, may name an encoding all the same.
    if (Object(error).code !== "Z_BUF_ERROR" || decoder?.bytesWritten !== 0) throw error;
  }
}

async function readUpTo(
  maxBytes: number,
  stream: AsyncIterable<Buffer>,
): Promise<{ body: Buffer; truncated: boolean }> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > maxBytes) break;
  }
  return { body: Buffer.concat(chunks).subarray(0, maxBytes), truncated: size > maxBytes };
}

function explain(error: unknown, { host }: URL): unknown {
  const { code } = Object(error);
  const options = { retryable: true, cause: error };
  if (NEVER_SENT.has(code)) return new BelayError("tool_not_run", `${host} cannot be reached (${code})`, options);
  if (CUT_OFF.has(code)) return new BelayError("tool_may_have_run", `${host} broke off (${code})`, options);
  return code === "ENOTFOUND" ? new Error(`there is no host named ${host}`) : error;
}
