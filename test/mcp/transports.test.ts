import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { McpServer } from "@modelcontextprotocol/server";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { connect, connectInService, contextOf } from "./harness.ts";
import { KINDS, NETWORK, STDIO, serve, stdioEntry } from "./servers.ts";

const run = promisify(execFile);

/** A process that has ended, and that nobody has waited for, does not count. */
const isRunning = (pid: string) =>
  run("ps", ["-o", "stat=", "-p", pid]).then(
    ({ stdout }) => !stdout.trim().startsWith("Z"),
    () => false,
  );

describe.each(KINDS)("over %s", (kind) => {
  it("calls tools, passes on progress, and sees the tools change", async () => {
    const { call, attempt, names, status } = connect((await serve(kind)).entry);
    expect(await call("echo", { text: "héllo 🙂" })).toMatchObject({ outcome: "ok", text: "echo:héllo 🙂", gaps: [] });
    expect(status().protocolVersion).toBe(kind.startsWith("modern") ? "2026-07-28" : "2025-11-25");

    const progress = vi.fn();
    await attempt("slow", { steps: 3, stepMs: 5 }, contextOf({ progress }));
    expect(progress.mock.calls.map(([report]) => report.progress)).toEqual([1, 2, 3]);

    await call("grow");
    await expect.poll(names).toContain("ops__grown");
    expect(status().refreshes).toBe(0);
  });

  it("settles a write as unknown when the server dies under it, and then works again", async () => {
    const { call } = connect({ ...(await serve(kind)).entry, timeoutMs: 600_000 });
    expect(await call("die")).toMatchObject({ outcome: "unknown", attempts: 1 });
    expect(await call("write")).toMatchObject({ outcome: "ok" });
  });

  it("refuses a message over the size limit, without asking for it again", async () => {
    const { call } = await connectInService((await serve(kind)).entry, { limits: { mcpMessageBytes: 100_000 } });
    expect((await call("big", { bytes: 90_000 })).outcome).toBe("ok");
    const reply = await call("big", { bytes: 400_000 });
    expect(reply).toMatchObject({ outcome: "unavailable", attempts: 1 });
    expect(reply.text).toContain("limit of 100000 bytes");
    expect((await call("echo")).outcome).toBe("ok");
  });
});

describe.each(NETWORK)("over %s", (kind) => {
  it("runs a write once, in the same turn, after the server has restarted", async () => {
    const server = await serve(kind);
    const { call } = connect(server.entry);
    await call("echo");
    await server.restart();
    // Lets the news of the closed sockets arrive.
    await fetch(`${server.url}/messages`);
    expect(await call("write")).toMatchObject({ outcome: "ok" });
    expect(server.ran).toEqual(["echo", "write"]);
  });

  it("sends headers and the token with every request", async () => {
    const seen = new Set();
    const server = await serve(kind, ({ headers }) => !!seen.add(`${headers["x-team"]} ${headers.authorization}`));
    const { call } = connect({
      ...server.entry,
      headers: { "X-Team": "sre" },
      auth: { type: "bearer", token: "t0ken" },
    });
    expect((await call("echo")).outcome).toBe("ok");
    expect([...seen]).toEqual(["sre Bearer t0ken"]);
  });

  it("names rejected credentials as the cause", async () => {
    const { mcp, status } = connect((await serve(kind, () => false)).entry);
    await mcp.refresh();
    expect(status()).toMatchObject({
      state: "down",
      reason: expect.stringContaining("rejected the credentials (HTTP 401"),
    });
  });
});

it("keeps a silent response open for longer than an idle socket", async () => {
  const { call } = connect((await serve("http")).entry);
  expect(await call("slow", { steps: 1, stepMs: 1800 })).toMatchObject({ outcome: "ok", attempts: 1 });
});

describe("a bare URL", () => {
  it("falls back to SSE", async () => {
    const { call, status } = connect({ url: (await serve("sse")).entry.url });
    expect((await call("echo")).outcome).toBe("ok");
    expect(status().transport).toBe("sse");
  });

  it("does not fall back after an authentication error", async () => {
    const methods = new Set();
    const server = await serve("sse", ({ method }) => !methods.add(method));
    await connect({ url: server.entry.url }).mcp.refresh();
    expect([...methods]).toEqual(["POST"]);
  });
});

