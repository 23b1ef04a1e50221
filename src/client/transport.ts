import { messageOf } from "../core/errors.ts";
import { MAX_TIMER_MS } from "../util/abort.ts";
import { decodeJson, encodeJson } from "../util/json-text.ts";
import { parseRetryAfter, retry } from "../util/retry.ts";
import { ApiError, badArgument, errorIn } from "./api-error.ts";

/** The part of `fetch` that the client uses. */
export type Fetch = (
  url: string,
  init: { method: Method; headers: Record<string, string>; body?: string; signal: AbortSignal },
) => Promise<Response>;

type Method = "GET" | "POST" | "PATCH" | "DELETE";

export interface RequestOptions {
  /** Stops the request or the stream, which then throws the signal's reason. A run that has begun goes on. */
  signal?: AbortSignal;
  /** How long the service may stay silent. The default is a minute. It never limits how long a run takes. */
  timeoutMs?: number;
  /** How often a failed request is sent again, if that is safe. The default is 2. */
  retries?: number;
  /** How long to try to rejoin a stream that was cut. The default is five minutes. */
  reconnectMs?: number;
  headers?: Record<string, string>;
}

export interface ClientOptions extends Omit<RequestOptions, "signal"> {
  /** Such as `http://127.0.0.1:8787`. In a page, it may also be a path such as `/belay`. */
  url: string;
  /** An API key or a token. A function is called for each request, so it can renew a token. */
  apiKey?: string | (() => string | undefined | Promise<string | undefined>);
  fetch?: Fetch;
  /** Hears of each request that fails, also if it will be sent again. It may throw another error in its place. */
  onError?(error: ApiError): void;
}

export interface Call {
  method: Method;
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  /** A string is sent as it is. */
  body?: object | string;
  headers?: Record<string, string>;
  /** Whether a second request has the same effect and reply as the first. That is assumed only of a GET. */
  isRepeatable?: boolean;
  /** Takes the place of the client's time limit, for a route that is slow by nature. */
  timeoutMs?: number;
}

/** A successful response, whose body is still to be read. */
export interface Exchange {
  response: Response;
  /** Waits for a read of the body. A cut or a long silence becomes an `ApiError`. */
  wait<T>(read: Promise<T>): Promise<T>;
  json<T>(): Promise<T>;
  /** The error for a response that Belay would not have sent. */
  notBelay(): ApiError;
  close(): void;
}

const DEFAULTS = { timeoutMs: 60_000, retries: 2, reconnectMs: 300_000 };
/** A request fails at once if `Retry-After` asks for a longer wait. The service's rate limits count by the minute. */
const MAX_RETRY_AFTER_MS = 60_000;

/** A template tag for a path under `/api/v1`, which escapes its values. */
export function api(parts: TemplateStringsArray, ...values: string[]): string {
  // A URL drops such a segment however it is escaped, and the request would reach another route.
  const unusable = values.findIndex((value) => typeof value !== "string" || /^\.{0,2}$/.test(value));
  if (unusable >= 0) throw badArgument(`${JSON.stringify(values[unusable])} is not an id or a name`);
  return `/api/v1${String.raw({ raw: parts }, ...values.map(encodeURIComponent))}`;
}

/** Sends the requests of one client, and repeats those that may be repeated. */
export class Transport {
  readonly url: string;
  readonly #options: ClientOptions;

  constructor(options: ClientOptions) {
    this.#options = options;
    this.url = baseOf(options.url);
  }

  setting(name: keyof typeof DEFAULTS, options: RequestOptions): number {
    return options[name] ?? this.#options[name] ?? DEFAULTS[name];
  }

