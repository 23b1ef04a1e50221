import { globalAgent } from "node:https";
import type { Readable } from "node:stream";
import { json, text } from "node:stream/consumers";
import { BelayError, coded, messageOf } from "../core/errors.ts";
import type { HttpRequest } from "../net/http-client.ts";
import { type HttpClient, httpClients } from "../net/http-client.ts";
import { NetworkError } from "../net/network-error.ts";
import { type HttpResponse, isOk } from "../net/response.ts";
import { MAX_TIMER_MS } from "../util/abort.ts";
import { parseJson } from "../util/json.ts";
import { abridge, quoted } from "../util/text.ts";
import { type Address, addressOf } from "./address.ts";
import { PROVIDERS } from "./differences.ts";
import { asObject, asObjects, asText } from "./fields.ts";
import { providerError, retryableError } from "./provider-error.ts";
import type { ModelSettings } from "./settings.ts";
import { waitToRetry } from "./wrappers/retries.ts";

const IDLE_TIMEOUT_MS = 120_000;
/** How long a server has to end its response after the last event, so that the connection can be used again. */
const LINGER_MS = 1000;
const EMBEDDING_MODEL = /embed|\bbge|minilm|\be5\b|\bgte\b/i;

const POOL = { connectTimeoutMs: 30_000, keepAliveMs: 30_000 };
const directClientFor = httpClients(POOL);
const proxiedClientFor = httpClients({ ...POOL, useNodeProxy: true });

/** Posts a body through a provider's SDK, and returns that of a successful response. */
export type Transport = (path: string, json: Uint8Array[], signal: AbortSignal) => Promise<Readable>;

interface EndpointRequest {
  path: string;
  /** The body of a POST. Without one, the request is a GET. */
  json?: Uint8Array[];
  transport?: Transport;
  signal: AbortSignal | undefined;
}

/** Sends HTTP requests to one model on one server, with its credentials and its idle time-out. */
export class Endpoint {
  readonly address: Address;
  #modelId: string | undefined;

  constructor(
    private readonly settings: ModelSettings,
    private readonly use: "chat" | "embedding",
  ) {
    this.address = addressOf(settings);
    this.#modelId = this.address.model ?? PROVIDERS[this.address.kind].models?.[use];
  }

  get name(): string {
    return this.#modelId ?? this.address.baseUrl;
  }

  /** Returns the configured model, or the provider's default, or else the only model for this use that the server lists. */
  async modelId(signal: AbortSignal | undefined): Promise<string> {
    if (this.#modelId) return this.#modelId;
    const all = await this.fetchJson({ path: "/models", signal }, (body) =>
      asObjects(asObject(body).data).flatMap(({ id }) => asText(id) || []),
    );
    const isSuitable = (id: string): boolean => EMBEDDING_MODEL.test(id) === (this.use === "embedding");
    const [only, ...others] = all.length === 1 ? all : all.filter(isSuitable);
    if (!only || others.length > 0) {
      const problem = `no model is named. Set BELAY_MODEL (model); the server lists ${quoted(all.slice(0, 12))}`;
      throw new BelayError("invalid_config", problem, { details: { reason: "missing_model" } });
    }
    this.#modelId = only;
    return only;
  }

  /** Makes a request whose response is one JSON value, and returns what `parse` makes of it. It retries as a model does. */
  async fetchJson<T>(request: EndpointRequest, parse: (body: unknown) => T): Promise<T> {
    async function* read(body: AsyncIterable<Buffer>): AsyncGenerator<T> {
      yield parse(await json(body));
    }
    for (let retries = 0; ; retries++) {
      try {
        for await (const value of this.stream(request, read)) return value;
      } catch (error) {
        await waitToRetry(error, retries, this.settings, request.signal);
      }
    }
  }

  /** Sends a request once, and yields what `read` makes of the response. Each item restarts the idle time-out. */
  async *stream<T>(
    request: EndpointRequest,
    read: (body: AsyncIterable<Buffer>) => AsyncIterable<T>,
  ): AsyncGenerator<T> {
    const { signal } = request;
    signal?.throwIfAborted();
    const { idleTimeoutMs = IDLE_TIMEOUT_MS } = this.settings;
    const controller = new AbortController();
    const abort = (): void => controller.abort(signal?.reason);
    const stall = (): void => controller.abort(retryableError(`sent nothing for ${idleTimeoutMs} ms (idleTimeoutMs)`));
    const startTimer = (): NodeJS.Timeout => setTimeout(stall, Math.min(idleTimeoutMs, MAX_TIMER_MS));
    signal?.addEventListener("abort", abort);
    let timer = startTimer();
    let body: Readable | undefined;
    try {
      body = await this.#send(request, controller.signal);
      for await (const item of read(body.iterator({ destroyOnReturn: false }))) {
        // The time that the caller takes over an item is not the server's silence.
        clearTimeout(timer);
        yield item;
        signal?.throwIfAborted();
        timer = startTimer();
      }
      drain(body);
      body = undefined;
    } catch (error) {
      controller.signal.throwIfAborted();
      if (error instanceof BelayError) throw error;
      const what = error instanceof NetworkError ? "the stream was cut" : "the response was garbled";
      throw retryableError(`${body ? what : "cannot be reached"}: ${messageOf(error)}`);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
      body?.destroy();
    }
  }

  /** Returns `error` as it may be shown: with a code, with the model that failed, and without secrets. */
  explain(error: unknown): BelayError {
    const { code, message, retryable, retryAfterMs, details } = coded(error, "model_unavailable", "the request failed");
    const secrets = this.address.secrets.filter((secret) => secret.length >= 6);
    const problem = secrets.reduce((text, secret) => text.replaceAll(secret, "[hidden]"), message);
    const where = `${this.#modelId ? `model "${this.#modelId}"` : "the model server"} at ${this.address.baseUrl}`;
    return new BelayError(code, `${where}: ${abridge(problem, 800)}`, { retryable, retryAfterMs, details });
  }

  /** The way out to this server, also for an SDK. It follows no redirect, which would take the key along. */
  request(url: URL, request: HttpRequest): Promise<HttpResponse> {
    return clientFor(url, this.settings).request(url, request);
  }

  /** Returns the body of a successful response. */
  async #send({ path, json, transport }: EndpointRequest, signal: AbortSignal): Promise<Readable> {
    if (transport && json) return transport(path, json, signal);
    const { baseUrl, query, headers, deploymentInPath } = this.address;
    const deployment = deploymentInPath && path !== "/responses" ? `/deployments/${encodeURIComponent(this.name)}` : "";
    const url = new URL(baseUrl + deployment + path + query);
    const response = await this.request(url, {
      method: json ? "POST" : "GET",
      headers: json ? { ...headers, "content-type": "application/json" } : headers,
      body: json,
      signal,
    });
    if (isOk(response)) return response.body;
    const said = await text(response.body);
    throw providerError(parseJson(said) ?? said, response.status, response.headers);
  }
}

/** With no `proxy`, a model uses one only if Node was told to. Node's own agent then has the environment as `proxyEnv`. */
function clientFor({ protocol }: URL, settings: ModelSettings): HttpClient {
  const env = asObject(asObject(globalAgent.options).proxyEnv);
  const variable = protocol === "https:" ? "https_proxy" : "http_proxy";
  return env[variable] || env[variable.toUpperCase()] ? proxiedClientFor(settings) : directClientFor(settings);
}

function drain(body: Readable): void {
  const timer = setTimeout(() => body.destroy(), LINGER_MS).unref();
  body.resume().once("close", () => clearTimeout(timer));
}
