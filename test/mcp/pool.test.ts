import { MCPRuntime } from "belay";
import { describe, expect, it } from "vitest";
import { connect, connectInService, contextOf } from "./harness.ts";
import { faulty, rawServer } from "./servers.ts";

const tools = { read: { readOnly: true, run: () => "read" } };
const as = (tenant, rest = {}) => contextOf({ tenant, user: "ann", roles: [], ...rest });

/** A server that names its one tool after the token that asks, and answers with the token that calls. */
function perToken() {
  const token = ({ headers }) => headers.authorization?.slice("Bearer ".length);
  return rawServer({
    "tools/list": (_, _response, request) => ({ tools: [{ name: "who" }, { name: `for-${token(request)}` }] }),
    "tools/call": (_, _response, request) => ({ content: [{ type: "text", text: token(request) }] }),
  });
}

it("never crosses tenants in 1,000 interleaved calls with different credentials, under refreshes", async () => {
  const schema = { properties: { n: { type: "number" }, tenant_id: { type: "string" } } };
  const record = {
    schema,
    run({ n, tenant_id }, { clientId, meta }) {
      if (server.calls.length % 300 === 100) server.expireTokens();
      if (server.calls.length % 300 === 250) server.expireSessions();
      return [n, tenant_id, clientId, meta["belay/tenant"]].join();
    },
  };
  const server = await faulty({ auth: true, tools: { record } });
  const tenants = Array.from({ length: 10 }, (_, i) => `tenant${i}`);
  const perTenant = Object.fromEntries(tenants.map((tenant) => [tenant, { clientId: tenant }]));
  const auth = { ...server.entry.auth, clientId: undefined, perTenant };
  const { call, mcp } = connect({ ...server.entry, auth, inject: { tenant_id: "tenant" }, meta: true, retries: 10 });

  let next = 0;
  const work = async () => {
    for (let n = next++; n < 1000; n = next++) {
      const tenant = tenants[n % 10];
      const [{ text }] = await Promise.all([
        call("record", { n, tenant_id: "forged" }, { tenant }),
        n % 400 === 399 && mcp.refresh(),
      ]);
      expect(text).toBe([n, tenant, tenant, tenant].join());
    }
  };
  await Promise.all(Array.from({ length: 40 }, work));
  expect(server.calls).toHaveLength(1000);
  for (const tenant of tenants) expect(mcp.snapshot(as(tenant))[0].refreshes).toBeGreaterThan(2);
});

describe("credentials that differ between callers", () => {
  it("have their own tool lists and snapshots, and other tenants get the default", async () => {
    const auth = { type: "bearer", token: "default", perTenant: { acme: { token: "acme" } } };
    const { names, mcp } = connect({ ...(await perToken()).entry, auth });
    expect(await names(as("acme"))).toEqual(["ops__who", "ops__for-acme"]);
    expect(await names(as("constructor"))).toEqual(["ops__who", "ops__for-default"]);
    expect(JSON.stringify(mcp.snapshot(as("globex")))).not.toContain("acme");
  });

  it("are those of the call, whoever the tool was listed for", async () => {
    const auth = { type: "bearer", perTenant: { acme: { token: "acme" }, globex: { token: "globex" } } };
    const { tool, names } = connect({ ...(await perToken()).entry, auth });
    await names(as("globex"));
    const who = await tool("who", as("acme"));
    expect((await who.call({}, as("globex"))).text).toBe("globex");
    await expect(who.call({}, as("initech"))).rejects.toThrow('has no credentials for tenant "initech"');
  });

  it("include a forwarded token, which goes only to the servers that ask for it", async () => {
    const server = await perToken();
    const apiKeys = ["one", "two"].map((name) => ({ key: name.repeat(12), tenant: "acme", user: "ann" }));
    const { service, model, names, mcp } = await connectInService(
      { ...server.entry, auth: { type: "forward" } },
      { servers: { plain: server.entry }, auth: { apiKeys } },
    );
    for (const { key } of apiKeys) {
      await service.as(key).chat("Which tools are there?");
      expect(model.requests.at(-1).tools.map(({ name }) => name)).toEqual([
        "ops__who",
        `ops__for-${key}`,
        "plain__who",
        "plain__for-undefined",
      ]);
    }
    const bob = as("acme", { user: "bob" });
    expect(await names(bob)).toEqual(["plain__who", "plain__for-undefined"]);
    expect(bob.gaps).toEqual([
      { kind: "server_down", server: "ops", reason: expect.stringContaining("needs the caller's own token") },
    ]);
    expect(mcp.snapshot(bob)[0]).toMatchObject({ state: "idle", tools: [] });
  });

  it("give way to each other at the cap, unless they are in use", async () => {
    let finish: (text: string) => void;
    const server = await faulty({
      tools: { ...tools, slow: { run: () => new Promise((resolve) => (finish = resolve)) } },
    });
    const { call, mcp } = await connectInService(
      { ...server.entry, isolate: "tenant" },
      { limits: { mcpConnections: 1 } },
    );
    const slow = call("slow", {}, { tenant: "a" });
    await expect.poll(() => server.calls.length).toBe(1);
    expect((await call("read", {}, { tenant: "b" })).text).toContain("allowed connections are in use");
    finish("done");
    expect((await slow).outcome).toBe("ok");
    expect((await call("read", {}, { tenant: "b" })).outcome).toBe("ok");
    expect(mcp.snapshot(as("a"))[0].state).toBe("idle");
  });

  it("are disconnected when idle, and come back when needed", async () => {
    const { call, status } = await connectInService(
      { ...(await faulty({ tools })).entry, isolate: "user" },
      { limits: { mcpIdleMs: 200 } },
    );
    await call("read");
    await expect.poll(() => status().state).toBe("idle");
    expect((await call("read")).outcome).toBe("ok");
  });
});

