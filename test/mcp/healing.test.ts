import { describe, expect, it, onTestFinished, vi } from "vitest";
import { listen } from "../listen.ts";
import { nat } from "../net/network.ts";
import { skip } from "./clock.ts";
import { connect } from "./harness.ts";
import { rawServer, serve } from "./servers.ts";

describe.each(["websocket", "sse"])("a half-open %s connection", (kind) => {
  async function forgotten(settings = {}) {
    const server = await serve(kind);
    const { url, forget, countOpen } = await nat(server.entry.url);
    const client = connect({ ...server.entry, url, ...settings });
    await client.names();
    // A NAT forgets only after minutes. By then the client has closed all but the connection that carries the replies.
    await expect.poll(countOpen).toBe(1);
    forget();
    return { ...client, server };
  }

  it("that has been idle is replaced before a write is sent", async () => {
    const { call, server } = await forgotten();
    skip(performance, 60_000);
    expect(await call("write")).toMatchObject({ outcome: "ok", attempts: 1 });
    expect(server.ran).toEqual(["write"]);
  });

  it("that swallows a read is replaced for the retry", async () => {
    const { call, status } = await forgotten({ timeoutMs: 700 });
    expect((await call("echo")).outcome).toBe("ok");
    expect(status().refreshes).toBe(1);
  });
});

it("an idle connection that answers is kept", async () => {
  const { call, names, status } = connect((await serve("websocket")).entry);
  await names();
  skip(performance, 60_000);
  expect((await call("write")).outcome).toBe("ok");
  expect(status().refreshes).toBe(0);
});

describe("an error with status 200", () => {
  /** Until the next handshake, everything gets the error. */
  async function lostSession(envelope) {
    let isLost = false;
    const ran = [];
    const unlessLost = (result) => (message, response) => {
      if (isLost) return response.end(JSON.stringify({ jsonrpc: "2.0", id: message.id, ...envelope }));
      if (message.method === "tools/call") ran.push(message.params.name);
      return result;
    };
    const tool = (name) => ({ name, annotations: { readOnlyHint: name === "read", destructiveHint: false } });
    const { entry } = await rawServer({
      "notifications/initialized"(_message, response) {
        isLost = false;
        response.writeHead(202).end();
      },
      "tools/list": unlessLost({ tools: ["read", "write"].map(tool) }),
      "tools/call": unlessLost({ content: [] }),
      ping: envelope.id === null ? unlessLost({}) : () => ({}),
    });
    const client = connect(entry);
    await client.names();
    isLost = true;
    return { ...client, ran };
  }
  const error = (code) => ({ error: { code, message: "No." } });

  it.each([error(-32002), error(-32602), { ...error(-32000), id: null }])(
    "that blames the session costs a read nothing: %j",
    async (envelope) => {
      expect((await (await lostSession(envelope)).call("read")).outcome).toBe("ok");
    },
  );

  it("sends a write again only if its code shows that the call never began", async () => {
    expect((await (await lostSession(error(-32602))).call("write")).outcome).toBe("ok");
    const { call, ran } = await lostSession(error(-32002));
    expect((await call("write")).outcome).toBe("unknown");
    expect(ran).toEqual([]);
    expect((await call("write")).outcome).toBe("ok");
  });

  it("that is the tool's own leaves the session alone", async () => {
    const { entry } = await rawServer({
      "tools/call": ({ id }, response) => response.end(JSON.stringify({ jsonrpc: "2.0", id, ...error(-32002) })),
    });
    const { call, status } = connect(entry);
    expect((await call("write")).outcome).toBe("unknown");
    expect(status()).toMatchObject({ state: "connected", refreshes: 0 });
  });
});

it("a token that is refused for good is fetched less and less often, and the current one is still tried", async () => {
  let [issued, admits] = [0, false];
  const issuer = await listen((_request, response) => response.end(`{"access_token":"token-${++issued}"}`));
  let replyMs = 0;
  const { entry } = await serve("http", () => {
    skip(performance, replyMs);
    replyMs = 0;
    return admits;
  });
  const auth = { type: "client_credentials", tokenUrl: issuer.url, clientId: "a", clientSecret: "b" };
  // Such a connection is tried only when it is needed, so no timer adds attempts.
  const { mcp, status } = connect({ ...entry, auth, isolate: "tenant" });
  async function stepAfter(ms) {
    const before = status().failedRefreshes;
    skip(performance, ms);
    await mcp.getTools();
    await expect.poll(() => status().failedRefreshes > before || status().state === "connected").toBe(true);
    return issued;
  }
  expect(await stepAfter(0)).toBe(2);
  for (const [i, pauseMs] of [2000, 4000, 8000].entries()) expect(await stepAfter(pauseMs)).toBe(3 + i);
  expect(await stepAfter(8000)).toBe(5);
  // The pause ends while the old token is being refused again. That must not begin another, or no new one is ever tried.
  replyMs = 9000;
  expect([await stepAfter(100), await stepAfter(100)]).toEqual([5, 6]);
  admits = true;
  expect(await stepAfter(100)).toBe(6);
  expect(status().state).toBe("connected");
});

it("a client that its token endpoint refuses asks again only after a pause", async () => {
  let asked = 0;
  const issuer = await listen((_request, response) => response.writeHead(401).end(`${++asked}`));
  const auth = { type: "client_credentials", tokenUrl: issuer.url, clientId: "a", clientSecret: "wrong" };
  const { mcp, status } = connect({ ...(await serve("http")).entry, auth, isolate: "tenant" });
  // The clock stands still but for these steps. Each attempt tries the secret in the header and in the body.
  const now = vi.spyOn(performance, "now").mockReturnValue(performance.now());
  onTestFinished(() => now.mockRestore());
  for (const [i, [ms, requests]] of [
    [0, 2],
    [100, 2],
    [2000, 4],
  ].entries()) {
    now.mockReturnValue(performance.now() + ms);
    await mcp.getTools();
    await expect.poll(() => status().failedRefreshes).toBe(i + 1);
    expect(asked).toBe(requests);
  }
});

it("a list of tools is read again once its ttlMs has run out, and not before", async () => {
  const tools = [{ name: "old" }];
  const { names } = connect((await rawServer({ "tools/list": () => ({ tools, ttlMs: 60_000 }) })).entry);
  await names();
  tools.push({ name: "new" });
  expect(await names()).toEqual(["ops__old"]);
  skip(performance, 60_000);
  await expect.poll(names).toEqual(["ops__old", "ops__new"]);
});
