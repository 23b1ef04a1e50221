import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { list, makeResilientToolsNode, START, StateGraph } from "belay";
import { afterEach, describe, expect, it, vi } from "vitest";
import { folder } from "../config/folder.ts";
import { listen } from "../listen.ts";
import { skip } from "./clock.ts";
import { connect, contextOf } from "./harness.ts";
import { faulty, rawServer, serve } from "./servers.ts";

const tools = { read: { readOnly: true, run: () => "read" }, write: { run: () => "written" } };
const times = (count, task) => Promise.all(Array.from({ length: count }, (_, i) => task(i)));

afterEach(() => vi.restoreAllMocks());

describe("a refresh", () => {
  it("is shared by all calls that saw one expired session, while a call in flight finishes", async () => {
    let finish: (text: string) => void;
    const server = await faulty({
      tools: { ...tools, slow: { run: () => new Promise((resolve) => (finish = resolve)) } },
    });
    const { call, status, logs } = connect(server.entry);
    const slow = call("slow");
    await expect.poll(() => server.calls.length).toBe(1);
    const before = status();
    server.expireSessions();
    for (const reply of await times(20, () => call("write"))) expect(reply.outcome).toBe("ok");
    finish("finished");
    expect(await slow).toMatchObject({ outcome: "ok", text: "finished" });
    expect(server.calls).toHaveLength(21);
    expect(server.sessionsOpened).toBe(2);

    const after = status();
    expect(after.clientId).not.toBe(before.clientId);
    expect(after.toolkitId).not.toBe(before.toolkitId);
    const line = ({ clientId, toolkitId }, when) => ({
      clientId,
      toolkitId,
      tools: ["ops__read", "ops__write", "ops__slow"],
      message: `[MCP][Snapshot] ${when}`,
    });
    expect(logs).toEqual(expect.arrayContaining([line(before, "before refresh"), line(after, "after refresh")]));
  });

  it("ends the old session at the server, and keeps the same tool objects", async () => {
    const server = await serve("http");
    const { mcp } = connect(server.entry);
    const before = await mcp.getTools();
    const [old] = server.sessions.keys();
    await mcp.refresh();
    expect(await mcp.getTools()).toBe(before);
    await expect.poll(() => server.sessions.has(old)).toBe(false);
  });

  it("keeps the session that works if it fails", async () => {
    let open = true;
    const server = await serve("http", ({ headers }) => open || "mcp-session-id" in headers);
    const { mcp, call, status } = connect(server.entry);
    await mcp.init();
    open = false;
    await mcp.refresh();
    expect(status()).toMatchObject({
      state: "connected",
      failedRefreshes: 1,
      lastError: { message: expect.stringContaining("401") },
    });
    expect(await call("write")).toMatchObject({ outcome: "ok", attempts: 1 });
  });

  it.each([false, true])("is made by the tool itself, beside any callback (callback given: %s)", async (isGiven) => {
    const server = await faulty({ tools });
    const { mcp, tool } = connect(server.entry);
    const refresh = vi.fn(mcp.refresh);
    const graph = new StateGraph({ messages: list() })
      .addNode("tools", makeResilientToolsNode({ getTools: await tool("write"), ...(isGiven && { refresh }) }))
      .addEdge(START, "tools")
      .compile();
    server.expireSessions();
    const toolCalls = [{ id: "call", name: "ops__write", arguments: {} }];
    const reply = await graph.invoke({ messages: [{ role: "assistant", content: "", toolCalls }] });
    expect(reply.toolCalls).toMatchObject([{ outcome: "ok", attempts: 2 }]);
    expect(server).toMatchObject({ calls: [{ tool: "write" }], sessionsOpened: 2 });
    expect(refresh.mock.calls).toMatchObject(isGiven ? [[{ server: "ops" }]] : []);
  });

  it("binds the new tools to a model", async () => {
    const offered = { ...tools };
    const { mcp } = connect((await faulty({ tools: offered })).entry);
    await mcp.init();
    offered.added = tools.read;
    const model = { bindTools: (bound) => bound.map(({ name }) => name) };
    expect(await mcp.refreshAndBind(model)).toEqual(["ops__read", "ops__write", "ops__added"]);
  });
});

