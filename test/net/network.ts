import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { connect, createServer, type Server, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

export const certificate = (name: string) => fileURLToPath(new URL(`certificates/${name}`, import.meta.url));

export const TRUSTING = { caFile: certificate("ca.crt") };
export const MUTUAL = { ...TRUSTING, certFile: certificate("client.crt"), keyFile: certificate("client.key") };

async function start(server: Server) {
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => sockets.add(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    cut();
    server.close();
  });
  return { port: server.address().port as number, cut };
}

function join(near: Socket, port: number | string) {
  const far = connect(Number(port), "127.0.0.1");
  for (const [from, to] of [
    [near, far],
    [far, near],
  ]) {
    from.on("error", () => {}).on("close", () => to.destroySoon());
    from.pipe(to);
  }
  return far;
}

const withPort = (url: string, port: number) => url.replace(/:\d+/, `:${port}`);

/** Puts TLS in front of the loopback server at `url`, and gives the new URL. */
export async function behindTls(url: string, { name = "server", requestCert = false, protocol = "http/1.1" } = {}) {
  const [cert, key, ca] = [`${name}.crt`, `${name}.key`, "ca.crt"].map((file) => readFileSync(certificate(file)));
  const server = createTlsServer({ cert, key, ca, requestCert, ALPNProtocols: [protocol] }, (socket) =>
    join(socket, new URL(url).port),
  );
  return withPort(url, (await start(server)).port).replace(/^(http|ws)/, "$1s");
}

/** A proxy that makes tunnels to ports on loopback, whatever host is asked for. Set `refusal` to a status to refuse them. */
export async function tunnelProxy({ login = "" } = {}) {
  const state = { tunnels: [] as string[], refusal: 0 };
  const server = createHttpServer().on("connect", ({ url, headers }, socket: Socket) => {
    const isKnown = !login || headers["proxy-authorization"] === `Basic ${btoa(login)}`;
    const refusal = isKnown ? state.refusal : 407;
    if (refusal) return socket.end(`HTTP/1.1 ${refusal} No\r\ncontent-length: 0\r\n\r\n`);
    state.tunnels.push(url);
    join(socket, url.split(":").at(-1)).once("connect", () => socket.write("HTTP/1.1 200 OK\r\n\r\n"));
  });
  const { port, cut } = await start(server);
  return Object.assign(state, { url: `http://127.0.0.1:${port}`, cut });
}

/** Stands in front of the loopback server at `url` as a NAT does. After `forget`, open connections carry nothing. */
export async function nat(url: string) {
  const links: Socket[][] = [];
  const { port } = await start(createServer((socket) => links.push([socket, join(socket, new URL(url).port)])));
  const forget = () => {
    for (const socket of links.flat()) socket.unpipe();
  };
  const countOpen = () => links.filter(([client]) => !client.destroyed).length;
  return { url: withPort(url, port), forget, countOpen };
}