  /** Sends the request, and gives what `read` makes of its response. A failure in `read` counts as the request's. */
  async send<T>(call: Call, options: RequestOptions, read: (exchange: Exchange) => T | Promise<T>): Promise<T> {
    const { isRepeatable = call.method === "GET" } = call;
    const body = typeof call.body === "object" ? encodeJson(call.body) : call.body;
    let inDoubt = false;
    const attempt = async (): Promise<T> => {
      try {
        return await read(await this.#exchange(call, body, options));
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        // A refusal of a later attempt does not undo an earlier one whose reply was lost.
        inDoubt ||= error.inDoubt;
        error.inDoubt = inDoubt;
        this.#options.onError?.(error);
        throw error;
      }
    };
    return retry(attempt, {
      retries: this.setting("retries", options),
      budgetMs: Number.POSITIVE_INFINITY,
      pauseMs: 400,
      signal: options.signal,
      beforeRetry: ({ retryAfterMs = 0 }) => (isRepeatable || !inDoubt) && retryAfterMs <= MAX_RETRY_AFTER_MS,
    });
  }

  async #exchange(call: Call, body: string | undefined, options: RequestOptions): Promise<Exchange> {
    const headers = await this.#headersOf(call, options);
    const own = new AbortController();
    const signal = options.signal ? AbortSignal.any([options.signal, own.signal]) : own.signal;
    const wait = async <T>(work: Promise<T>, ms = this.setting("timeoutMs", options)): Promise<T> => {
      const timer = setTimeout(() => own.abort(new Error("it does not answer")), Math.min(ms, MAX_TIMER_MS));
      try {
        return await work;
      } catch (cause) {
        options.signal?.throwIfAborted();
        throw this.#unreachable(own.signal.reason ?? cause);
      } finally {
        clearTimeout(timer);
      }
    };
    // A browser's `fetch` refuses to be called as a method of another object.
    const { fetch = globalThis.fetch } = this.#options;
    const sent = fetch(this.url + call.path + queryOf(call), { method: call.method, headers, body, signal });
    const response = await wait(sent, options.timeoutMs ?? call.timeoutMs);

    const { ok, status } = response;
    const retryAfterMs = parseRetryAfter(response.headers.get("retry-after"));
    const notBelay = (): ApiError =>
      new ApiError("unreachable", `${this.url} does not answer as Belay does (HTTP ${status})`, {
        status,
        retryAfterMs,
      });
    const json = async <T>(): Promise<T> => {
      const text = await wait(response.text());
      try {
        // The service's own types say what each route gives.
        return decodeJson(text) as T;
      } catch {
        throw notBelay();
      }
    };
    if (!ok) throw errorIn(await json(), { status, retryAfterMs }) ?? notBelay();
    return { response, wait, json, notBelay, close: () => own.abort() };
  }

  async #headersOf(call: Call, options: RequestOptions): Promise<Record<string, string>> {
    const { apiKey } = this.#options;
    const key = (typeof apiKey === "function" ? await apiKey() : apiKey)?.trim();
    if (key && /[^!-~]/.test(key)) throw badArgument("apiKey has a space or another character that no key has");
    const given = [
      { ...(key && { authorization: `Bearer ${key}` }), ...(call.body && { "content-type": "application/json" }) },
      call.headers,
      this.#options.headers,
      options.headers,
    ];
    const headers: Record<string, string> = {};
    for (const [name, value] of given.flatMap((each) => Object.entries(each ?? {}))) {
      // `fetch` would fail as it does in an outage, and quote the value, which may be a secret.
      if (/[^\t -~]/.test(value)) throw badArgument(`the header ${name} may have only printable ASCII characters`);
      headers[name.toLowerCase()] = value;
    }
    return headers;
  }

  #unreachable(cause: unknown): ApiError {
    // Node's `fetch` says only "fetch failed", and keeps the reason in its cause.
    const reason: unknown = Object(cause).cause ?? cause;
    const why = Object(reason).code === "ECONNREFUSED" ? "nothing is listening there" : messageOf(reason);
    const page = pageAddress()?.origin;
    // A browser does not tell a page that its origin was refused.
    const hint = page && page !== new URL(this.url).origin ? `. If it is up, check that cors.origins has ${page}` : "";
    return new ApiError("unreachable", `cannot reach ${this.url}: ${why}${hint}`, { cause });
  }
}

function pageAddress(): { href: string; origin: string } | undefined {
  return Reflect.get(globalThis, "location");
}

function baseOf(url: string): string {
  const page = /^[./]/.test(url) ? pageAddress()?.href : undefined;
  const address = URL.canParse(url, page) ? new URL(url, page) : undefined;
  if (!address || !/^https?:$/.test(address.protocol)) throw badArgument("url should look like http://127.0.0.1:8787");
  return address.origin + address.pathname.replace(/(\/api\/v1)?\/*$/, "");
}

function queryOf({ query = {} }: Call): string {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) if (value !== undefined) search.set(name, String(value));
  return search.size > 0 ? `?${search}` : "";
}
