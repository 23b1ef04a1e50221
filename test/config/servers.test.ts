import { homedir } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { formatProblem } from "../../src/config/problem.ts";
import { load, variable } from "./folder.ts";

const url = "https://logs.example/mcp";

async function read(content, env = {}, files = {}) {
  const project = await load({ "mcp-config/a.json": content, ...files }, env);
  return { ...project, said: project.problems.map((problem) => `${problem.severity} ${formatProblem(problem)}`) };
}

const one = (entry, env, files) => read({ mcpServers: { logs: entry } }, env, files);

test.each([
  ["Claude", { mcpServers: { logs: { type: "streamable-http", url } } }, { type: "http", url }],
  ["Claude's WebSocket", { mcpServers: { logs: { type: "ws", url: "ws://a" } } }, { type: "websocket", url: "ws://a" }],
  ["VS Code", { inputs: [], servers: { logs: { type: "SSE", url, gallery: true } } }, { type: "sse", url }],
  ["VS Code's settings", { "editor.tabSize": 2, mcp: { servers: { logs: { url } } } }, { url }],
  ["Windsurf", { mcpServers: { logs: { serverUrl: url } } }, { url }],
  [
    "Cline",
    { mcpServers: { logs: { type: "streamableHttp", url, disabled: false, autoApprove: [] } } },
    { type: "http", url, disabled: false },
  ],
  [
    "Gemini CLI",
    {
      theme: "x",
      mcp: { allowed: ["logs"] },
      mcpServers: { logs: { httpUrl: url, includeTools: ["a"], excludeTools: ["b"] } },
    },
    { type: "http", url, tools: { include: ["a"], exclude: ["b"] } },
  ],
  ["LangChain", { logs: { transport: "streamable_http", url } }, { type: "http", url }],
  [
    "Fred",
    { servers: [{ id: "logs", name: "The logs", transport: "streamable_http", url, enabled: true }] },
    { type: "http", url, disabled: false },
  ],
  [
    "a list with a server off",
    { servers: [{ id: "logs", url: variable("NOPE"), enabled: "false" }] },
    { type: "http", disabled: true },
  ],
  ["JSON with comments", `// mine\n{ "mcpServers": { "//": "x", "logs": { "url": "${url}", /* x */ }, }, }`, { url }],
  ["a Markdown page", `\`\`\`json\n{ "logs": { "url": "${url}" } }\n\`\`\`\n`, { url }],
  ["stray spaces", { "mcpServers ": { " logs": { "url ": ` ${url} `, timeoutMs: "500" } } }, { url, timeoutMs: 500 }],
])("reads the form of %s", async (_client, content, entry) => {
  const { servers, said } = await read(content);
  expect(said).toEqual([]);
  expect(servers).toEqual({ logs: entry });
});

test("reads YAML, and passes over empty files, notes and subfolders", async () => {
  const { servers, said } = await read(
    "",
    {},
    {
      "mcp-config/b.yml": `logs: &logs\n  url: ${url}\ncopy:\n  <<: *logs\n  retries: 1`,
      "mcp-config/c.json": { mcpServers: {} },
      "mcp-config/README.md": "# Notes",
      "mcp-config/examples/d.json": { other: { url } },
    },
  );
  expect(said).toEqual([]);
  expect(servers).toEqual({ logs: { url }, copy: { url, retries: 1 } });
});

describe("variables", () => {
  test("are filled in, in each client's spelling", async () => {
    const args = ["A", "env:A", "B:-two", `B:-${variable("A")}`, "workspaceFolder", "input:api-key", "input:zone"];
    const logs = { command: "x", args: [...args.map(variable), "$A"], env: { A: "Bearer $A", N: 1.5, ON: true } };
    const content = { inputs: [{ id: "zone", default: "eu" }], servers: { logs } };
    const { servers, dir } = await read(content, { A: "one", API_KEY: "key" });
    expect(servers.logs.args).toEqual(["one", "one", "two", "one", dir, "key", "eu", "$A"]);
    expect(servers.logs.env).toEqual({ A: "Bearer one", N: "1.5", ON: "true" });
  });

  test("an unset one is named, and disables only its entry", async () => {
    const logs = { url, headers: { a: `hunter2 ${variable("LOGS_TOKEN")}` }, tenants: ["acme"] };
    const { servers, problems } = await read({ mcpServers: { logs, other: { url } } }, { LOGS_TOKEN: "" });
    const message = 'server "logs" needs LOGS_TOKEN, which is not set';
    expect(problems).toEqual([
      { severity: "warning", code: "unset_variable", file: "mcp-config/a.json", line: 6, message, server: "logs" },
    ]);
    expect(servers).toEqual({
      logs: { type: "http", disabled: true, disabledReason: `mcp-config/a.json:6: ${message}`, tenants: ["acme"] },
      other: { url },
    });
  });
});

