import https from "node:https";
import { createRequire } from "node:module";
import type { LookupFunction, Socket } from "node:net";
import { type Duplex, Readable } from "node:stream";
import type { Agent, buildConnector, Dispatcher } from "undici";
import type { Connect } from "./connect.ts";
import { explainTlsError, NetworkError } from "./network-error.ts";
import type { HttpResponse } from "./response.ts";
import type { NetworkSettings } from "./settings.ts";
import { basicAuth } from "./url.ts";

export interface HttpClientOptions {
  /** How long connecting may take, with the name look-up and TLS. After that, only a request's `signal` ends a wait. */
  connectTimeoutMs: number;
  /** How long an unused connection is kept for the next request. Without this, every request gets a new connection. */
  keepAliveMs?: number;
  /** Replaces DNS. The socket connects to exactly the addresses that this returns, so it can check them first. */
  lookup?: LookupFunction;
  /** Replaces the network, for a server in this process. */
  createConnection?(): Duplex;
  /**
   * Uses the proxy that Node was started with (`NODE_USE_ENV_PROXY=1`), as `fetch` does. Leave this off where
   * `NetworkError.wasSent` matters: behind a proxy, a server that is down looks like a reply that was lost.
   */
  useNodeProxy?: boolean;
  /** The user's `proxy` and `tls`. Errors then name these settings. See `httpClients`. */
  network?: NetworkSettings;
  /** Replaces undici's plain `Agent`, for example to add TLS settings. It must not retry or follow redirects. */
  createDispatcher?(options: Agent.Options): Dispatcher;
}

export interface HttpRequest {
  /** The default is GET. */
  method?: Dispatcher.HttpMethod;
  /** Names are in lower case. */
  headers?: Record<string, string>;
  body?: string | Buffer | Uint8Array[];
  /** Ends the request, and also the reading of its response. */
  signal?: AbortSignal;
  /**
   * Set this for a write that cannot be repeated. If the server has just closed a kept connection, a request on it
   * fails in a way that looks the same as a lost reply. On a new connection, that failure is a plain refusal.
   */
  newConnection?: boolean;
}

/** A body in pieces takes several writes to the socket. Up to this size, joining the pieces costs less. */
const MAX_JOINED_BYTES = 256 * 1024;

/** By default, undici gives up on a response that is silent for five minutes. */
const NO_TIMEOUTS = { headersTimeout: 0, bodyTimeout: 0 };

/**
 * Returns a function that gives the client for the `proxy` and `tls` of a server, model or notifier. Those with equal
 * settings share a client, and so its connections.
 */
export function httpClients(options: HttpClientOptions): (settings: NetworkSettings) => HttpClient {
  const clients = new Map<string, HttpClient>();
  return ({ proxy, tls }) => {
    const key = proxy || tls ? JSON.stringify([proxy, tls]) : "";
    const client = clients.get(key) ?? new HttpClient({ ...options, network: { proxy, tls } });
    clients.set(key, client);
    return client;
  };
}

/** Belay's one way to make HTTP requests. It sends each request at most once, and follows no redirect. */
export class HttpClient {
  readonly #options: HttpClientOptions;
  #pooled: Dispatcher | undefined;
  #unpooled: Dispatcher | undefined;
  #connect: Promise<Connect> | undefined;

  constructor(options: HttpClientOptions) {
    this.#options = options;
  }

  /**
   * Resolves once the headers have come, whatever the status. The caller must then read or destroy the body.
   * Every failure of the request or of its body is a `NetworkError`, also after an abort.
   */
  request(url: URL, request: HttpRequest = {}): Promise<HttpResponse> {
    const { method = "GET", signal, newConnection } = request;
    const authorization = basicAuth(url);
    const headers: Record<string, string> = { ...(authorization && { authorization }), ...request.headers };
    let body = request.body as Dispatcher.DispatchOptions["body"];
    if (Array.isArray(request.body)) {
      const bytes = request.body.reduce((sum, { length }) => sum + length, 0);
      // undici takes any iterable, although its types do not say so. Without a length, it would send it in chunks.
      headers["content-length"] = String(bytes);
      if (bytes <= MAX_JOINED_BYTES) body = Buffer.concat(request.body, bytes);
    }
    return new Promise((resolve, reject) => {
      if (signal?.aborted) return reject(new NetworkError(signal.reason, false));
      const fail = (error: NetworkError): void => reject(this.#options.network ? explained(error, url) : error);
      this.#dispatcher(newConnection).dispatch(
        { origin: url.origin, path: url.pathname + url.search, method, headers, body, ...NO_TIMEOUTS },
        new ResponseHandler(resolve, fail, signal),
      );
    });
  }

  /** Opens a socket through this client's proxy and with its certificates, for a protocol such as WebSocket. */
  async connect(origin: URL): Promise<Socket> {
    const { network: { proxy, tls } = {}, useNodeProxy, connectTimeoutMs } = this.#options;
    const settings = { proxy: proxy ?? (useNodeProxy && hasNodeProxy() ? "env" : undefined), tls };
    this.#connect ??= import("./connect.ts").then(({ connectorFor }) => connectorFor(settings, connectTimeoutMs));
    return (await this.#connect)(origin);
  }

  #dispatcher(newConnection = false): Dispatcher {
    const { keepAliveMs } = this.#options;
    if (newConnection || !keepAliveMs) {
      // This is how undici is told to close each connection after one request.
      this.#unpooled ??= this.#create({ pipelining: 0 });
      return this.#unpooled;
    }
    this.#pooled ??= this.#create({ keepAliveTimeout: keepAliveMs, keepAliveMaxTimeout: keepAliveMs });
    return this.#pooled;
  }