describe("a token", () => {
  /** A token endpoint, and a server that takes only the tokens in `valid`. */
  async function guarded({ expiresIn = 3600, inBody = false } = {}) {
    const state = { valid: new Set(), requests: [], failures: 0 };
    const issuer = await listen(async (request, response) => {
      const form = new URLSearchParams(await text(request));
      const token = `token-number-${state.requests.push(form)}`;
      if (state.failures-- > 0) return response.writeHead(503).end();
      if (inBody && form.get("client_secret") !== "s3cret!") return response.writeHead(401).end();
      state.valid.add(`Bearer ${token}`);
      response.end(JSON.stringify({ access_token: token, expires_in: expiresIn }));
    });
    const server = await serve("http", ({ headers }) => state.valid.has(headers.authorization));
    const auth = {
      type: "client_credentials",
      tokenUrl: issuer.url,
      clientId: "belay",
      clientSecret: "s3cret!",
      scope: "ops",
    };
    return { state, server, ...connect({ ...server.entry, auth }) };
  }

  it("is fetched once for all calls that saw it expire", async () => {
    const server = await faulty({ tools, auth: true });
    const { call } = connect(server.entry);
    await call("read");
    server.expireTokens();
    for (const reply of await times(20, () => call("write"))) expect(reply.outcome).toBe("ok");
    expect(server.tokensIssued).toBe(2);
    expect(server.calls).toHaveLength(21);
  });

  it("costs nothing when its endpoint fails once", async () => {
    const { state, server, call } = await guarded();
    await call("echo");
    state.valid.clear();
    state.failures = 1;
    for (const reply of await times(4, () => call("write"))) expect(reply.outcome).toBe("ok");
    expect(state.requests).toHaveLength(3);
    expect(server.ran).toHaveLength(5);
  });

  it("is renewed ahead of its expiry, and kept in use while that fails", async () => {
    const { state, call, status } = await guarded({ expiresIn: 1000 });
    await call("echo");
    state.failures = 1;
    skip(Date, 900_000);
    expect(await call("write")).toMatchObject({ outcome: "ok", attempts: 1 });
    await expect.poll(() => state.requests.length).toBe(2);
    skip(Date, 200_000);
    state.valid.clear();
    expect(await call("write")).toMatchObject({ outcome: "ok", attempts: 1 });
    expect(status().refreshes).toBe(0);
  });

  it("is asked for in the way that the provider takes", async () => {
    const { state, mcp } = await guarded({ inBody: true });
    await mcp.refresh();
    await mcp.refresh();
    expect(state.requests.map((form) => `${form.get("scope")} ${form.get("client_id")}`)).toEqual([
      "ops null",
      "ops belay",
      "ops belay",
    ]);
  });

  it.each(["file", "command"])("is read again from its %s on a 401, also at the first connect", async (source) => {
    const file = join(folder({ token: "expired\n" }), "token");
    let valid = "first";
    const server = await serve("http", ({ headers }) => {
      writeFileSync(file, `${valid}\n`);
      return headers.authorization === `Bearer ${valid}`;
    });
    const auth = { type: "bearer", ...(source === "file" ? { file } : { command: ["cat", file] }) };
    const { call } = connect({ ...server.entry, auth });
    expect(await call("write")).toMatchObject({ outcome: "ok", attempts: 1 });
    valid = "second";
    expect(await call("write")).toMatchObject({ outcome: "ok" });
    expect(server.ran).toHaveLength(2);
  });

  it("is never repeated, even when the server echoes it", async () => {
    const echo = (_, response, { headers, url }) =>
      response.writeHead(500).end(`${headers.authorization} ${headers["x-api-key"]} ${url}`);
    const server = await rawServer({ "tools/call": echo });
    const { call, logs, status } = connect({
      url: `${server.entry.url}?key=secret-in-url`,
      headers: { "X-Api-Key": "secret-in-header" },
      auth: { type: "bearer", token: "secret-token" },
    });
    const seen = JSON.stringify([await call("write"), logs, status()]);
    expect(seen).toContain("HTTP 500: Bearer [hidden] [hidden] /mcp?key=[hidden]");
    expect(seen).not.toContain("secret-");
  });
});

describe("a server that is down", () => {
  it("costs only its own tools, and each server has its own status", async () => {
    const [up, gone, silent] = await Promise.all([faulty({ tools }), faulty({ tools }), listen(() => {})]);
    await gone.stop();
    const { mcp, names } = connect(up.entry, {
      servers: { gone: gone.entry, silent: { url: silent.url, connectTimeoutMs: 600_000 } },
    });
    await mcp.init();
    const ctx = contextOf();
    expect(await names(ctx)).toEqual(["ops__read", "ops__write"]);
    expect(ctx.gaps.toSorted((a, b) => a.server.localeCompare(b.server))).toEqual([
      { kind: "server_down", server: "gone", reason: expect.stringContaining("connection refused") },
      { kind: "server_down", server: "silent", reason: "is still connecting" },
    ]);
    expect(mcp.snapshot().map(({ state }) => state)).toEqual(["connected", "down", "connecting"]);

    await gone.start();
    await expect.poll(() => mcp.snapshot()[1].state).toBe("connected");
  });

  it("keeps its last known tools on offer, and is reported as a gap", async () => {
    const server = await serve("sse");
    const { mcp, status } = connect(server.entry);
    const before = await mcp.getTools();
    await server.stop();
    await expect.poll(() => status().state).toBe("down");
    const ctx = contextOf();
    expect(await mcp.getTools(ctx)).toBe(before);
    expect(ctx.gaps).toEqual([
      { kind: "server_down", server: "ops", reason: expect.stringContaining("connection refused") },
    ]);
  });
});

