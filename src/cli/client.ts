import { createServer, type RequestListener } from "node:http";
import { type Duplex, duplexPair, type Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { createParser } from "eventsource-parser";
import { BelayError } from "../core/errors.ts";
import type { RunEvent } from "../core/events.ts";
import { HttpClient } from "../net/http-client.ts";
import type { NetworkError } from "../net/network-error.ts";
import type { HttpResponse } from "../net/response.ts";
import type { Replies } from "../server/replies.ts";
import { Deadline, MAX_TIMER_MS } from "../util/abort.ts";
import { type JsonObject, parseObject } from "../util/json.ts";
import { decodeJson, encodeJson } from "../util/json-text.ts";
import { retry } from "../util/retry.ts";

/** The service writes a keep-alive line every 10 s, so a longer silence than this means a dead connection. */
const SILENCE_MS = 60_000;
const RECONNECT = { retries: 100, budgetMs: 60_000, pauseMs: 250 };

/** A run's event, or a notice that the connection was lost and the client is reconnecting. */
export type StreamEvent = RunEvent | { type: "reconnecting" };

interface SendOptions {
  accept?: string;
  /** Headers that stand in for the API key. */
  credentials?: Record<string, string>;
  /** Set if the reply comes only when a run has ended, which may take any time. */
  waitsForRun?: boolean;
}

/** Which service a command is for: the one at `url`, or else the project's. */
export interface ServiceFlags {
  dir: string;
  url?: string;
}

/** The flags with which a further command reaches the same service. */
export function flagsOf({ url, dir }: ServiceFlags): string {
  return url !== undefined ? ` --url ${url}` : dir === "." ? "" : ` --dir ${JSON.stringify(dir)}`;
}

/** The HTTP API, as the commands use it. */
export class Client {
  private constructor(
    readonly base: string,
    private readonly key: string | undefined,
    private readonly http: HttpClient,
  ) {
    if (key && /[^!-~]/.test(key)) {
      throw new BelayError("invalid_request", "BELAY_API_KEY has a space or another character that no key has");
    }
  }

  static at(address: string, key: string | undefined): Client {
    const written = address.includes("://") ? address : `http://${address}`;
    if (!URL.canParse(written) || !/^https?:/i.test(written)) {
      throw new BelayError("invalid_request", "--url should look like http://127.0.0.1:8787");
    }
    const { origin, pathname } = new URL(written);
    return new Client(
      origin + pathname.replace(/(\/api\/v1)?\/*$/, ""),
      key,
      new HttpClient({ connectTimeoutMs: SILENCE_MS }),
    );
  }

  /** Connects to a service in this process through memory, so that no port is open for anyone else to reach. */
  static inProcess(handler: RequestListener, key: string | undefined): Client {
    const server = createServer(handler);
    const createConnection = (): Duplex => {
      const [near, far] = duplexPair();
      server.emit("connection", far);
      return near;
    };
    return new Client("http://localhost", key, new HttpClient({ connectTimeoutMs: SILENCE_MS, createConnection }));
  }

  /** Gets `path`, or posts `json` to it. */
  async json<T>(path: string, json?: JsonObject, options?: SendOptions): Promise<T> {
    return this.#jsonOf(await this.#send(path, encodeJson(json), options));
  }

  /** Posts exactly this text, as a trigger's sender would. `credentials` has its signature or its secret. */
  async postSigned<T>(path: string, body: string, credentials: Record<string, string>): Promise<T> {
    return this.#jsonOf(await this.#send(path, body, { credentials }));
  }

  async #jsonOf<T>(response: HttpResponse): Promise<T> {
    const body = parseObject(await text(response.body));
    if (body) return body as T;
    throw this.#notBelay();
  }

  async file(path: string, accept?: string): Promise<Readable> {
    return (await this.#send(path, undefined, { accept })).body;
  }

  cancel(threadId: string, runId?: string): Promise<Replies["Cancellation"]> {
    return this.json(`/threads/${encodeURIComponent(threadId)}/cancel`, { runId });
  }

  /** Starts or resumes a run, and gives its id as soon as it is accepted. */
  async run(path: string, body: JsonObject): Promise<{ runId: string; events: AsyncGenerator<StreamEvent> }> {
    const response = await this.#send(path, encodeJson({ ...body, stream: true }));
    const runId = response.headers["x-run-id"];
    if (typeof runId !== "string") throw this.#notBelay();
    return { runId, events: this.#follow(runId, response) };
  }

  /** A run outlives its connection, and even its service's process, so the client reconnects if the stream is cut. */
  async *#follow(runId: string, first: HttpResponse): AsyncGenerator<StreamEvent> {
    let after = 0;
    for (let response = first; ; ) {
      for await (const event of eventsIn(response)) {
        after = event.seq ?? after;
        yield event;
        if (event.type === "run.finished") return;
      }
      yield { type: "reconnecting" };
      await sleep(RECONNECT.pauseMs);
      response = await retry(() => this.#send(`/runs/${runId}/events?after=${after}`), RECONNECT);
    }
  }

  async #send(path: string, body?: string, options: SendOptions = {}): Promise<HttpResponse> {
    const { accept, credentials, waitsForRun } = options;
    const headers = {
      "content-type": "application/json",
      ...(accept && { accept }),
      ...(this.key && { authorization: `Bearer ${this.key}` }),
      ...credentials,
    };
    const silence = new Deadline(waitsForRun ? MAX_TIMER_MS : SILENCE_MS, () => new Error("it does not answer"));
    const request = { method: body ? "POST" : "GET", headers, body, signal: silence.signal };
    const response = await this.http
      .request(new URL(`${this.base}/api/v1${path}`), request)
      .finally(() => silence.release())
      .catch((cause: NetworkError) => {
        const why = cause.code === "ECONNREFUSED" ? "nothing is listening there" : cause.message;
        throw new BelayError("invalid_request", `cannot reach ${this.base}: ${why}`, { cause, retryable: true });
      });
    if (response.status === 200 || response.status === 202) return response;
    throw this.#refusal(response.status, parseObject(await text(response.body).catch(() => "")), options);
  }

  #refusal(status: number, problem: JsonObject | undefined, { credentials }: SendOptions): BelayError {
    const retryable = status === 429 || status >= 502;
    if (typeof problem?.detail !== "string") return this.#notBelay(status, retryable);
    if (status !== 401)
      return new BelayError(status === 404 ? "not_found" : "invalid_request", problem.detail, { retryable });
    if (credentials) return new BelayError("unauthenticated", problem.detail);
    const advice = this.key ? `${problem.detail}: check BELAY_API_KEY` : "put your API key or token in BELAY_API_KEY";
    return new BelayError("unauthenticated", advice);
  }

  #notBelay(status = 200, retryable = false): BelayError {
    return new BelayError("invalid_request", `${this.base} does not answer as Belay does (HTTP ${status})`, {
      retryable,
    });
  }
}

/** Ends without an error if the stream is cut, falls silent or reports one. The caller's next request shows what is wrong. */
async function* eventsIn({ body }: HttpResponse): AsyncGenerator<RunEvent> {
  const events: RunEvent[] = [];
  const parser = createParser({
    onEvent: ({ event, data }) => event === "error" || events.push(decodeJson(data) as RunEvent),
  });
  const silence = new Deadline(SILENCE_MS, () => body.destroy());
  try {
    for await (const chunk of body.setEncoding("utf8")) {
      silence.extend();
      parser.feed(chunk);
      yield* events.splice(0);
    }
  } catch {
    // The connection was cut.
  } finally {
    silence.release();
  }
}
