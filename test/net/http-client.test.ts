import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { globalAgent } from "node:https";
import {
  type AddressInfo,
  createServer as createTcpServer,
  type LookupFunction,
  type Server,
  type Socket,
} from "node:net";
import { duplexPair } from "node:stream";
import { text } from "node:stream/consumers";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { HttpClient, type HttpClientOptions } from "../../src/net/http-client.ts";
import { readBody } from "../../src/net/response.ts";

const clientWith = (options: Partial<HttpClientOptions> = {}) =>
  new HttpClient({ connectTimeoutMs: 10_000, keepAliveMs: 10_000, ...options });

async function listen(server: Server) {
  const sockets: Socket[] = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return { url: new URL(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`), sockets, server };
}

const serve = (handler: RequestListener) => listen(createServer(handler));

const toLoopback: LookupFunction = (_host, { all }, done) =>
  all ? done(null, [{ address: "127.0.0.1", family: 4 }]) : done(null, "127.0.0.1", 4);

describe("a request", () => {
  it("carries its method, path, headers and body, and the user named in its URL", async () => {
    const { url } = await serve(async (req, res) => {
      res.writeEarlyHints({ link: "</a>; rel=preload" });
      res.writeHead(418, { "X-Twice": ["first", "second"] });
      res.end(JSON.stringify([req.method, req.url, req.headers.team, req.headers.authorization, await text(req)]));
    });
    const target = new URL(`http://ann:p%40ss@${url.host}/a?b=1#c`);
    const response = await clientWith().request(target, { method: "POST", headers: { team: "ops" }, body: "é" });
    expect(response).toMatchObject({ status: 418, headers: { "x-twice": "first" } });
    expect(JSON.parse(await text(response.body))).toEqual(["POST", "/a?b=1", "ops", `Basic ${btoa("ann:p@ss")}`, "é"]);
  });

  it("does not follow a redirect", async () => {
    const { url } = await serve((_req, res) => res.writeHead(307, { location: "/elsewhere" }).end());
    expect(await clientWith().request(url)).toMatchObject({ status: 307, headers: { location: "/elsewhere" } });
  });

  it("reuses a connection, unless it asks for a new one or the client keeps none", async () => {
    const { url } = await serve((req, res) => res.end(String(req.socket.remotePort)));
    const portOf = async (client: HttpClient, newConnection = false) => {
      const port = await text((await client.request(url, { newConnection })).body);
      await new Promise(setImmediate);
      return port;
    };
    const [pooled, unpooled] = [clientWith(), clientWith({ keepAliveMs: undefined })];
    const kept = await portOf(pooled);
    const others = [
      await portOf(pooled, true),
      await portOf(pooled, true),
      await portOf(unpooled),
      await portOf(unpooled),
    ];
    expect(new Set([kept, ...others]).size).toBe(5);
    expect(await portOf(pooled)).toBe(kept);
  });

  it("connects to the address that `lookup` gives", async () => {
    const { url } = await serve((req, res) => res.end(req.headers.host));
    const response = await clientWith({ lookup: toLoopback }).request(new URL(`http://localhost:${url.port}`));
    expect(await text(response.body)).toBe(`localhost:${url.port}`);
  });

  it("goes through Node's proxy only if both Node and the client were told to", async () => {
    const [proxy, { url }] = [
      await serve((req, res) => res.end(req.url)),
      await serve((_req, res) => res.end("direct")),
    ];
    const ask = async (useNodeProxy: boolean) => text((await clientWith({ useNodeProxy }).request(url)).body);
    vi.stubEnv("http_proxy", proxy.url.href).stubEnv("https_proxy", proxy.url.href).stubEnv("no_proxy", "");
    onTestFinished(() => {
      vi.unstubAllEnvs();
      delete globalAgent.options.proxyEnv;
    });
    expect(await ask(true)).toBe("direct");
    // This is what NODE_USE_ENV_PROXY does, on the versions of Node that have it.
    globalAgent.options.proxyEnv = process.env;
    expect([await ask(true), await ask(false)]).toEqual([url.href, "direct"]);

    const tunnel = once(proxy.server, "connect").then(([req, socket]) => socket.destroy() && req.url);
    const secure = clientWith({ useNodeProxy: true }).request(new URL(`https://${url.host}`));
    await expect(secure).rejects.toMatchObject({ wasSent: false });
    expect(await tunnel).toBe(url.host);
  });

  it("reaches a server in this process through `createConnection`", async () => {
    const server = createServer((req, res) => res.end(req.url));
    const createConnection = () => {
      const [near, far] = duplexPair();
      server.emit("connection", far);
      return near;
    };
    const client = clientWith({ createConnection, keepAliveMs: undefined });
    for (const path of ["/a", "/b"]) {
      expect(await text((await client.request(new URL(path, "http://localhost"))).body)).toBe(path);
    }
  });
});