  #create(reuse: Agent.Options): Dispatcher {
    const { connectTimeoutMs, lookup, createConnection, useNodeProxy, network, createDispatcher } = this.#options;
    if (network?.proxy || network?.tls) return dispatcherOn((origin) => this.connect(origin), reuse);
    const connect = createConnection
      ? connectorOf(createConnection)
      : { timeout: connectTimeoutMs, lookup, keepAliveInitialDelay: 30_000 };
    return createDispatcher?.({ ...reuse, connect }) ?? createAgent({ ...reuse, connect }, useNodeProxy);
  }
}

/** A dispatcher that gets its sockets from `open`. Libraries that are built on undici take one. */
export function dispatcherOn(open: Connect, options: Agent.Options = {}): Dispatcher {
  const connect: buildConnector.connector = ({ protocol, host }, done) =>
    void open(new URL(`${protocol}//${host}`)).then(
      (socket) => done(null, socket),
      (error: Error) => done(error, null),
    );
  return createAgent({ ...options, connect });
}

function explained({ cause, wasSent }: NetworkError, { host }: URL): NetworkError {
  return new NetworkError(cause, wasSent, explainTlsError(cause, host));
}

/** Node gives its own agent this option if it was told to use a proxy. */
function hasNodeProxy(): boolean {
  return Boolean(Reflect.get(https.globalAgent.options, "proxyEnv"));
}

function createAgent(options: Agent.Options, useNodeProxy = false): Dispatcher {
  const load = createRequire(import.meta.url);
  if (useNodeProxy && hasNodeProxy()) {
    // Tunnels for HTTPS need methods that only the package's index adds.
    const { EnvHttpProxyAgent }: typeof import("undici") = load("undici");
    return new EnvHttpProxyAgent({ ...options, proxyTunnel: false });
  }
  // The package's index also loads fetch, WebSocket, caches and mocks, which take about 9 MB and 150 ms more.
  const PlainAgent: typeof Agent = load("undici/lib/dispatcher/agent.js");
  const build: typeof buildConnector = load("undici/lib/core/connect.js");
  const connect = typeof options.connect === "function" ? options.connect : build({ ...options.connect });
  return new PlainAgent({ ...options, connect: keepingAlerts(connect) });
}

/** Under TLS 1.3, a server refuses a client's certificate after the handshake. undici would report only the close that follows. */
function keepingAlerts(connect: buildConnector.connector): buildConnector.connector {
  return (address, done) =>
    connect(address, (...result) => {
      const [, socket] = result;
      if (address.protocol === "https:") socket?.once("error", (error) => socket.destroy(error));
      done(...result);
    });
}

function connectorOf(createConnection: () => Duplex): buildConnector.connector {
  // undici's types ask for a socket, but any duplex stream serves. It must not be handed over synchronously.
  return (_address, done) => queueMicrotask(() => done(null, createConnection() as Socket));
}

/** Turns undici's callbacks for one request into a response with a stream, and tracks whether the request left. */
class ResponseHandler implements Dispatcher.DispatchHandler {
  readonly #resolve: (response: HttpResponse) => void;
  readonly #reject: (error: NetworkError) => void;
  readonly #signal: AbortSignal | undefined;
  readonly #onAbort = (): void => this.#fail(this.#signal?.reason);
  /** Set just before the first byte is written, so a request without it has not left. */
  #controller: Dispatcher.DispatchController | undefined;
  #body: Readable | undefined;
  #isOver = false;

  constructor(resolve: (response: HttpResponse) => void, reject: (error: NetworkError) => void, signal?: AbortSignal) {
    this.#resolve = resolve;
    this.#reject = reject;
    this.#signal = signal;
    signal?.addEventListener("abort", this.#onAbort);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    // A request that was aborted while it connected has been reported as not sent, so it must not leave now.
    // Nor may a request leave twice, should a dispatcher ever try it again.
    if (this.#isOver || this.#controller) controller.abort(new Error("the request was withdrawn"));
    else this.#controller = controller;
  }

  onResponseStart(controller: Dispatcher.DispatchController, status: number, fields: HeaderFields): void {
    if (status < 200) return;
    this.#body = new Readable({
      highWaterMark: 64 * 1024,
      read: () => controller.resume(),
      destroy: (error, done) => {
        if (!this.#isOver) this.#fail(error ?? new Error("the response was discarded"));
        done(error);
      },
    });
    // A body may fail before anyone reads it. Its reader still gets the error.
    this.#body.on("error", () => {});
    const setCookies = fields["set-cookie"] ? [fields["set-cookie"]].flat() : undefined;
    this.#resolve({ status, headers: firstValues(fields), setCookies, body: this.#body });
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    if (!this.#body?.push(chunk)) controller.pause();
  }

  onResponseEnd(): void {
    this.#finish();
    this.#body?.push(null);
  }

  onResponseError(_controller: unknown, error: Error): void {
    this.#fail(error);
  }

  #fail(cause: unknown): void {
    if (this.#isOver) return;
    this.#finish();
    const error = new NetworkError(cause, this.#controller !== undefined);
    this.#controller?.abort(error);
    if (this.#body) this.#body.destroy(error);
    else this.#reject(error);
  }

  #finish(): void {
    this.#isOver = true;
    this.#signal?.removeEventListener("abort", this.#onAbort);
  }
}

type HeaderFields = Record<string, string | string[] | undefined>;

function firstValues(fields: HeaderFields): HttpResponse["headers"] {
  const headers: Record<string, string> = {};
  for (const [name, value = ""] of Object.entries(fields))
    headers[name] = Array.isArray(value) ? (value[0] ?? "") : value;
  return headers;
}
