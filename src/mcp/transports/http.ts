import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import { messageOf } from "../../core/errors.ts";
import { Failure, tooLarge } from "../failure.ts";
import type { TransportSettings } from "./transport.ts";

const CONNECT_MS = 4000;
const MAX_REDIRECTS = 3;

// Idle sockets are closed before a server would close them.
const POOLED = { keepAlive: true, timeout: 1500 };
const agents = { http: new http.Agent(POOLED), https: new https.Agent(POOLED) };

export interface HttpRequest {
  method: "GET" | "POST" | "DELETE";
  headers: Record<string, string>;
  body?: string;
  signal?: AbortSignal;
  /** Takes a new socket: on a pooled one that the server has just closed, the request's fate could not be known. */
  unrepeatable?: boolean;
}

/** The entry's address. Throws if it has none. */
export function urlOf({ entry }: TransportSettings): URL {
  if (!entry.url || !URL.canParse(entry.url)) throw new Failure("refused", 'has no valid "url"');
  return new URL(entry.url);
}

/** The entry's headers, and its token. */
export async function headersOf({ entry, credential }: TransportSettings): Promise<Record<string, string>> {
  const headers = Object.fromEntries(
    Object.entries(entry.headers ?? {}).map(([name, value]) => [name.toLowerCase(), value]),
  );
  if (credential) headers.authorization = `Bearer ${await credential.token()}`;
  return { "user-agent": "belay", ...headers };
}

/** The response, whatever its status. Redirects are followed only within the origin, so that no token leaves it. */
export async function request(settings: TransportSettings, url: URL, options: HttpRequest): Promise<IncomingMessage> {
  const headers = { ...(await headersOf(settings)), ...options.headers };
  for (let hops = 0, target = url; ; hops++) {
    const response = await requestOnce(target, { ...options, headers });
    const {
      statusCode: status = 0,
      headers: { location },
    } = response;
    const redirects = status === 307 || status === 308 || (options.method === "GET" && status >= 301 && status <= 303);
    if (!redirects || !location || !URL.canParse(location, target.href) || hops === MAX_REDIRECTS) return response;
    target = new URL(location, target);
    if (target.origin !== url.origin) return response;
    response.destroy();
  }
}

function requestOnce(url: URL, { method, headers, body, signal, unrepeatable }: HttpRequest): Promise<IncomingMessage> {
  const secure = url.protocol === "https:";
  return new Promise((resolve, reject) => {
    let connected = false;
    let timer: NodeJS.Timeout | undefined;
    const agent = unrepeatable ? false : secure ? agents.https : agents.http;
    let outgoing: http.ClientRequest;
    let incoming: IncomingMessage | undefined;
    try {
      outgoing = (secure ? https : http).request(url, { method, headers, agent });
    } catch (error) {
      return reject(new Failure("refused", `has settings that HTTP does not allow: ${messageOf(error)}`));
    }
    // Once the response is whole, its socket may be on its way to another request.
    const abort = (): void => void (incoming?.complete || outgoing.destroy());
    outgoing.on("response", (response) => {
      incoming = response;
      resolve(response);
    });
    outgoing.on("socket", (socket) => {
      connected = outgoing.reusedSocket;
      if (connected) return;
      timer = setTimeout(() => outgoing.destroy(new Error("the connection timed out")), CONNECT_MS);
      socket.once(secure ? "secureConnect" : "connect", () => {
        connected = true;
        clearTimeout(timer);
        socket.setKeepAlive(true, 30_000);
      });
    });
    outgoing.on("error", (error) => reject(connected ? cut(error) : unreachable(url, error)));
    outgoing.on("close", () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    });
    if (signal?.aborted) return abort();
    signal?.addEventListener("abort", abort);
    outgoing.end(body);
  });
}

const NETWORK_ERRORS: Record<string, string> = {
  ECONNREFUSED: "connection refused",
  ENOTFOUND: "unknown host",
  EAI_AGAIN: "the host's name could not be looked up",
};

export function unreachable(url: URL, error: NodeJS.ErrnoException): Failure {
  return new Failure(
    "unreachable",
    `is unreachable at ${url.host}: ${NETWORK_ERRORS[error.code ?? ""] ?? messageOf(error)}`,
  );
}

function cut(error: unknown): Failure {
  return error instanceof Failure ? error : new Failure("cut", `dropped the connection (${messageOf(error)})`);
}

export function isOk({ statusCode = 0 }: IncomingMessage): boolean {
  return statusCode >= 200 && statusCode < 300;
}

export function isEventStream({ headers }: IncomingMessage): boolean {
  return /^text\/event-stream/i.test(headers["content-type"] ?? "");
}

export async function readBody(response: IncomingMessage, maxBytes: number): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  await read(response, (chunk) => {
    size += chunk.length;
    if (size > maxBytes) throw tooLarge(maxBytes);
    chunks.push(chunk);
  });
  return Buffer.concat(chunks).toString();
}

export interface EventHandlers {
  onEvent(event: EventSourceMessage): void;
  onRetry?(ms: number): void;
  /** An event is over the limit. Unless this throws, the stream is read on after it. */
  onTooLarge(failure: Failure): void;
}

/** Reads server-sent events until the stream ends. `maxBytes` bounds each event, not the stream. */
export function readEvents(response: IncomingMessage, maxBytes: number, handlers: EventHandlers): Promise<void> {
  const decoder = new TextDecoder();
  let isSkipping = false;
  const parser = createParser({
    maxBufferSize: maxBytes,
    onRetry: handlers.onRetry,
    onEvent(event) {
      if (Buffer.byteLength(event.data) > maxBytes) handlers.onTooLarge(tooLarge(maxBytes));
      else handlers.onEvent(event);
    },
    onError(error) {
      if (error.type !== "max-buffer-size-exceeded") return;
      handlers.onTooLarge(tooLarge(maxBytes));
      isSkipping = true;
      parser.reset();
    },
  });
  return read(response, (chunk) => {
    const text = decoder.decode(chunk, { stream: true });
    const start = isSkipping ? text.search(/[\r\n]/) : 0;
    if (start < 0) return;
    isSkipping = false;
    parser.feed(text.slice(start));
  });
}

async function read(response: IncomingMessage, onChunk: (chunk: Buffer) => void): Promise<void> {
  try {
    for await (const chunk of response) onChunk(chunk);
  } catch (error) {
    throw cut(error);
  }
}
