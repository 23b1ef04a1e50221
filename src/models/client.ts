import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { OpenAI } from "openai/client";
import { APIError } from "openai/core/error";
import { messageOf } from "../core/errors.ts";
import { MAX_TIMER_MS } from "../util/abort.ts";
import type { Address } from "./address.ts";
import { providerFailure, transient } from "./failure.ts";

/** A successful response, not yet read. */
export interface Incoming {
  contentType: string;
  body: IncomingMessage;
}

// Node puts the proxy's settings there, if it was told to use one.
const { proxyEnv }: https.AgentOptions & { proxyEnv?: object } = https.globalAgent.options;
// The time-out closes only idle sockets: for a request, the caller's deadline is the only one.
const POOLED = { keepAlive: true, timeout: 30_000, proxyEnv };
const agents = { http: new http.Agent(POOLED), https: new https.Agent(POOLED) };

const unread = new WeakMap<Response, Incoming>();

/**
 * The `fetch` that the `openai` package is given. It keeps a good response's body as a Node stream, which costs much
 * less to read than a web stream, and follows no redirect, which would take the key along.
 */
async function plainFetch(url: string | URL | Request, init: RequestInit = {}): Promise<Response> {
  const body = await request(String(url), init);
  const { statusCode = 0, headers } = body;
  if (statusCode >= 300) {
    const fields = Object.entries(headers).map(([name, value]): [string, string] => [name, String(value)]);
    return new Response((await text(body)) || null, { status: statusCode, headers: fields });
  }
  const response = new Response();
  unread.set(response, { contentType: String(headers["content-type"] ?? ""), body });
  return response;
}

function request(url: string, { method, headers, body, signal }: RequestInit): Promise<IncomingMessage> {
  const [client, agent] = url.startsWith("https:") ? [https, agents.https] : [http, agents.http];
  const fields = headers instanceof Headers ? Object.fromEntries(headers) : {};
  return new Promise((resolve, reject) => {
    const outgoing = client.request(url, { method, headers: fields, agent, signal: signal ?? undefined }, resolve);
    outgoing.on("error", reject).end(body);
  });
}

/** The `openai` client, cut off from the environment and from its own retries. This file is loaded on first use. */
export class Client extends OpenAI {
  readonly #built = new Map<string, ReturnType<OpenAI["buildRequest"]>>();

  constructor({ baseUrl, query, headers }: Address) {
    super({
      baseURL: baseUrl,
      defaultQuery: query,
      apiKey: "replaced by the headers below",
      adminAPIKey: null,
      organization: null,
      project: null,
      webhookSecret: null,
      logLevel: "off",
      maxRetries: 0,
      timeout: MAX_TIMER_MS,
      fetch: plainFetch,
    });
    // Not passed to the constructor, which would add OPENAI_CUSTOM_HEADERS to them.
    this._options.defaultHeaders = { authorization: null, ...headers };
  }

  /** Posts `json`, or gets `path` if there is none. Fails with a coded error. */
  async send(path: string, json: Buffer | undefined, signal: AbortSignal): Promise<Incoming> {
    const headers = json === undefined ? undefined : { "content-type": "application/json" };
    try {
      const response = await this.request({
        method: headers ? "post" : "get",
        path,
        headers,
        body: json,
        signal,
      }).asResponse();
      const incoming = unread.get(response);
      if (incoming) return incoming;
      throw new Error("the response has no body");
    } catch (error) {
      if (error instanceof APIError && error.status) throw providerFailure(error.error, error.status, error.headers);
      const cause = error instanceof APIError && error.cause ? error.cause : error;
      throw transient(`cannot be reached: ${messageOf(cause)}`);
    }
  }

  /** A route's address and headers never change, and working them out costs as much as sending them. */
  override async buildRequest(options: Parameters<OpenAI["buildRequest"]>[0]): ReturnType<OpenAI["buildRequest"]> {
    const { path, body, signal } = options;
    const building = this.#built.get(path) ?? super.buildRequest({ ...options, body: null, signal: null });
    this.#built.set(path, building);
    const { req, ...rest } = await building;
    return { ...rest, req: { ...req, signal, body: body as Buffer<ArrayBuffer> | undefined } };
  }

  /** Keeps the whole body: the package keeps only `error`, and many servers put their message elsewhere. */
  protected override makeStatusError(
    status: number,
    body: object,
    text: string | undefined,
    headers: Headers,
  ): APIError {
    return new APIError(status, body ?? { message: text || "no details" }, undefined, headers);
  }
}