describe("commands and paths", () => {
  test("paths start from the project folder, and env beats envFile", async () => {
    const mcpServers = {
      a: { command: "~/bin/a", envFile: "a.env", env: { B: "entry" } },
      b: { command: "b", cwd: "tools" },
      c: { url, auth: { type: "Bearer", file: "token", perTenant: { acme: { file: "acme" } } } },
    };
    const { servers, dir } = await read({ mcpServers }, {}, { "a.env": "A=file\nB=file" });
    expect(servers).toEqual({
      a: { command: join(homedir(), "bin/a"), cwd: dir, env: { A: "file", B: "entry" } },
      b: { command: "b", cwd: join(dir, "tools") },
      c: { url, auth: { type: "bearer", file: join(dir, "token"), perTenant: { acme: { file: join(dir, "acme") } } } },
    });
  });

  test.each([
    ['npx -y "my server"', { command: "npx", args: ["-y", "my server"] }],
    [["npx", "-y"], { command: "npx", args: ["-y"] }],
    ["my tools/run", { command: "my tools/run" }],
    ["C:\\Program Files\\run.exe", { command: "C:\\Program Files\\run.exe" }],
  ])("the command %j is split only if it is not a path", async (command, expected) => {
    const { servers, dir } = await one({ command }, {}, { "my tools/run": "" });
    expect(servers.logs).toEqual({ ...expected, cwd: dir });
  });
});

test.each([
  [{ timeout: 60 }, { timeoutMs: 60_000 }, "read as seconds. Use timeoutMs"],
  [{ timeout: 3600 }, { timeoutMs: 3_600_000 }, "read as seconds. Use timeoutMs"],
  [{ timeout: 30_000 }, { timeoutMs: 30_000 }, "read as milliseconds. Use timeoutMs"],
  [{ autoApprove: ["drop"] }, {}, "has autoApprove, which Belay does not inherit"],
  [{ trust: true }, {}, "has trust, which Belay does not inherit"],
  [{ watchPaths: ["a"] }, {}, "has watchPaths, which Belay does not know"],
])("%j works, with a warning", async (extra, expected, warning) => {
  const { servers, said } = await one({ url, ...extra });
  expect(servers.logs).toEqual({ url, ...expected });
  expect(said).toEqual([expect.stringMatching(/^warning mcp-config\/a.json:5: server "logs" /)]);
  expect(said[0]).toContain(warning);
});

test.each([
  [{ url, injcet: {} }, ':5: server "logs" is invalid: injcet is not a known key; did you mean "inject"?'],
  [{ url, transport: "htpp" }, 'did you mean "http"?'],
  [{ url, approval: "nevr" }, 'did you mean "never"?'],
  [{ url, auth: { type: "barer" } }, 'did you mean "bearer"?'],
  [
    { url, auth: { type: "bearer", tokn: "hunter2" } },
    ':7: server "logs" is invalid: auth.tokn is not a known key; did',
  ],
  [{ serverUrl: "hunter2@host" }, ':4: server "logs" is invalid: url must be a full URL'],
  [{ command: "x", args: "-y hunter2" }, "args must be a list"],
  [{ command: "x", envFile: "gone.env" }, "has a bad envFile: gone.env: cannot be read"],
  [{ command: "x", url }, "has both command and url"],
  [{ url, httpUrl: `${url}2` }, "has both url and httpUrl"],
  [{ type: "stdio", url }, "has type stdio, which needs a command"],
  ["hunter2", "needs a command, a url or a builtin"],
])("the broken entry %j is kept disabled, and costs only itself", async (logs, message) => {
  const { servers, problems } = await read({ mcpServers: { logs, other: { url } } });
  expect(problems).toMatchObject([{ severity: "error", server: "logs" }]);
  const { type: _transport, ...kept } = servers.logs;
  expect({ ...servers, logs: kept }).toEqual({
    logs: { disabled: true, disabledReason: expect.stringContaining(message) },
    other: { url },
  });
  expect(JSON.stringify([servers, problems])).not.toContain("hunter2");
});

