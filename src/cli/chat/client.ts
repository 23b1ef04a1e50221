import http, { type IncomingMessage, type RequestListener } from "node:http";
import https from "node:https";
import { duplexPair } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { createParser } from "eventsource-parser";
import { BelayError, messageOf } from "../../core/errors.ts";
import type { RunEvent } from "../../core/events.ts";
import { Deadline } from "../../util/abort.ts";
import { type JsonObject, parseObject } from "../../util/json.ts";
import { decodeJson, encodeJson } from "../../util/json-text.ts";
import { retry } from "../../util/retry.ts";

/** The service writes a keep-alive line every 10 s, so a longer silence than this means a dead connection. */
const SILENCE_MS = 60_000;
const REJOIN = { retries: 100, budgetMs: 60_000, pauseMs: 250 };

/** A run's events, and between them word that the connection was lost and is being made again. */
export type Happening = RunEvent | { type: "reconnecting" };

/** The HTTP API, as `belay chat` uses it. */
export class Client {
  private constructor(
    private readonly base: string,
    private readonly key: string | undefined,
    private readonly options: http.RequestOptions,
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
    return new Client(origin + pathname.replace(/(\/api\/v1)?\/*$/, ""), key, { agent: false });
  }

  /** Speaks to a service in this process through memory, so that there is no port for anyone else to reach. */
  static within(handler: RequestListener, key: string | undefined): Client {
    const server = http.createServer(handler);
    return new Client("http://localhost", key, {
      createConnection() {
        const [near, far] = duplexPair();
        server.emit("connection", far);
        return near;
      },
    });
  }

  /** Gets `path`, or posts `json` to it. */
  async ask<T>(path: string, json?: JsonObject): Promise<T> {
    const body = parseObject(await text(await this.#send(path, json)));
    if (body) return body as T;
    throw this.#notBelay();
  }

  async cancel(threadId: string, runId?: string): Promise<void> {
    await text(await this.#send(`/threads/${encodeURIComponent(threadId)}/cancel`, { runId }));
  }

  /** Starts or resumes a run, and gives its id as soon as it is accepted. */
  async run(path: string, body: JsonObject): Promise<{ runId: string; events: AsyncGenerator<Happening> }> {
    const response = await this.#send(path, { ...body, stream: true });
    const runId = response.headers["x-run-id"];
    if (typeof runId !== "string") throw this.#notBelay();
    return { runId, events: this.#follow(runId, response) };
  }

  /** A run outlives its connection, and even its service's process, so a stream that is cut is taken up again. */
  async *#follow(runId: string, first: IncomingMessage): AsyncGenerator<Happening> {
    let after = 0;
    for (let response = first; ; ) {
      for await (const event of eventsIn(response)) {
        after = event.seq ?? after;
        yield event;
        if (event.type === "run.finished") return;
      }
      yield { type: "reconnecting" };
      await sleep(REJOIN.pauseMs);
      response = await retry(() => this.#send(`/runs/${runId}/events?after=${after}`), REJOIN);
    }
  }

  async #send(path: string, body?: JsonObject): Promise<IncomingMessage> {
    const url = new URL(`${this.base}/api/v1${path}`);
    const headers = { "content-type": "application/json", ...(this.key && { authorization: `Bearer ${this.key}` }) };
    const { request } = url.protocol === "https:" ? https : http;
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const outgoing = request(url, { ...this.options, method: body ? "POST" : "GET", headers }, resolve);
      const silence = setTimeout(() => outgoing.destroy(new Error("it does not answer")), SILENCE_MS);
      outgoing.on("error", reject).on("response", () => clearTimeout(silence));
      outgoing.end(encodeJson(body));
    }).catch((cause: NodeJS.ErrnoException) => {
      const why = cause.code === "ECONNREFUSED" ? "nothing is listening there" : messageOf(cause);
      throw new BelayError("invalid_request", `cannot reach ${this.base}: ${why}`, { cause, retryable: true });
    });
    if (response.statusCode === 200) return response;
    throw this.#refusal(response.statusCode ?? 0, parseObject(await text(response).catch(() => "")));
  }

  #refusal(status: number, problem: JsonObject | undefined): BelayError {
    const retryable = status === 429 || status >= 502;
    if (typeof problem?.detail !== "string") return this.#notBelay(status, retryable);
    if (status !== 401)
      return new BelayError(status === 404 ? "not_found" : "invalid_request", problem.detail, { retryable });
    const advice = this.key ? `${problem.detail}: check BELAY_API_KEY` : "put your API key or token in BELAY_API_KEY";
    return new BelayError("unauthenticated", advice);
  }

  #notBelay(status = 200, retryable = false): BelayError {
    return new BelayError("invalid_request", `${this.base} does not answer as Belay does (HTTP ${status})`, {
      retryable,
    });
  }
}

/** Ends with the stream, also if that is cut, falls silent or reports an error: asking again tells what is wrong. */
async function* eventsIn(response: IncomingMessage): AsyncGenerator<RunEvent> {
  const events: RunEvent[] = [];
  const parser = createParser({
    onEvent: ({ event, data }) => event === "error" || events.push(decodeJson(data) as RunEvent),
  });
  const silence = new Deadline(SILENCE_MS, () => response.destroy());
  try {
    for await (const chunk of response.setEncoding("utf8")) {
      silence.extend();
      parser.feed(chunk);
      yield* events.splice(0);
    }
  } catch {
    // Cut.
  } finally {
    silence.release();
  }
}
