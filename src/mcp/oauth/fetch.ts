import { lookup } from "node:dns/promises";
import type { FetchLike } from "@modelcontextprotocol/client";
import ipaddr from "ipaddr.js";
import { BelayError, messageOf } from "../../core/errors.ts";
import { mayConnect } from "../../net/address.ts";
import { ACCEPT_ENCODING, readBody } from "../../net/response.ts";
import { isObject, parseJson } from "../../util/json.ts";
import { encodeJson } from "../../util/json-text.ts";
import type { ServerEntry } from "../settings.ts";
import { clientFor } from "../transports/http.ts";

export const REQUEST_TIMEOUT_MS = 10_000;
/** Giving up on a refresh may lose the only token that still works, so it gets longer than any caller waits for it. */
export const REFRESH_TIMEOUT_MS = 30_000;
const MAX_REPLY_BYTES = 1024 * 1024;

/** The server's address as OAuth names it: over HTTP, and with no fragment. */
export function resourceUrlOf({ url = "" }: ServerEntry): URL {
  return new URL(url.replace(/^ws/i, "http").replace(/#.*/s, ""));
}

/**
 * Throws unless Belay may send a request, or a browser, to an address that a server has named. Such an address must use
 * HTTPS, and may lie on a private network only if the server does. What the entry itself names is trusted.
 */
export async function checkAddress(url: URL, entry: ServerEntry): Promise<void> {
  const server = resourceUrlOf(entry);
  const issuer = entry.auth?.type === "oauth" && entry.auth.issuer ? new URL(entry.auth.issuer) : server;
  const refusal = (why: string): BelayError =>
    new BelayError("invalid_config", `its metadata names ${url.protocol}//${url.host}, ${why}`);
  if ([server.origin, issuer.origin].includes(url.origin)) return;
  if (url.protocol === "http:" && isLoopback(url) && isLoopback(server)) return;
  if (url.protocol !== "https:") throw refusal("which does not use HTTPS");
  const [named, own] = await Promise.all([addressesOf(url), addressesOf(server)]);
  const isServerPrivate = own.length > 0 && own.every((address) => !mayConnect(server.hostname, address));
  if (!named.every((address) => mayConnect(url.hostname, address, isServerPrivate)))
    throw refusal('which is on a private network. If that is its issuer, name it as "issuer" in the entry\'s "auth"');
}

const hostOf = ({ hostname }: URL): string => hostname.replace(/^\[|\]$/g, "");

function isLoopback(url: URL): boolean {
  const host = hostOf(url);
  return host === "localhost" || (ipaddr.isValid(host) && ipaddr.process(host).range() === "loopback");
}

/** Gives none for a name that only a proxy can look up. Should a name change its address later, TLS refuses it. */
async function addressesOf(url: URL): Promise<string[]> {
  const found = await lookup(hostOf(url), { all: true }).catch(() => []);
  return found.map(({ address }) => address);
}

/**
 * A `fetch` for the SDK's OAuth functions, through the entry's proxy and with its certificates. It throws
 * `auth_unavailable` for an outage, which those functions would take for a refusal.
 */
export function fetchFor(entry: ServerEntry, timeoutMs = REQUEST_TIMEOUT_MS): FetchLike {
  return async (address, { method = "GET", headers: given, body } = {}) => {
    const url = new URL(address);
    await checkAddress(url, entry);
    // A gateway in front of the server may need the entry's headers. No other host gets them.
    const headers = new Headers(url.origin === resourceUrlOf(entry).origin ? entry.headers : {});
    headers.delete("authorization");
    for (const [name, value] of new Headers(given)) headers.set(name, value);
    const request = {
      method,
      headers: { "user-agent": "belay", ...Object.fromEntries(headers), "accept-encoding": ACCEPT_ENCODING },
      body: body?.toString(),
      signal: AbortSignal.timeout(timeoutMs),
      // A code or a refresh token works once, so it must not be lost on a connection that has just been closed.
      newConnection: method === "POST",
    };
    try {
      const response = await clientFor(entry).request(url, request);
      const { bytes, truncated } = await readBody(response, MAX_REPLY_BYTES);
      const { status } = response;
      if (truncated) throw new Error(`its reply is over the limit of ${MAX_REPLY_BYTES} bytes`);
      if (status >= 500 || status === 429 || status === 408) throw new Error(`HTTP ${status}`);
      return new Response(withoutNullFields(bytes.toString()) || null, response);
    } catch (error) {
      throw new BelayError("auth_unavailable", `the request to ${url.host} failed (${messageOf(error)})`);
    }
  };
}

/** Some issuers send `null` for a field that they mean to leave out, and the SDK would refuse the whole reply. */
function withoutNullFields(text: string): string {
  const reply = parseJson(text);
  if (!isObject(reply)) return text;
  return encodeJson(Object.fromEntries(Object.entries(reply).filter(([, value]) => value !== null)));
}
