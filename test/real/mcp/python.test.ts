import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { beforeAll, expect, it, onTestFinished } from "vitest";
import { findProgram, freePort, startProcess } from "../components.ts";
import { expertOn } from "./expert.ts";

const script = (name: string) => fileURLToPath(new URL(name, import.meta.url));
const env = { FASTMCP_CHECK_FOR_UPDATES: "off" };
let python: string;

beforeAll(() => {
  const install = 'micromamba create -p DIR -c conda-forge "mcp<2" fastmcp websockets';
  python = findProgram("python3", { setting: "BELAY_TEST_PYTHON", install });
  if (spawnSync(python, ["-c", "import fastmcp, mcp.server.websocket, websockets"]).status !== 0) {
    throw new Error(`${python} lacks the MCP packages. Install them (${install}) and set BELAY_TEST_PYTHON to DIR.`);
  }
});

/** Starts a script whose last argument is a port, and gives its address. */
async function start(...args: string[]) {
  const port = await freePort();
  const server = await startProcess(python, [...args, `${port}`], { ready: /Uvicorn running/, env });
  onTestFinished(() => server.stop("SIGKILL"));
  return `127.0.0.1:${port}`;
}

it.each(["stdio", "http", "sse"])("an expert uses a FastMCP server over %s", async (transport) => {
  const args = [script("fastmcp_server.py"), transport];
  const path = transport === "sse" ? "sse" : "mcp";
  const entry =
    transport === "stdio" ? { command: python, args, env } : { url: `http://${await start(...args)}/${path}` };
  const { call, answer } = await expertOn({ ...entry, inject: { tenant_id: "tenant" } });
  expect((await call("usage", { days: 7, tenant_id: "forged" })).toolCalls[0].data).toEqual({
    tenant: "local",
    days: 7,
  });
  expect(await call("broken")).toMatchObject({
    answer: expect.stringContaining("no such shard"),
    toolCalls: [{ outcome: "error" }],
  });
  expect((await answer(await call("scale"), { value: 3 })).answer).toBe("scaled to 3");
});

it("an expert uses a Python WebSocket server", async () => {
  const { call } = await expertOn({ url: `ws://${await start(script("websocket_server.py"))}` });
  expect((await call("shout", { text: "héllo" })).answer).toBe("HÉLLO");
});
