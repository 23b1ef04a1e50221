import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type JSONRPCMessage, PROTOCOL_VERSION_META_KEY, type RequestId } from "@modelcontextprotocol/client";
import { type HttpResponse, isOk } from "../../net/response.ts";
import { waitAtMost } from "../../util/abort.ts";
import { encodeJson } from "../../util/json-text.ts";
import { Failure } from "../failure.ts";
import { isEventStream, readEvents, readText, request, urlOf } from "./http.ts";
import { failureOf } from "./http-status.ts";
import { deliver, type MessageEvents, parseMessages } from "./messages.ts";
import type { OpenTransport, SendOptions, Transport, TransportEvents, TransportSettings } from "./transport.ts";

const REOPEN_MS = 1000;
const END_SESSION_MS = 1000;

/** Where an event stream stands, so that it can be resumed. */
interface Position {
  lastEventId?: string;
  retryMs?: number;
}

export const openStreamableHttp: OpenTransport = async (settings, events) => new StreamableHttp(settings, events);

class StreamableHttp implements Transport {
  readonly #settings: TransportSettings;
  readonly #events: TransportEvents;
  readonly #url: URL;
  readonly #closing = new AbortController();
  /** The session's id and protocol version. */
  readonly #headers: Record<string, string> = {};

  constructor(settings: TransportSettings, events: TransportEvents) {
    this.#settings = settings;
    this.#events = events;
    this.#url = urlOf(settings);
    setMaxListeners(0, this.#closing.signal);
  }

  get sessionId(): string | undefined {
    return this.#headers["mcp-session-id"];
  }

  /** For a request, this settles only once its reply has come or cannot come any more. */
  async send(message: JSONRPCMessage, options: SendOptions): Promise<void> {
    const { signal = this.#closing.signal, unrepeatable: newConnection, version } = options;
    if (version) this.#headers["mcp-protocol-version"] = version;
    const method = "method" in message ? message.method : undefined;
    const id = method && "id" in message ? message.id : undefined;
    const headers = {
      ...options.headers,
      ...this.#headers,
      ...routingHeaders(message),
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
    };
    const body = encodeJson(message);
    const response = await request(this.#settings, this.#url, { method: "POST", headers, body, signal, newConnection });
    if (!isOk(response)) throw await failureOf(response, this.#settings, message);
    const session = response.headers["mcp-session-id"];
    if (method === "initialize" && session) this.#headers["mcp-session-id"] = session;
    if (method === "notifications/initialized") void this.#listen();
    if (id !== undefined && response.status !== 202) return this.#readReply(response, id, signal);
    response.body.resume();
  }

  async close(): Promise<void> {
    this.#closing.abort();
    if (!this.sessionId) return;
    const signal = AbortSignal.timeout(END_SESSION_MS);
    const ending = request(this.#settings, this.#url, { method: "DELETE", headers: this.#headers, signal });
    await waitAtMost(
      ending.then(({ body }) => body.destroy()),
      END_SESSION_MS,
    );
  }

  async #readReply(response: HttpResponse, id: RequestId, signal: AbortSignal): Promise<void> {
    let answered = false;
    let stream: HttpResponse | undefined = response;
    const onMessage = (message: JSONRPCMessage): void => {
      this.#events.message(message, id);
      if ("method" in message || String(message.id) !== String(id)) return;
      answered = true;
      // Some servers leave the stream open after the reply.
      setImmediate(() => stream?.body.destroy());
    };
    if (!isEventStream(response)) {
      const messages = parseMessages(await readText(response, this.#settings.maxMessageBytes));
      for (const message of messages) onMessage(message);
      if (answered) return;
      // A gateway that has lost the session may say so with status 200 and without the request's id.
      const refusal = messages.find((message) => "error" in message);
      if (refusal)
        throw new Failure("rejected", `reported an error (${this.#settings.secrets.quote(encodeJson(refusal.error))})`);
      const type = response.headers["content-type"];
      throw new Failure("unusable", `answered with something that is not an MCP reply (${type})`);
    }
    const position: Position = {};
    while (stream) {
      await this.#readStream(stream, position, { message: onMessage, unreadable: fail });
      if (answered) return;
      if (!position.lastEventId) break;
      // Resuming only reads. The request has been delivered, so no failure here may pass for "not run".
      stream = await sleep(position.retryMs ?? 100, undefined, { signal })
        .then(() => this.#openStream(position, signal))
        .catch(() => undefined);
    }
    throw new Failure("cut", "dropped the connection before it replied");
  }

  /** Keeps open the stream on which servers of the older protocol send messages that belong to no request. */
  async #listen(): Promise<void> {
    const { signal } = this.#closing;
    const position: Position = {};
    for (let offered = false; !signal.aborted; ) {
      try {
        const stream = await this.#openStream(position, signal);
        if (offered) this.#events.missed();
        offered = true;
        await this.#readStream(stream, position, this.#events);
      } catch (error) {
        // Many servers offer no such stream, and say so with any status.
        if (!offered || !(error instanceof Failure) || !error.traits.retryable) return;
        if (error.endsSession) return this.#events.lost(error);
      }
      await sleep(Math.max(position.retryMs ?? 0, REOPEN_MS), undefined, { signal }).catch(() => {});
    }
  }

  async #openStream({ lastEventId }: Position, signal: AbortSignal): Promise<HttpResponse> {
    const headers = {
      ...this.#headers,
      accept: "text/event-stream",
      ...(lastEventId && { "last-event-id": lastEventId }),
    };
    const response = await request(this.#settings, this.#url, { method: "GET", headers, signal });
    if (isOk(response) && isEventStream(response)) return response;
    throw await failureOf(response, this.#settings);
  }

  /** Resolves when the stream ends, also if it is cut. */
  async #readStream(stream: HttpResponse, position: Position, events: MessageEvents): Promise<void> {
    await readEvents(stream, this.#settings.maxMessageBytes, {
      onEvent: ({ id, event = "message", data }) => {
        position.lastEventId = id || position.lastEventId;
        if (event === "endpoint") throw new Failure("unusable", 'speaks the older SSE transport: set "type" to "sse"');
        if (event === "message") deliver(data, this.#settings, events);
      },
      onTooLarge: fail,
      onRetry(ms) {
        position.retryMs = ms;
      },
    }).catch((failure: Failure) => {
      if (failure.kind !== "cut") throw failure;
    });
  }
}

function fail(failure: Failure): never {
  throw failure;
}

/** From revision 2026-07-28 on, headers repeat parts of a request, so that a gateway can route it unread. */
function routingHeaders(message: JSONRPCMessage): Record<string, string> {
  if (!("method" in message)) return {};
  const version = message.params?._meta?.[PROTOCOL_VERSION_META_KEY];
  if (typeof version !== "string") return {};
  const name = message.params?.name ?? message.params?.uri ?? message.params?.taskId;
  return {
    "mcp-protocol-version": version,
    "mcp-method": message.method,
    ...(typeof name === "string" && { "mcp-name": headerValue(name) }),
  };
}

function headerValue(text: string): string {
  const plain = /^[\x20-\x7e]+$/.test(text) && text === text.trim() && !text.startsWith("=?base64?");
  return plain ? text : `=?base64?${Buffer.from(text).toString("base64")}?=`;
}
