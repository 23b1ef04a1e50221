import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { onTestFinished } from "vitest";

/** An HTTP server on loopback that can be stopped and started again on its port. It ends with the test. */
export async function listen(handler: RequestListener, host = "127.0.0.1") {
  const sockets = new Set<Socket>();
  const http = createServer(handler).on("connection", (socket) => {
    sockets.add(socket.on("close", () => sockets.delete(socket)));
  });
  let port = 0;
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  const start = async () => {
    await once(http.listen(port, host), "listening");
    port = (http.address() as AddressInfo).port;
  };
  const stop = () => {
    cut();
    return new Promise<void>((resolve) => http.close(() => resolve()));
  };
  await start();
  onTestFinished(stop);
  return { http, url: `http://${host}:${port}`, port, start, stop, cut };
}
