import { describe, expect, test } from "vitest";
import { formatProblem } from "../../src/config/problem.ts";
import { faulty } from "../mcp/servers.ts";
import { startService } from "../service.ts";
import { load, variable } from "./folder.ts";

const url = "https://logs.example/mcp";

async function read(name, content, env = {}) {
  const { servers, problems, dir } = await load({ [`mcp-config/${name}`]: content }, env);
  return { servers, dir, said: problems.map((problem) => `${problem.severity} ${formatProblem(problem)}`) };
}

describe("Codex's config.toml", () => {
  test("is read", async () => {
    const toml = `model = "any"
[mcp_servers.files]
command = "x"
args = ["-y"]
env_vars = ["KEY", { name = "PROXY", source = "local" }]
required = true
startup_timeout_sec = 20
tool_timeout_sec = 1.5
enabled_tools = ["read", "drop"]
disabled_tools = ["drop"]
[mcp_servers.files.env]
A = "b"
[mcp_servers."the.logs"]
url = "${url}"
bearer_token_env_var = "KEY"
http_headers = { "X-Zone" = "eu" }
env_http_headers = { "X-Key" = "KEY" }
[mcp_servers.old]
command = "x"
enabled = false`;
    const { servers, said, dir } = await read("config.toml", toml, { KEY: "k1" });
    expect(said).toEqual([expect.stringMatching(/^warning mcp-config\/config.toml:5: .*PROXY; that is not set/)]);
    expect(servers).toEqual({
      files: {
        command: "x",
        args: ["-y"],
        cwd: dir,
        env: { KEY: "k1", A: "b" },
        connectTimeoutMs: 20_000,
        timeoutMs: 1500,
        tools: { include: ["read", "drop"], exclude: ["drop"] },
      },
      "the.logs": { url, auth: { type: "bearer", token: "k1" }, headers: { "X-Zone": "eu", "X-Key": "k1" } },
      old: { disabled: true },
    });
  });

  test.each([
    ['bearer_token_env_var = "KEY"', ':3: server "a" needs KEY, which is not set'],
    ['bearer_token_env_var = "hunter2-abc"', "is not a variable's name"],
    ['disabled_tool = ["drop"]', ':3: server "a" is invalid: disabled_tool is not a known key'],
    ['default_tools_approval_mode = "promt"', ':3: server "a" has an approval mode that is not one of'],
    ["enable = false", 'did you mean "enabled"?'],
    ['deny = ["drop"]', "has deny, which Belay cannot apply"],
    ["bearer_token = hunter2", ":3: not valid TOML"],
  ])("with %s serves nothing, and says why", async (line, message) => {
    const { servers, said } = await read("config.toml", `[mcp_servers.a]\nurl = "${url}"\n${line}`);
    expect(said).toEqual([expect.stringContaining(message)]);
    expect(servers.a?.url).toBeUndefined();
    expect(said[0]).not.toContain("hunter2");
  });
});

test("reads Goose's extensions, but for those that are part of Goose", async () => {
  const yaml = `GOOSE_PROVIDER: any
extensions:
  developer: { type: builtin, name: developer, enabled: true, bundled: true, timeout: 300 }
  todo: { type: platform, name: todo, enabled: false }
  files:
    { type: stdio, name: Files, description: null, enabled: true, cmd: x, args: [-y], envs: { A: b }, env_keys: [KEY],
      timeout: 1500, bundled: null, available_tools: [] }
  logs:
    { type: streamable_http, uri: "${url}", envs: { T: k2 }, headers: { a: Bearer $T }, available_tools: [read] }
  needy: { type: stdio, cmd: x, env_keys: [NOPE] }`;
  const { servers, said, dir } = await read("config.yaml", yaml, { KEY: "k1" });
  expect(said).toEqual([
    'warning mcp-config/config.yaml:3: "developer" is a part of Goose, and is left out',
    'warning mcp-config/config.yaml:10: server "needy" needs NOPE, which is not set',
  ]);
  expect(servers).toEqual({
    files: {
      type: "stdio",
      disabled: false,
      command: "x",
      args: ["-y"],
      cwd: dir,
      env: { A: "b", KEY: "k1" },
      timeoutMs: 1_500_000,
    },
    logs: { type: "http", url, env: { T: "k2" }, headers: { a: "Bearer k2" }, tools: { include: ["read"] } },
    needy: expect.objectContaining({ disabled: true }),
  });
});

test.each([
  [
    "opencode 2",
    {
      mcp: {
        timeout: {},
        servers: { a: { type: "remote", url, oauth: false, timeout: { startup: 9, execution: 90 } } },
      },
    },
    { url, connectTimeoutMs: 9, timeoutMs: 90 },
  ],
  [
    "Continue",
    {
      mcpServers: [
        { name: "a", url, connectionTimeout: 9, requestOptions: { headers: { a: variable("{ secrets.KEY }") } } },
      ],
    },
    { url, connectTimeoutMs: 9, headers: { a: "k1" } },
  ],
  ["Claude Code", { disabledMcpjsonServers: ["a"], mcpServers: { a: { url } } }, { type: "http", disabled: true }],
])("reads the form of %s", async (_client, content, entry) => {
  const { servers, said } = await read("a.json", content, { KEY: "k1" });
  expect([servers, said]).toEqual([{ a: entry }, []]);
});

