import { OpenAI } from "openai/client";
import { APIError } from "openai/core/error";
import { Agent, type Dispatcher, request } from "undici";
import { messageOf } from "../core/errors.ts";
import type { Address } from "./address.ts";
import { providerFailure, transient } from "./failure.ts";

/** A successful response, not yet read. */
export interface Incoming {
  contentType: string;
  body: Dispatcher.ResponseData["body"];
}

// The caller's idle deadline is the only time-out.
const dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0, keepAliveTimeout: 30_000 });

const unread = new WeakMap<Response, Incoming>();

/**
 * The `fetch` that the `openai` package is given. It keeps a good response's body as a Node stream, which costs much
 * less to read than a web stream, and follows no redirect, which would take the key along.
 */
async function plainFetch(url: string | URL | Request, init: RequestInit = {}): Promise<Response> {
  const { statusCode, headers, body } = await request(String(url), {
    dispatcher,
    method: init.method,
    headers: init.headers instanceof Headers ? init.headers : undefined,
    body: typeof init.body === "string" ? init.body : undefined,
    signal: init.signal,
  });
  if (statusCode >= 300) {
    const fields = Object.entries(headers).map(([name, value]): [string, string] => [name, String(value)]);
    return new Response((await body.text()) || null, { status: statusCode, headers: fields });
  }
  const response = new Response();
  unread.set(response, { contentType: String(headers["content-type"] ?? ""), body });
  return response;
}

/** The `openai` client, cut off from the environment and from its own retries. This file is loaded on first use. */
export class Client extends OpenAI {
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
      timeout: 2 ** 31 - 1,
      fetch: plainFetch,
    });
    // Not passed to the constructor, which would add OPENAI_CUSTOM_HEADERS to them.
    this._options.defaultHeaders = { authorization: null, ...headers };
  }

  /** Posts `json`, or gets `path` if there is none. Fails with a coded error. */
  async send(path: string, json: string | undefined, signal: AbortSignal): Promise<Incoming> {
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
      throw transient(`cannot be reached: ${messageOf(cause instanceof AggregateError ? cause.errors[0] : cause)}`);
    }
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