describe("a failure", () => {
  it("says that a refused request was not sent", async () => {
    const { url, server } = await serve(() => {});
    await once(server.close(), "close");
    await expect(clientWith().request(url)).rejects.toMatchObject({ wasSent: false, code: "ECONNREFUSED" });
  });

  it("says that a request was not sent if `lookup` refuses, and keeps the reason", async () => {
    const cause = new Error("not allowed");
    const client = clientWith({ lookup: (_host, _options, done) => done(cause, []) });
    await expect(client.request(new URL("http://localhost"))).rejects.toMatchObject({ wasSent: false, cause });
  });

  it("says that a request was not sent if TLS never starts", async () => {
    const { url } = await listen(createTcpServer());
    const request = clientWith({ connectTimeoutMs: 50 }).request(new URL(`https://${url.host}`));
    await expect(request).rejects.toMatchObject({ wasSent: false, code: "ETIMEDOUT" });
  });

  it("says that a request with a bad header or scheme was not sent", async () => {
    const { url, sockets } = await serve(() => {});
    const invalid = { name: "NetworkError", wasSent: false, code: "EINVAL" };
    await expect(clientWith().request(url, { headers: { team: "a\nb" } })).rejects.toMatchObject(invalid);
    await expect(clientWith().request(new URL(`ws://${url.host}`))).rejects.toMatchObject(invalid);
    expect(sockets).toEqual([]);
  });

  it.each(["GET", "POST"])(
    "says that a %s whose connection was cut was sent, and sends it only once",
    async (method) => {
      let cuts = 0;
      const { url } = await serve((req, res) => (req.url === "/cut" && ++cuts ? req.socket.destroy() : res.end()));
      const client = clientWith();
      await text((await client.request(url)).body);
      await new Promise(setImmediate);
      const request = client.request(new URL("/cut", url), { method });
      await expect(request).rejects.toMatchObject({ wasSent: true, code: "ECONNRESET" });
      await text((await client.request(url)).body);
      expect(cuts).toBe(1);
    },
  );

  it.each([false, true])("fails a body that breaks off (new connection: %s)", async (newConnection) => {
    const { url, sockets } = await serve((_req, res) => res.write("half"));
    const response = await clientWith().request(url, { newConnection });
    sockets[0]?.destroy();
    await expect(readBody(response, 100)).rejects.toMatchObject({ name: "NetworkError", wasSent: true });
  });
});

describe("an abort", () => {
  it("keeps a request that is still connecting from ever leaving", async () => {
    const { url, sockets } = await serve(() => {});
    const stop = new AbortController();
    const request = clientWith().request(url, { method: "POST", body: "write", signal: stop.signal });
    stop.abort(new Error("enough"));
    await expect(request).rejects.toMatchObject({ wasSent: false, message: "enough" });
    await vi.waitFor(() => expect(sockets[0]?.closed).toBe(true));
    expect(sockets[0]?.bytesRead).toBe(0);
  });

  it("closes the connection of a request that has left", async () => {
    const stop = new AbortController();
    const { url, sockets } = await serve(() => stop.abort());
    await expect(clientWith().request(url, { signal: stop.signal })).rejects.toMatchObject({ wasSent: true });
    await vi.waitFor(() => expect(sockets[0]?.closed).toBe(true));
  });

  it("ends the reading of a body", async () => {
    const { url } = await serve((_req, res) => res.write("half"));
    const stop = new AbortController();
    const response = await clientWith().request(url, { signal: stop.signal });
    stop.abort(new Error("enough"));
    await expect(text(response.body)).rejects.toMatchObject({ wasSent: true, message: "enough" });
  });
});

describe("a body", () => {
  it.each([
    ["gzip", gzipSync],
    ["deflate", deflateSync],
    ["br", brotliCompressSync],
  ])("is decompressed from %s, up to the limit", async (encoding, compress) => {
    const { url } = await serve((req, res) =>
      res.writeHead(200, { "content-encoding": encoding }).end(req.url === "/empty" ? "" : compress("x".repeat(1000))),
    );
    const read = async (path: string, maxBytes: number) =>
      readBody(await clientWith().request(new URL(path, url)), maxBytes);
    expect(await read("/", 1000)).toEqual({ bytes: Buffer.alloc(1000, "x"), truncated: false });
    expect(await read("/", 999)).toEqual({ bytes: Buffer.alloc(999, "x"), truncated: true });
    expect(await read("/empty", 1000)).toEqual({ bytes: Buffer.alloc(0), truncated: false });
  });

  it("has its connection closed once it passes the limit", async () => {
    const { url, sockets } = await serve((_req, res) => res.write("x".repeat(100)));
    expect(await readBody(await clientWith().request(url), 10)).toMatchObject({ truncated: true });
    await vi.waitFor(() => expect(sockets[0]?.closed).toBe(true));
  });

  it.each([
    ["a length", 65_536, "content-length: 65536\r\n"],
    ["a length", 300_000, "content-length: 300000\r\n"],
    ["no length", 65_536, ""],
    ["no length", 300_000, ""],
  ])(
    "with %s and %i bytes is whole for a reader that starts after the server has closed",
    async (_name, size, header) => {
      const reply = `HTTP/1.1 200 OK\r\nconnection: close\r\n${header}\r\n${"x".repeat(size)}`;
      const { url, sockets } = await listen(createTcpServer((socket) => socket.once("data", () => socket.end(reply))));
      const response = await clientWith().request(url);
      await vi.waitFor(() => expect(sockets[0]?.writableFinished && response.body.readableLength >= 65_536).toBe(true));
      expect((await text(response.body)).length).toBe(size);
    },
  );
});
