import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { faulty } from "../mcp/servers.ts";
import { projectFolder, startService } from "../service.ts";
import { belay, MAIN, start, yamlExpert } from "./binary.ts";

async function project() {
  const schema = z.object({ id: z.string(), limit: z.int().optional(), tenant_id: z.string() });
  const server = await faulty({
    tools: {
      find: { readOnly: true, description: "Finds\n\x1b[2Jthings.", schema, run: (args) => args },
      drop: { destructive: true, run: () => "dropped" },
    },
  });
  const mcpServers = {
    s: { ...server.entry, inject: { tenant_id: "tenant" } },
    theirs: { ...server.entry, tenants: ["acme"] },
  };
  const { dir } = projectFolder({ "mcp-config/s.json": { mcpServers } });
  return { server, dir, mcp: (...args: string[]) => belay(["mcp", ...args], { cwd: dir }) };
}

async function connected(transport) {
  const client = new Client({ name: "test", version: "1" });
  const errors: Error[] = [];
  client.onerror = (error) => errors.push(error);
  await client.connect(transport);
  onTestFinished(() => client.close());
  return { client, errors };
}

const overStdio = (args: string[], env = {}) =>
  connected(new StdioClientTransport({ command: process.execPath, args: [MAIN, ...args], env, stderr: "ignore" }));

test("keeps the digits of a long integer in a call, its approval and its result", async () => {
  const { mcp, server } = await project();
  const pair = "id=7340032118845512193";
  expect((await mcp("call", "s", "drop", pair)).stderr).toMatch(/"id": ?7340032118845512193/);
  expect((await mcp("call", "s", "drop", pair, "--yes", "--json")).stdout).toContain('"id": 7340032118845512193');
  expect(String(server.calls[0].arguments.id)).toBe("7340032118845512193");
});

test("lists servers and tools, with nothing that a terminal would act on", async () => {
  const { mcp } = await project();
  const [servers, tools, one] = await Promise.all([mcp("list"), mcp("tools", "s"), mcp("tools", "s", "find")]);
  expect(servers.stdout).toMatch(/^s +connected +http +2\ntheirs +idle +http +- +needs --tenant acme$/m);
  expect(tools.stdout).toMatch(/^s +find +reads +Finds \\u001b\[2Jthings.\ns +drop +writes, asks first/m);
  expect(one.stdout).toMatch(/\nid +string +required\nlimit +integer +optional\n$/);
});

test("calls a tool with typed and injected arguments, and sends none that do not fit", async () => {
  const { mcp, server } = await project();
  const [found, unfit, unknown] = await Promise.all([
    mcp("call", "s", "find", "id=007", "limit=2", "tenant_id=other", "--tenant", "acme", "--json"),
    mcp("call", "s", "find", '{"limit": 1}'),
    mcp("call", "s", "fnid"),
  ]);
  expect(JSON.parse(found.stdout)).toMatchObject({ outcome: "ok", data: { id: "007", limit: 2, tenant_id: "acme" } });
  expect(unfit).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("✗ s__find invalid") });
  expect(unknown.stderr).toBe('belay: the server has no tool "fnid"; did you mean "find"?\n');
  expect(server.calls).toHaveLength(1);
});

test("sends a call that needs approval only after a yes, and never twice", async () => {
  const { mcp, server, dir } = await project();
  expect(await mcp("call", "s", "drop")).toMatchObject({ code: 1, stderr: expect.stringContaining("--yes") });
  expect(server.calls).toEqual([]);

  const asking = start(["mcp", "call", "s", "drop"], { cwd: dir, terminal: true });
  await asking.answer("Approve?", "y\r");
  expect(await asking.ended).toMatchObject({ code: 0, stdout: "dropped\n" });

  server.fail("lose_reply");
  expect(await mcp("call", "s", "drop", "--yes")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("unknown"),
  });
  expect(server.calls).toHaveLength(2);
});

test("mcp serve offers a key's experts, and writes nothing but the protocol", async () => {
  const key = "a-key-of-sixteen-letters";
  const { dir } = projectFolder({
    "belay.yaml": { auth: { apiKeys: [{ key, tenant: "acme", user: "u" }] } },
    "experts/hidden.yaml": { ...yamlExpert("hidden"), tenants: ["other"] },
    "experts/loud.js": `import { AgentFlow } from "belay"; console.log("noise");
      export default class extends AgentFlow { name = "loud"; prompt() { return ""; } }`,
  });
  expect(await belay(["mcp", "serve"], { cwd: dir })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("BELAY_API_KEY"),
  });
  const { client, errors } = await overStdio(["mcp", "serve", "--dir", dir], { BELAY_API_KEY: key });
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["loud"]);
  expect(JSON.stringify(await client.callTool({ name: "loud", arguments: { message: "hi" } }))).toMatch(/offline/i);
  expect(errors).toEqual([]);
});

test("the KPIs of a running service can be read with ops and with mcp call", async () => {
  const kpi = { builtin: "kpi", inject: { tenant_id: "tenant" } };
  const files = { "experts/probe.yaml": yamlExpert("probe"), "mcp-config/s.json": { mcpServers: { kpi } } };
  const { dir, chat } = await startService({ files });
  await chat("hi");
  const { client } = await overStdio(["ops", "kpi", "--dir", dir]);
  const { structuredContent } = await client.callTool({ name: "runs", arguments: { tenant_id: "local" } });
  expect(structuredContent).toMatchObject({ runs: 1 });
  expect(JSON.parse((await belay(["mcp", "call", "kpi", "runs"], { cwd: dir })).stdout)).toMatchObject({ runs: 1 });
});

test("ops serves HTTP on loopback until it is stopped, and stdio until its client leaves", async () => {
  const { dir } = projectFolder();
  const { sees, seen, child, ended } = start(["ops", "system", "--port", "0"], { cwd: dir });
  await sees("/mcp\n");
  const { client } = await connected(
    new StreamableHTTPClientTransport(new URL(/http:\S+/.exec(seen.stderr)?.[0] ?? "")),
  );
  expect((await client.listTools()).tools.map(({ name }) => name)).toContain("disks");
  child.kill("SIGTERM");
  expect((await ended).code).toBe(0);

  expect(await belay(["ops", "system"], { cwd: dir })).toMatchObject({ code: 0, stdout: "" });
  const exposed = await belay(["ops", "system", "--port", "0", "--host", "192.0.2.1"], { cwd: dir });
  expect(exposed).toMatchObject({ code: 1, stderr: expect.stringContaining("--allow-unauthenticated") });
});