test.each([
  ['{\n"a": { "command": "C:\\Users" }\n}', ":2: not valid JSON: a backslash must be doubled"],
  ['{\n"a": {}\n"b": {}\n}', ":3: not valid JSON: a comma is missing"],
  ["{\n“a”: {}\n}", "this line has curly quotes"],
  ['"mcpServers": {}', ":1: not valid JSON: the file must be one { ... }"],
  [{ mcpServer: { a: { url } } }, ':2: mcpServer is not a known key; did you mean "mcpServers"?'],
  [{ url }, ":1: has no servers"],
  [{ servers: [{ url }] }, ":3: a server needs a name"],
])("the broken file %j costs only itself", async (content, message) => {
  const { servers, said } = await read(content, {}, { "mcp-config/b.json": { other: { url } } });
  expect(said).toEqual([expect.stringContaining(message)]);
  expect(servers).toEqual({ other: { url } });
});

describe("a name used twice", () => {
  test("in two files goes to the first that is not switched off", async () => {
    const files = { "mcp-config/b.json": { logs: { url } }, "mcp-config/c.json": { logs: { command: "x" } } };
    const { servers, said } = await one({ command: "x", disabled: true }, {}, files);
    expect(servers).toEqual({ logs: { url } });
    expect(said).toEqual([
      expect.stringMatching(/^error mcp-config\/c.json:2: .* already defined at mcp-config\/b.json:2/),
    ]);
  });

  test("in one file goes to the last, as in the editor that it came from", async () => {
    const { servers, said } = await read(`{ "logs": { "command": "x" },\n"logs": { "url": "${url}" } }`);
    expect(servers).toEqual({ logs: { url } });
    expect(said).toEqual([expect.stringContaining('warning mcp-config/a.json:2: "logs" appears twice')]);
  });
});

test("with authentication on, the system server is for operators unless it says otherwise", async () => {
  const content = { a: { builtin: "system" }, b: { builtin: "system", roles: ["sre"] }, c: { builtin: "kpi" } };
  const auth = { apiKeys: [{ key: "0123456789abcdef", tenant: "a", user: "b" }] };
  const roles = ({ servers }) => Object.values(servers).map((server) => server.roles);
  expect(roles(await read(content, {}, { "belay.yaml": { auth } }))).toEqual([["operator"], ["sre"], undefined]);
  expect(roles(await read(content))).toEqual([undefined, ["sre"], undefined]);
});

describe("a number where text is wanted", () => {
  const yaml = async (text) => (await load({ "mcp-config/a.yaml": text })).servers;

  test("is taken from the last of two JSON keys", async () => {
    const { servers } = await read('{ "a": { "command": "x", "args": [80] }, "a": { "command": "x", "args": [90] } }');
    expect(servers.a.args).toEqual(["90"]);
  });

  test("keeps its spelling as a YAML key", async () => {
    const { a } = await yaml(`a: { url: "${url}", auth: { type: forward, perTenant: { 007: { token: t } } } }`);
    expect(Object.keys(a.auth.perTenant)).toEqual(["007"]);
  });

  test("keeps its spelling through a YAML alias or merge", async () => {
    const servers = await yaml(`
      a: &a { command: x, tenants: &t [007] }
      b: { command: x, tenants: *t }
      c: { <<: *a }
      d: { <<: [{ command: y }, *a] }
      e: { <<: *a, tenants: [008] }`);
    expect(Object.values(servers).flatMap(({ tenants }) => tenants)).toEqual(["007", "007", "007", "007", "008"]);
  });
});