describe("other clients' rules for tools", () => {
  /** The tools that are offered. A `?` marks those that ask first. By default only `drop` does. */
  async function offered(beside, inEntry = {}) {
    const harmless = { destructive: false, run: () => "" };
    const server = await faulty({
      tools: {
        "os.read": { readOnly: true, run: () => "" },
        create_note: harmless,
        create_ticket: harmless,
        drop: { destructive: true, run: () => "" },
      },
    });
    const files = { "mcp-config/a.json": { mcp: { ops: { ...server.entry, ...inEntry } }, ...beside } };
    const { get, belay } = await startService({ files });
    const [{ tools }] = (await get("/mcp/servers")).body.servers;
    const names = tools.map(({ remoteName, needsApproval }) => remoteName + (needsApproval ? "?" : ""));
    return { tools: names.join(" "), said: belay.problems.map((problem) => `${problem.severity} ${problem.message}`) };
  }
  const ALL = "os.read create_note create_ticket drop?";

  test.each([
    [{ tools: { "ops_create*": false, bash: false } }, "os.read drop?"],
    [{ tools: { "ops*": false } }, ""],
    [{ tools: { ops_os_read: false, "*_drop": false } }, "create_note create_ticket"],
    [{ tools: { ops_drop: false }, permission: { ops_drop: "allow" } }, ALL],
    [{ permission: { "*": "deny", "ops_create_*": "allow", ops_create_note: "deny" } }, "create_ticket"],
    [
      { permission: { ops_drop: { "*": "deny" }, external_directory: "ask", bash: { "rm *": "deny" } } },
      "os.read create_note create_ticket",
    ],
    [{ permission: "ask" }, "os.read? create_note? create_ticket? drop?"],
    [{ permission: { ops_os_read: "ask" } }, "os.read? create_note? create_ticket? drop?"],
    [{ permission: { ops_create_note: "ask" } }, "os.read create_note? create_ticket? drop?"],
    [
      {
        permissions: [
          { action: "ops_*", resource: "*", effect: "deny" },
          { action: "ops_drop", resource: "*", effect: "allow" },
        ],
      },
      "drop?",
    ],
    [
      { permissions: { allow: ["mcp__ops"], deny: ["mcp__ops__drop", "Bash(rm:*)"] } },
      "os.read create_note create_ticket",
    ],
    [{ permissions: { deny: ["mcp__ops"] } }, ""],
    [{ permissions: { ops_drop: "deny" }, disabledTools: ["create_*"] }, "os.read"],
    [{ tools: { exclude: ["drop"] }, excludeTools: ["ops__create_note"] }, "os.read create_ticket"],
    [{ GOOSE_MODE: "smart_approve" }, "os.read create_note? create_ticket? drop?"],
  ])("%j leaves %j", async (beside, tools) => {
    expect(await offered(beside)).toEqual({ tools, said: [] });
  });

  test.each([
    [{ tools: ["drop"] }, "drop?"],
    [
      { default_tools_approval_mode: "prompt", tools: { drop: { enabled: false } } },
      "os.read? create_note? create_ticket?",
    ],
    [
      { approval: ["drop"], tools: { create_note: { approval_mode: "prompt" } } },
      "os.read create_note? create_ticket drop?",
    ],
  ])("in an entry, %j leaves %j, whatever the file allows", async (inEntry, tools) => {
    expect(await offered({ permission: "allow" }, inEntry)).toEqual({ tools, said: [] });
  });

  test.each([
    [{ permission: { ops_drop: "deni" } }, "", /^error .*permission.ops_drop must be "allow", "ask" or "deny"/],
    [{ tools: { ops_drop: null } }, "", /^error .*tools.ops_drop must be true or false/],
    [{ permision: { "*": "deny" } }, "", /^error .*did you mean "permission"/],
    [{ tools: { drop: false } }, ALL, /^warning tools.drop matches no server/],
    [{ permissions: { denny: ["mcp__ops"] } }, ALL, /^warning permissions.denny matches no server/],
    [{ tools: { opz_drop: false } }, ALL, /^warning tools.opz_drop matches no server of this file/],
    [{ agent: { plan: { tools: { "ops_*": false } } } }, ALL, /^warning agent seems to restrict server "ops"/],
    [
      { tools: { "ops_create*": false, ops_create_note: true } },
      "os.read drop?",
      /^warning .*keeps ops__create_note off/,
    ],
  ])("%j leaves %j, and is named", async (beside, tools, message) => {
    expect(await offered(beside)).toEqual({ tools, said: [expect.stringMatching(message)] });
  });
});
