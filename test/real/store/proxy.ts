import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { onTestFinished } from "vitest";

/** A TCP proxy on loopback in front of the PostgreSQL server of `target`. It is closed after the test. */
export async function startProxy(target: string) {
  const url = new URL(target);
  const sockets = new Set<Socket>();
  const proxy = {
    url: "",
    /** Where new connections go. */
    port: Number(url.port),
    /** While this is set, nothing passes in either direction, not even that a connection has been closed. */
    isSilent: false,
  };
  const server = createServer({ allowHalfOpen: true }, (near) => {
    const far = connect(proxy.port, "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.on("data", (bytes) => proxy.isSilent || to.write(bytes));
      for (const event of ["end", "error"]) from.on(event, () => proxy.isSilent || to.end());
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  url.port = String((server.address() as AddressInfo).port);
  proxy.url = url.href;
  return proxy;
}
