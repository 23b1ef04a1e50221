import { describe, expect, test } from "vitest";
import { formatProblem } from "../../src/config/problem.ts";
import { transportOf } from "../../src/mcp/settings.ts";
import { startService } from "../service.ts";
import { load, refusal, variable } from "./folder.ts";

const url = "https://logs.example/mcp";
const unset = variable("R:-");

async function read(content) {
  const { servers, problems } = await load({ "mcp-config/a.json": content });
  return { servers, said: problems.map((problem) => `${problem.severity} ${formatProblem(problem)}`) };
}
const one = (entry) => read({ mcpServers: { logs: { url, ...entry } } });

describe("a key that restricts, left blank", () => {
  test.each([
    ["tenants", { tenants: null }],
    ["roles", { roles: null }],
    ["tools.include", { tools: { include: null } }],
    ["tools.include", { includeTools: null }],
    ["tools.exclude", { excludeTools: null, disabledTools: ["a"] }],
    ["tools.overrides.a.readOnly", { tools: { overrides: { a: { readOnly: unset } } } }],
    ["approverRole", { approverRole: unset }],
    ["approval", { approval: null }],
    ["inject", { inject: null }],
    ["inject.tenant_id", { inject: { tenant_id: null } }],
    ["isolate", { isolate: unset }],
    ["disabled", { enabled: unset }],
    ["auth.perTenant", { auth: { type: "bearer", token: "t", perTenant: null } }],
  ])("disables a server, and names %s", async (key, entry) => {
    const { servers, said } = await one(entry);
    expect(servers.logs.disabled).toBe(true);
    expect(said).toEqual([expect.stringMatching(`^error .* ${key} is blank`)]);
  });

  test.each([
    ["experts.vip.tenants", "experts:\n  vip:\n    tenants:\n      # - acme"],
    ["auth.oidc.tenant", `auth: { oidc: { issuer: "https://a.example", audience: b, tenant: "${unset}" } }`],
    ["retention.days", "retention:\n  days:"],
  ])("stops the start, and names %s", async (key, yaml) => {
    expect((await refusal(load({ "belay.yaml": yaml }))).message).toContain(`${key} is blank`);
  });

  test.each([
    ["tenants", "tenants:\n  # - acme"],
    ["hosts", "tools:\n  - fetch_url:\n      hosts:"],
    ["deny", "tools:\n  - shell: { allow: [ls], deny: }"],
    ["approval", "tools:\n  - files: { write: true, approval: }"],
    ["approval.role", `tools:\n  - files: { approval: { role: "${unset}" } }`],
    ["sandbox", "tools:\n  - shell: { allow: [ls], sandbox: }"],
    ["extensions", "pattern:\n  rag: { folder: experts, extensions: }"],
    ["shell.allow", "tools:\n  - command: { name: a, description: b, command: ls, shell: { allow: } }"],
  ])("loses an expert, and names %s", async (key, yaml) => {
    const { belay, get } = await startService({ files: { "experts/a.yaml": `name: a\nprompt: Hi\n${yaml}` } });
    expect(belay.problems).toMatchObject([{ severity: "error", message: expect.stringContaining(`${key} is blank`) }]);
    expect((await get("/experts")).body.experts).toEqual([]);
  });

  test("is not confused with a key that grants or describes, or with a name of the user's own", async () => {
    expect((await one({ args: null, auth: null, env: { hosts: "" }, description: null })).said).toEqual([]);
    const apiKeys = [{ key: "0123456789abcdef", tenant: "a", user: "u", roles: null }];
    await load({ "belay.yaml": { auth: { apiKeys }, experts: { roles: { role: null } } } });
  });
});

describe("other clients' limits", () => {
  test.each([
    [{ excludeTools: ["drop"], tools: { exclude: ["oops"] } }, ["drop", "oops"]],
    [{ excludeTools: ["drop"], disabledTools: [] }, ["drop"]],
    [{ excludeTools: "drop", disabledTools: ["oops"], tools: unset }, ["drop", "oops"]],
  ])("all exclusions of %j apply", async (entry, exclude) => {
    expect((await one(entry)).servers.logs.tools).toEqual({ exclude });
  });

  test.each([
    [{ includeTools: ["a"], tools: { include: ["*"] } }, "both includeTools and tools.include"],
    [{ excludeTools: "a, b", disabledTools: ["c"] }, "must be a list"],
    [{ auth_mode: "other" }, 'auth_mode that is neither "no_token" nor "user_token"'],
    [{ auth_mode: "user_token", auth: { type: "bearer", token: "t" } }, "both auth_mode and auth"],
  ])("%j is refused", async (entry, why) => {
    expect((await one(entry)).servers.logs.disabledReason).toContain(why);
  });

  test.each([
    [{ excluded: ["b"] }, ["a"], []],
    [{ allowed: ["a", "b"], excluded: "a" }, ["b"], []],
    [{ allowed: ["b"] }, ["b"], []],
    [{ allowed: null }, [], ["mcp.allowed is blank"]],
    [{ excluded: ["c"] }, ["a", "b"], ["mcp.excluded[0] names no server of this file"]],
  ])("Gemini's %j leaves %j on", async (mcp, on, problems) => {
    const { servers, said } = await read({ mcp, mcpServers: { a: { url }, b: { url } } });
    expect(Object.keys(servers).filter((name) => !servers[name].disabled)).toEqual(on);
    expect(said).toEqual(problems.map((text) => expect.stringContaining(text)));
  });

  test("Fred's auth_mode says whether the caller's token is forwarded", async () => {
    expect(await one({ auth_mode: "no_token" })).toEqual({ servers: { logs: { url } }, said: [] });
    expect((await one({ auth_mode: "user_token" })).servers.logs).toEqual({ url, auth: { type: "forward" } });
  });
});

test.each([
  [{ timeoutMs: "soon" }, "http"],
  [{ url: variable("NOPE") }, "http"],
  [{ type: "sse", roles: null }, "sse"],
  [{ url: "ws://a", disabled: true }, "websocket"],
])("an unusable entry with %j keeps its transport and its tenants, but not its address", async (entry, transport) => {
  const { logs } = (await one({ tenants: ["acme"], ...entry })).servers;
  expect([transportOf(logs), logs.tenants, logs.url]).toEqual([transport, ["acme"], undefined]);
});
