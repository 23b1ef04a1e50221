import { Readable } from "node:stream";
import type { ReadableStream as NodeReadableStream } from "node:stream/web";
import Anthropic, { APIError } from "@anthropic-ai/sdk";
import { MAX_TIMER_MS } from "../../util/abort.ts";
import type { Endpoint, Transport } from "../endpoint.ts";
import type { Protocol } from "../protocol.ts";
import { providerError } from "../provider-error.ts";
import { readMessage } from "./read-message.ts";
import { messagesRequest } from "./request.ts";

/**
 * The Messages API, through Anthropic's SDK. The SDK is given each body as bytes, and hands the stream back unread,
 * because its JSON would round long integers, and would encode a whole thread again at each step.
 */
export function messagesApi(endpoint: Endpoint): { protocol: Protocol; transport: Transport } {
  const { baseUrl, query, headers } = endpoint.address;
  const client = new Anthropic({
    baseURL: baseUrl,
    // Without a key of its own, the SDK would look for one in the environment and in files. This one is never sent.
    apiKey: "unused",
    // Belay retries, times out, logs and traces in the same way for every provider.
    maxRetries: 0,
    timeout: MAX_TIMER_MS,
    streamIdleTimeout: null,
    logLevel: "off",
    openTelemetry: false,
    async fetch(url, init = {}) {
      // The SDK adds headers from ANTHROPIC_CUSTOM_HEADERS, which were not given for this address.
      const version = new Headers(init.headers).get("anthropic-version") ?? "";
      const response = await endpoint.request(new URL(String(url)), {
        method: "POST",
        headers: { "anthropic-version": version, ...headers, "content-type": "application/json" },
        body: init.body instanceof Uint8Array ? [init.body] : undefined,
        signal: init.signal ?? undefined,
      });
      return new Response(webStreamOf(response.body), response);
    },
  });

  async function transport(path: string, json: Uint8Array[], signal: AbortSignal): Promise<Readable> {
    try {
      const { body } = await client
        .post(path + query, { body: Buffer.concat(json), signal, stream: true })
        .asResponse();
      return body ? Readable.fromWeb(body as NodeReadableStream) : Readable.from([]);
    } catch (error) {
      if (!(error instanceof APIError)) throw error;
      if (error.status === undefined) throw error.cause ?? error;
      throw providerError(error.error ?? error.message, error.status, Object.fromEntries(error.headers ?? []));
    }
  }

  return { protocol: { ...messagesRequest, reader: readMessage }, transport };
}

/** On Node 20, `Readable.toWeb` throws an uncaught error if data comes after the stream was cancelled. */
function webStreamOf(body: Readable): ReadableStream<Uint8Array> {
  const chunks = body[Symbol.asyncIterator]();
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: () => void body.destroy(),
  });
}
