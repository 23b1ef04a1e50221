import { createParser, type EventSourceMessage } from "eventsource-parser";
import { messageOf } from "../../core/errors.ts";
import { type HttpRequest, httpClients } from "../../net/http-client.ts";
import { explainTlsError, NetworkError } from "../../net/network-error.ts";
import { decompressed, type HttpResponse, readBody } from "../../net/response.ts";
import { Failure, tooLarge } from "../failure.ts";
import type { TransportSettings } from "./transport.ts";

const MAX_REDIRECTS = 3;

// Idle connections are closed before a server would close them.
export const clientFor = httpClients({ connectTimeoutMs: 4000, keepAliveMs: 1500 });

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
  // A gateway that compresses a stream of events may hold them back. A reply that is compressed anyway is still read.
  return { "user-agent": "belay", "accept-encoding": "identity", ...headers };
}

/** Gives the response, whatever its status. Redirects are followed only within the origin, so that no token leaves it. */
export async function request(settings: TransportSettings, url: URL, options: HttpRequest): Promise<HttpResponse> {
  const headers = { ...(await headersOf(settings)), ...options.headers };
  const client = clientFor(settings.entry);
  for (let hops = 0, target = url; ; hops++) {
    const sent = { ...options, headers: settings.cookies.addTo(headers, target) };
    const response = await client.request(target, sent).catch((error: NetworkError) => {
      if (error.wasSent) throw cut(error);
      if (error.code !== "EINVAL") throw unreachable(url, error);
      throw new Failure("refused", `has settings that HTTP does not allow: ${error.message}`);
    });
    const { status, setCookies } = response;
    if (setCookies) await settings.cookies.store(setCookies, target);
    const { location } = response.headers;
    const redirects = status === 307 || status === 308 || (options.method === "GET" && status >= 301 && status <= 303);
    if (!redirects || !location || !URL.canParse(location, target.href) || hops === MAX_REDIRECTS) return response;
    target = new URL(location, target);
    if (target.origin !== url.origin) return response;
    response.body.destroy();
  }
}

const NETWORK_ERRORS: Record<string, string> = {
  ECONNREFUSED: "connection refused",
  ETIMEDOUT: "the connection timed out",
  ENOTFOUND: "unknown host",
  EAI_AGAIN: "the host's name could not be looked up",
};

export function unreachable(url: URL, error: NodeJS.ErrnoException): Failure {
  const why =
    NETWORK_ERRORS[error.code ?? ""] ?? explainTlsError(error instanceof NetworkError ? error.cause : error, url.host);
  return new Failure("unreachable", `is unreachable at ${url.host}: ${why}`, { systemCode: error.code });
}

function cut(error: unknown): Failure {
  return error instanceof Failure ? error : new Failure("cut", `dropped the connection (${messageOf(error)})`);
}

export function isEventStream({ headers }: HttpResponse): boolean {
  return /^text\/event-stream/i.test(headers["content-type"] ?? "");
}

export async function readText(response: HttpResponse, maxBytes: number): Promise<string> {
  const { bytes, truncated } = await readBody(response, maxBytes).catch((error: unknown) => Promise.reject(cut(error)));
  if (truncated) throw tooLarge(maxBytes);
  return bytes.toString();
}

export interface EventHandlers {
  onEvent(event: EventSourceMessage): void;
  onRetry?(ms: number): void;
  /** An event is over the limit. Unless this throws, reading goes on with the next event. */
  onTooLarge(failure: Failure): void;
}

/** Reads server-sent events until the stream ends. `maxBytes` bounds each event, not the stream. */
export async function readEvents(response: HttpResponse, maxBytes: number, handlers: EventHandlers): Promise<void> {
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
  try {
    for await (const chunk of decompressed(response)) {
      const text = decoder.decode(chunk, { stream: true });
      const start = isSkipping ? text.search(/[\r\n]/) : 0;
      if (start < 0) continue;
      isSkipping = false;
      parser.feed(text.slice(start));
    }
  } catch (error) {
    throw cut(error);
  }
}
