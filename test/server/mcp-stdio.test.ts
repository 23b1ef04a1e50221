import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as OldTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { openStore } from "belay";
import { expect, it, onTestFinished } from "vitest";
import { projectFolder } from "../service.ts";

const BELAY = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const info = { name: "test", version: "1" };

const EXPERT = `
import { AgentFlow, defineTool } from "belay";
import { scriptedModel } from "belay/testing";

export default class extends AgentFlow {
  name = "probe";
  description = "Calls the tool that the message names.";
  model = scriptedModel(({ messages }) =>
    messages.at(-1).role === "user" ? { calls: [{ name: messages.at(-1).content }] } : "Done.");
  tools = [
    defineTool({ name: "look", description: "", readOnly: true, run: () => "seen" }),
    defineTool({ name: "hold", description: "", readOnly: true, run: () => new Promise(() => {}) }),
    defineTool({ name: "wipe", description: "", approval: true, run: () => "wiped" }),
  ];
  prompt() { return ""; }
}`;

async function connect(generation: string, dir: string) {
  const server = { command: process.execPath, args: [BELAY, "mcp", "serve", "--dir", dir] };
  if (generation === "v1") {
    const client = new OldClient(info);
    await client.connect(new OldTransport(server));
    onTestFinished(() => client.close());
    return { client, call: (params: { name: string }, options = {}) => client.callTool(params, undefined, options) };
  }
  const client = new Client(info, { versionNegotiation: { mode: { pin: "2026-07-28" } } });
  await client.connect(new StdioClientTransport(server));
  onTestFinished(() => client.close());
  return { client, call: (params: { name: string }, options = {}) => client.callTool(params, options) };
}

it.each(["v1", "v2"])("serves the %s client: results, progress, pauses and cancellation", async (generation) => {
  const { dir } = projectFolder({ "experts/probe.mjs": EXPERT });
  const { client, call } = await connect(generation, dir);
  const say = (message: string) => ({ name: "probe", arguments: { message } });
  expect((await client.listTools()).tools).toMatchObject([{ name: "probe" }]);
  expect(await call(say("look"))).toMatchObject({ structuredContent: { answer: "Done." } });
  expect(JSON.stringify((await call(say("wipe"))).content)).toContain("belay serve");

  const store = await openStore({ file: join(dir, ".belay/belay.db"), readOnly: true });
  onTestFinished(() => store.close());
  const statuses = async () => (await store.threads({ tenant: "local", limit: 9 })).items.map(({ status }) => status);
  const hold = (then: () => void, signal?: AbortSignal) =>
    call(say("hold"), { signal, onprogress: ({ message = "" }) => message === "Calling hold" && then() });

  const stop = new AbortController();
  await expect(hold(() => stop.abort(), stop.signal)).rejects.toThrow();
  await expect.poll(statuses).toEqual(["cancelled", "interrupted", "completed"]);

  await expect(hold(() => void client.close())).rejects.toThrow();
  await expect.poll(statuses).toEqual(["cancelled", "cancelled", "interrupted", "completed"]);
});

it("ends by itself when its input does, having written nothing", async () => {
  const child = spawn(process.execPath, [BELAY, "mcp", "serve", "--dir", projectFolder().dir], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill());
  const exited = once(child, "exit");
  child.stdin.end();
  expect(await child.stdout.toArray()).toEqual([]);
  expect(await exited).toEqual([0, null]);
});
