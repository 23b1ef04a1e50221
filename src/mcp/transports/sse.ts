import { setMaxListeners } from "node:events";
import { isOk } from "../../net/response.ts";
import { untilAborted } from "../../util/abort.ts";
import { encodeJson } from "../../util/json-text.ts";
import { Failure } from "../failure.ts";
import { isEventStream, readEvents, request, urlOf } from "./http.ts";
import { failureOf } from "./http-status.ts";
import { deliver } from "./messages.ts";
import type { OpenTransport } from "./transport.ts";

/** The HTTP transport of revision 2024-11-05. The stream is the session, so the transport ends when it does. */
export const openSse: OpenTransport = async (settings, events, opening) => {
  const url = urlOf(settings);
  const closing = new AbortController();
  const { signal } = closing;
  setMaxListeners(0, signal);

  async function findEndpoint(): Promise<URL> {
    const stream = await request(settings, url, { method: "GET", headers: { accept: "text/event-stream" }, signal });
    if (!isOk(stream) || !isEventStream(stream)) throw await failureOf(stream, settings);
    const named = await new Promise<string>((resolve, reject) => {
      const end = (failure: Failure): void => {
        reject(failure);
        events.closed(failure);
      };
      readEvents(stream, settings.maxMessageBytes, {
        onEvent({ event = "message", data }) {
          if (event === "endpoint") resolve(data);
          else if (event === "message") deliver(data, settings, events);
        },
        onTooLarge: events.unreadable,
      }).then(() => end(new Failure("cut", "closed the connection")), end);
    });
    const endpoint = new URL(named, url);
    if (endpoint.origin !== url.origin)
      throw new Failure("refused", `wants its messages sent to ${endpoint.origin}, which is not its "url"`);
    return endpoint;
  }

  const endpoint = await untilAborted(findEndpoint(), opening).catch((error: unknown) => {
    closing.abort();
    throw error;
  });
  return {
    async send(message, { version, unrepeatable: newConnection }) {
      const headers = { "content-type": "application/json", ...(version && { "mcp-protocol-version": version }) };
      const body = encodeJson(message);
      const response = await request(settings, endpoint, { method: "POST", headers, body, signal, newConnection });
      if (!isOk(response)) throw await failureOf(response, settings, message);
      response.body.resume();
    },
    close: async () => closing.abort(),
  };
};