describe("the breaker", () => {
  it("stays closed through a burst, opens if the failures go on, and closes when a trial call works", async () => {
    const server = await faulty({ tools });
    const { attempt, status } = connect(server.entry);
    server.fail(500, { times: 100 });
    await times(20, () => attempt("read"));
    expect(status().breaker).toBe("closed");
    skip(performance, 6000);
    await attempt("read");
    expect(status().breaker).toBe("open");

    server.recover();
    expect(await attempt("read")).toMatchObject({
      code: "tool_not_run",
      retryable: false,
      message: expect.stringContaining("HTTP 500"),
    });
    expect(server.calls).toEqual([]);
    skip(performance, 3000);
    expect((await attempt("read")).text).toBe("read");
    expect(status().breaker).toBe("closed");
  });

  it("opens only for the tenant whose calls fail, and shows its errors to no other", async () => {
    const server = await faulty({ tools });
    const { mcp, attempt } = connect(server.entry);
    const [acme, globex] = [contextOf({ tenant: "acme" }), contextOf({ tenant: "globex" })];
    server.fail(500, { times: 6 });
    await times(5, () => attempt("read", {}, acme));
    server.recover();
    await attempt("read", {}, globex);
    skip(performance, 6000);
    server.fail(500);
    await attempt("read", {}, acme);
    expect((await attempt("read", {}, globex)).text).toBe("read");
    expect((await attempt("read", {}, acme)).message).toContain("held back");
    expect(mcp.snapshot(acme)).toMatchObject([
      { breaker: "open", lastError: { message: expect.stringContaining("HTTP 500") } },
    ]);
    expect(mcp.snapshot(globex)).toMatchObject([{ breaker: "closed", lastError: undefined }]);
    expect(server.sessionsOpened).toBe(1);
  });

  it("is not moved by a tool's own errors", async () => {
    const server = await faulty({ tools: { bad: { run: () => Promise.reject(new Error("no")) } } });
    const { attempt, status } = connect(server.entry);
    await times(10, () => attempt("bad"));
    skip(performance, 6000);
    expect(await attempt("bad")).toMatchObject({ outcome: "error" });
    expect(status().breaker).toBe("closed");
  });

  it("closes as soon as a server that was down is back", async () => {
    const server = await faulty({ tools });
    const { mcp, call, attempt, status } = connect(server.entry);
    await mcp.init();
    await server.stop();
    await attempt("write");
    for (let i = 0; i < 7; i++) {
      await mcp.refresh();
      skip(performance, 3000);
    }
    expect(await call("write")).toMatchObject({ outcome: "unavailable", attempts: 1 });
    await server.start();
    await expect.poll(status).toMatchObject({ state: "connected", breaker: "closed" });
    expect(await call("write")).toMatchObject({ outcome: "ok", gaps: [] });
  });
});

it.each([401, 404])("serves other tenants on a session on which one tenant's call got %i", async (status) => {
  const server = await faulty({ tools });
  const { tool } = connect(server.entry);
  const read = await tool("read");
  server.fail(status);
  await expect(read.call({}, contextOf({ tenant: "acme" }))).rejects.toMatchObject({ code: "tool_not_run" });
  expect((await read.call({}, contextOf({ tenant: "globex" }))).text).toBe("read");
});

it.each([401, 404])("shows the text of one tenant's HTTP %i to that tenant alone", async (status) => {
  const server = await rawServer({ "tools/call": (_, response) => response.writeHead(status).end("no acme-payroll") });
  const { mcp, attempt } = connect(server.entry);
  const [acme, globex] = [contextOf({ tenant: "acme" }), contextOf({ tenant: "globex" })];
  expect((await attempt("write", {}, acme)).message).toContain("no acme-payroll");
  expect(mcp.snapshot(acme)[0].lastError.message).toContain("no acme-payroll");
  const [seen] = mcp.snapshot(globex);
  expect(seen.lastError.message).toContain(`HTTP ${status}`);
  expect(JSON.stringify(seen)).not.toContain("acme");
});