describe("a command", () => {
  it("gets its own env over a small base, and may print a banner", async () => {
    vi.stubEnv("SERVICE_SECRET", "not for servers");
    const { call, logs } = connect({ ...stdioEntry("noisy"), env: { REGION: "eu" } });
    expect((await call("env", { name: "REGION" })).text).toBe("eu");
    expect((await call("env", { name: "PATH" })).text).toBe(process.env.PATH);
    expect((await call("env", { name: "SERVICE_SECRET" })).text).toBe("undefined");
    expect(logs).toContainEqual(expect.objectContaining({ text: "warming up" }));
  });

  it.each([
    ["exits when it is asked for its revisions", ["touchy"]],
    ["is modern, and too slow for the first probe", ["modern", "slow"]],
  ])("is reached even if it %s", async (_what, flags) => {
    const { call } = connect(stdioEntry(...flags));
    expect((await call("echo")).outcome).toBe("ok");
  });

  it.each([
    [{ command: "belay-no-such-program" }, '"belay-no-such-program" was not found'],
    [{ command: "sh", cwd: "/no/such/folder" }, 'there is no folder "/no/such/folder"'],
    [
      { command: "sh", args: ["-c", "echo bad key $API_KEY >&2; exit 7"], env: { API_KEY: "sk-12345678" } },
      "exited (7); its last output was: bad key [hidden]",
    ],
  ])("says why it did not start: %j", async (entry, reason) => {
    const { mcp, status } = connect(entry);
    await mcp.refresh();
    expect(status().reason).toContain(reason);
  });

  it("ends with its whole process group on close, even if it ignores being asked", async () => {
    const { call, mcp } = connect({ command: "sh", args: ["-c", `"${process.execPath}" "${STDIO}" stubborn; true`] });
    const { text: pid } = await call("pid");
    expect(await isRunning(pid)).toBe(true);
    await mcp.close();
    await expect.poll(() => isRunning(pid)).toBe(false);
  });

  it("ends with its whole process group after a failed start", async () => {
    const { mcp, logs, status } = connect({
      command: "sh",
      args: ["-c", "sleep 100 & echo $! >&2; wait"],
      connectTimeoutMs: 200,
    });
    await mcp.refresh();
    expect(status().reason).toContain("did not answer within 200 ms");
    await expect.poll(() => isRunning(logs.find((line) => line.stderr).stderr)).toBe(false);
  });

  it("has its stderr logged for the first failed start, and not for each retry", async () => {
    const said = { info: 0, debug: 0 };
    const count = (level) => (fields) => (said[level] += Number("stderr" in fields));
    const logger = { warn() {}, error() {}, info: count("info"), debug: count("debug"), child: () => logger };
    const { mcp } = connect({ command: "sh", args: ["-c", "echo no token >&2; exit 1"] }, { logger });
    await mcp.refresh();
    const first = said.info;
    expect(first).toBeGreaterThan(0);
    await expect.poll(() => said.debug).toBeGreaterThan(0);
    expect(said.info).toBe(first);
  });

  it("ends when this process exits without closing it", async () => {
    const script = `
      const { MCPRuntime } = await (await import("jiti")).createJiti(process.cwd()).import(process.argv[1]);
      const mcp = new MCPRuntime({ mcpServers: { ops: JSON.parse(process.argv[2]) } }, { servers: ["ops"] });
      await mcp.refresh();
      const tool = (await mcp.getTools()).find(({ name }) => name === "ops__pid");
      console.log((await tool.call({}, { signal: new AbortController().signal })).text);
      process.exit();`;
    const runtime = fileURLToPath(new URL("../../src/mcp/runtime.ts", import.meta.url));
    const args = ["--input-type=module", "-e", script, runtime, JSON.stringify(stdioEntry("stubborn"))];
    const { stdout } = await run(process.execPath, args);
    expect(stdout).toMatch(/^\d+\n$/);
    await expect.poll(() => isRunning(stdout.trim())).toBe(false);
  });
});

it("does not start without a bundled server, even if the machine is slow to load it", async () => {
  const { connect: connectServer } = McpServer.prototype;
  const connecting = vi.spyOn(McpServer.prototype, "connect").mockImplementation(async function (transport) {
    await sleep(3300);
    return connectServer.call(this, transport);
  });
  onTestFinished(() => connecting.mockRestore());
  const { mcp } = await connectInService({ builtin: "kpi" });
  expect(mcp.snapshot()).toMatchObject([{ state: "connected" }]);
});

it("runs a bundled server in this process, and a fresh one after a refresh", async () => {
  const connecting = vi.spyOn(McpServer.prototype, "connect");
  onTestFinished(() => connecting.mockRestore());
  const { call, mcp } = await connectInService({ builtin: "kpi" });
  const areConnected = () => connecting.mock.contexts.map((server) => server.isConnected());
  expect((await call("runs")).outcome).toBe("ok");
  expect(areConnected()).toEqual([true]);
  await mcp.refresh();
  await expect.poll(areConnected).toEqual([false, true]);
  expect(await call("runs")).toMatchObject({ outcome: "ok", attempts: 1 });
});
