import { createServer, type RequestListener } from "node:http";
import { type Duplex, duplexPair } from "node:stream";
import { type ApiError, type Client, createClient, type Fetch } from "../client.ts";
import { BelayError } from "../core/errors.ts";
import { HttpClient } from "../net/http-client.ts";

const CONNECT_TIMEOUT_MS = 60_000;
const RECONNECT_MS = 60_000;

/** Which service a command is for: the one at `url`, or else the project's. */
export interface ServiceFlags {
  dir: string;
  url?: string;
}

/** The flags with which a further command reaches the same service. */
export function flagsOf({ url, dir }: ServiceFlags): string {
  return url !== undefined ? ` --url ${url}` : dir === "." ? "" : ` --dir ${JSON.stringify(dir)}`;
}

/** A client that sends `key`, which is the value of `BELAY_API_KEY`. */
export function clientAt(address: string, key: string | undefined): Client {
  return clientWith(urlOf(address), key, fetchThrough());
}

/** A client for a trigger's sender, which has the trigger's secret in place of a key. */
export function senderAt(address: string): Client {
  return createClient({ url: urlOf(address), fetch: fetchThrough(), retries: 0 });
}

/** Connects to a service in this process through memory, so that no port is open for anyone else to reach. */
export function clientInProcess(handler: RequestListener, key: string | undefined): Client {
  const server = createServer(handler);
  const createConnection = (): Duplex => {
    const [near, far] = duplexPair();
    server.emit("connection", far);
    return near;
  };
  return clientWith("http://localhost", key, fetchThrough(createConnection));
}

function clientWith(url: string, apiKey: string | undefined, fetch: Fetch): Client {
  if (apiKey && /[^!-~]/.test(apiKey)) {
    throw new BelayError("invalid_request", "BELAY_API_KEY has a space or another character that no key has");
  }
  const onError = ({ code, message }: ApiError): void => {
    if (code !== "unauthenticated") return;
    throw new BelayError(
      code,
      apiKey ? `${message}: check BELAY_API_KEY` : "put your API key or token in BELAY_API_KEY",
    );
  };
  // A person at a terminal would rather be told at once than wait for further attempts.
  return createClient({ url, apiKey, fetch, onError, retries: 0, reconnectMs: RECONNECT_MS });
}

function urlOf(address: string): string {
  const url = address.includes("://") ? address : `http://${address}`;
  if (URL.canParse(url) && /^https?:/i.test(url)) return url;
  throw new BelayError("invalid_request", "--url should look like http://127.0.0.1:8787");
}

/** Node's own `fetch` refuses some ports, and gives up on a reply that takes five minutes. */
function fetchThrough(createConnection?: () => Duplex): Fetch {
  const http = new HttpClient({ connectTimeoutMs: CONNECT_TIMEOUT_MS, createConnection });
  return async (url, request) => {
    const { status, headers, body } = await http.request(new URL(url), request);
    return new Response(status === 204 ? null : body, { status, headers });
  };
}
