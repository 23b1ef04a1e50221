import { brotliCompressSync, constants, createGzip, gzipSync } from "node:zlib";
import { describe, expect, it } from "vitest";
import { behindTls, MUTUAL, tunnelProxy } from "../net/network.ts";
import { connect } from "./harness.ts";
import { faulty, NETWORK, rawServer, serve } from "./servers.ts";
import { said } from "./text-server.ts";

describe.each(NETWORK)("over %s", (kind) => {
  it("a call goes through a proxy and mutual TLS, and a write whose reply is lost there is unknown", async () => {
    const [server, proxy] = [await serve(kind), await tunnelProxy()];
    const url = await behindTls(server.entry.url, { requestCert: true });
    const { call } = connect({ ...server.entry, url, proxy: proxy.url, tls: MUTUAL });
    expect(await call("write", { text: "a" })).toMatchObject({ outcome: "ok", text: "write:a" });
    const lost = call("hang");
    await expect.poll(() => server.ran).toContain("hang");
    proxy.cut();
    expect((await lost).outcome).toBe("unknown");
    expect(server.ran).toEqual(["write", "hang"]);
  });

  it("a certificate that is not trusted is reported with the host and the setting", async () => {
    const { entry } = await serve(kind);
    const url = await behindTls(entry.url);
    const { names, status } = connect({ ...entry, url });
    await names();
    expect(status().reason).toContain(`the certificate of ${new URL(url).host} is not trusted; set "tls.caFile"`);
  });
});

it("a write whose tunnel the proxy refuses was not run", async () => {
  const [server, proxy] = [await serve("http"), await tunnelProxy()];
  const { tool, attempt } = connect({ ...server.entry, proxy: proxy.url });
  await tool("write");
  proxy.refusal = 502;
  expect(await attempt("write")).toMatchObject({ code: "tool_not_run", message: expect.stringContaining("HTTP 502") });
  expect(server.ran).toEqual([]);
});

it("the token endpoint is reached as its server is", async () => {
  const [{ entry }, proxy] = [await faulty({ tools: { write: { run: () => "" } }, auth: true }), await tunnelProxy()];
  const tokenUrl = await behindTls(entry.auth.tokenUrl);
  const { call } = connect({ ...entry, auth: { ...entry.auth, tokenUrl }, proxy: proxy.url, tls: MUTUAL });
  expect((await call("write")).outcome).toBe("ok");
  expect(proxy.tunnels[0]).toBe(new URL(tokenUrl).host);
});

describe("a compressed reply", () => {
  const packed = (coding, bytes) => (message, response) =>
    response.writeHead(200, { "content-type": "application/json", "content-encoding": coding }).end(bytes(message));

  it.each([
    ["gzip", gzipSync],
    ["br", brotliCompressSync],
  ])("is read in %s", async (coding, pack) => {
    const { entry } = await rawServer({ "tools/call": packed(coding, ({ id }) => pack(said(id, "small"))) });
    expect((await connect(entry).call("write")).text).toBe("small");
  });

  it("is read from a stream of events that stays open", async () => {
    const { entry } = await rawServer({
      "tools/call"({ id }, response) {
        const gzip = createGzip({ flush: constants.Z_SYNC_FLUSH });
        gzip.pipe(response.writeHead(200, { "content-type": "text/event-stream", "content-encoding": "gzip" }));
        gzip.write(`data: ${said(id, "streamed")}\n\n`);
      },
    });
    expect((await connect(entry).call("write")).text).toBe("streamed");
  });
});

it("a balancer's cookies are sent back, each only with the credential that got it", async () => {
  const { entry } = await rawServer({
    "notifications/initialized"(_message, response, { headers }) {
      response.writeHead(202, { "set-cookie": ["lane=1; Path=/", `for=${headers.authorization.slice(7)}`] }).end();
    },
    "tools/call": (_message, _response, { headers }) => ({ content: [{ type: "text", text: headers.cookie }] }),
  });
  const { call } = connect({ ...entry, auth: { type: "bearer", token: "shared", perTenant: { a: { token: "own" } } } });
  await call("write", {}, { tenant: "a" });
  expect((await call("write")).text).toBe("lane=1; for=shared");
  expect((await call("write", {}, { tenant: "a" })).text).toBe("lane=1; for=own");
});
