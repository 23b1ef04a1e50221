import type { Socket } from "node:net";
import { WebSocket } from "ws";
import { untilAborted, waitAtMost } from "../../util/abort.ts";
import { encodeJson } from "../../util/json-text.ts";
import { Failure, tooLarge } from "../failure.ts";
import { clientFor, headersOf, unreachable, urlOf } from "./http.ts";
import { failureOf } from "./http-status.ts";
import { deliver } from "./messages.ts";
import type { OpenTransport, TransportSettings } from "./transport.ts";

/** Pings keep proxies from ending a silent connection, and reveal one that is dead. */
const PING_MS = 25_000;

export const openWebSocket: OpenTransport = async (settings, events, opening) => {
  const { maxMessageBytes, secrets } = settings;
  const url = urlOf(settings);
  const headers = await headersOf(settings);
  const connection = await connect(settings, url);
  // The subprotocol is offered as a plain header, since `ws` would otherwise refuse a server that does not confirm it.
  const socket = new WebSocket(url, {
    headers: { "sec-websocket-protocol": "mcp", ...headers },
    maxPayload: maxMessageBytes,
    ...(connection && { createConnection: () => connection }),
  });
  socket.once("upgrade", (response) => delete response.headers["sec-websocket-protocol"]);
  const opened = new Promise((resolve, reject) => {
    socket.once("open", resolve);
    socket.on("error", (error) => reject(unreachable(url, error)));
    socket.once("unexpected-response", (_request, body) => {
      const headers = Object.fromEntries(Object.entries(body.headers).map(([name, value]) => [name, String(value)]));
      void failureOf({ status: body.statusCode ?? 0, headers, body }, settings).then(reject);
    });
  });
  socket.on("message", (data) => deliver(data.toString(), settings, events));
  await untilAborted(opened, opening).catch((error: unknown) => {
    socket.terminate();
    throw error;
  });

  const pings = setInterval(() => socket.ping(), PING_MS).unref();
  socket.on("error", ({ code }: NodeJS.ErrnoException) => {
    if (code === "WS_ERR_UNSUPPORTED_MESSAGE_LENGTH") events.closed(tooLarge(maxMessageBytes));
  });
  const closed = new Promise<void>((resolve) => {
    socket.once("close", (code, reason) => {
      clearInterval(pings);
      const why = `${code} ${secrets.quote(reason.toString())}`.trim();
      events.closed(new Failure("cut", `closed the connection (${why})`));
      resolve();
    });
  });
  return {
    async send(message) {
      if (socket.readyState !== WebSocket.OPEN) throw new Failure("unreachable", "has closed the connection");
      socket.send(encodeJson(message));
    },
    async close() {
      socket.close(1000);
      await waitAtMost(closed, 500);
      socket.terminate();
    },
  };
};

/** Opens the socket for an entry that has `proxy` or `tls`. For any other, `ws` opens its own. */
async function connect({ entry }: TransportSettings, url: URL): Promise<Socket | undefined> {
  if (!entry.proxy && !entry.tls) return undefined;
  const origin = new URL(url.origin.replace(/^ws/, "http"));
  return clientFor(entry)
    .connect(origin)
    .catch((error: Error) => Promise.reject(unreachable(url, error)));
}