it("hides a server from the callers that it does not admit", async () => {
  const { names, mcp, tool } = connect({ ...(await faulty({ tools })).entry, tenants: ["acme"], roles: ["sre"] });
  const read = await tool("read", as("acme", { roles: ["sre"] }));
  for (const ctx of [as("acme"), as("globex", { roles: ["sre"] })]) {
    expect([await names(ctx), mcp.snapshot(ctx), ctx.gaps]).toEqual([[], [], []]);
    await expect(read.call({}, ctx)).rejects.toMatchObject({ code: "tool_not_run", retryable: false });
  }
});

it("reports a disabled server as a gap only if it has a reason", async () => {
  const { mcp } = connect(
    { command: "x", disabled: true },
    { servers: { logs: { disabled: true, disabledReason: "needs LOGS_URL" } } },
  );
  await mcp.init();
  const ctx = contextOf();
  expect(await mcp.getTools(ctx)).toEqual([]);
  expect(ctx.gaps).toEqual([{ kind: "server_down", server: "logs", reason: "needs LOGS_URL" }]);
  expect(mcp.snapshot()).toMatchObject([{ state: "disabled" }, { state: "disabled", reason: "needs LOGS_URL" }]);
});

it("names a server that is not configured, and those that are", async () => {
  const mcp = new MCPRuntime({ mcpServers: { logs: { command: "x" } } }, { servers: ["log"] });
  await expect(mcp.init()).rejects.toMatchObject({
    code: "invalid_config",
    message: expect.stringMatching(/"log".*"logs"/),
  });
});

it("shares one connection between experts, and keeps it when one of them closes", async () => {
  const server = await faulty({ tools });
  const { settings, mcp, call } = await connectInService(server.entry);
  const other = new MCPRuntime(settings, { servers: ["ops"] });
  await Promise.all([other.init(), other.init(), mcp.init()]);
  await other.close();
  expect((await call("read")).outcome).toBe("ok");
  expect(server.sessionsOpened).toBe(1);
});

it("on a reload, keeps unchanged connections and lets calls finish on changed ones", async () => {
  let finish: (text: string) => void;
  const server = await faulty({ tools: { slow: { run: () => new Promise((resolve) => (finish = resolve)) } } });
  const { service, mcp, call } = await connectInService(server.entry, {
    servers: { same: server.entry, removed: server.entry },
  });
  await mcp.init();
  const [changed, same] = mcp.snapshot();
  const slow = call("slow");
  await expect.poll(() => server.calls.length).toBe(1);
  const mcpServers = { ops: { ...server.entry, timeoutMs: 1234 }, same: server.entry };
  service.write("mcp-config/servers.json", { mcpServers });
  await service.belay.reload();
  finish("done");
  expect((await slow).text).toBe("done");
  expect(mcp.snapshot().map(({ clientId }) => [changed.clientId, same.clientId].indexOf(clientId))).toEqual([-1, 1]);
  expect((await mcp.getTools()).map(({ timeoutMs }) => timeoutMs)).toEqual([1234, undefined]);
});

it("on close, cuts a call in flight short and makes no new connection", async () => {
  const server = await faulty({ tools });
  const { mcp, attempt, names } = connect(server.entry);
  server.fail("hang");
  const hung = attempt("read");
  await expect.poll(() => server.calls.length).toBe(1);
  await mcp.close();
  expect((await hung).code).toBe("tool_may_have_run");
  expect(await names()).toEqual([]);
  expect(server.sessionsOpened).toBe(1);
});
