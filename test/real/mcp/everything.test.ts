import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { expect, it, onTestFinished } from "vitest";
import { freePort, startProcess } from "../components.ts";
import { expertOn } from "./expert.ts";

const SERVER = createRequire(import.meta.url).resolve("@modelcontextprotocol/server-everything/dist/index.js");
const LOOPBACK = fileURLToPath(new URL("loopback.cjs", import.meta.url));

async function start(mode: string, port: number) {
  const server = await startProcess(process.execPath, ["-r", LOOPBACK, SERVER, mode], {
    ready: /on port/,
    env: { PORT: `${port}` },
  });
  onTestFinished(() => server.stop("SIGKILL"));
  return server;
}

const NETWORK = { streamableHttp: "/mcp", sse: "/sse" };

async function entryFor(mode: string) {
  if (mode === "stdio") return { command: process.execPath, args: [SERVER, mode] };
  const port = await freePort();
  await start(mode, port);
  return { url: `http://127.0.0.1:${port}${NETWORK[mode]}` };
}

it.each(["stdio", ...Object.keys(NETWORK)])("an expert uses server-everything over %s", async (mode) => {
  const { call, answer } = await expertOn({ ...(await entryFor(mode)), approval: "never" });
  expect((await call("get-sum", { a: 2, b: 40 })).answer).toContain("42");
  expect((await call("get-structured-content", { location: "Chicago" })).toolCalls[0].data).toHaveProperty(
    "temperature",
  );
  expect((await call("get-tiny-image")).answer).toMatch(/\[image: image\/png, \d+ bytes\]/);
  expect((await call("trigger-long-running-operation", { duration: 0.3, steps: 3 })).answer).toContain("completed");

  const paused = await call("trigger-elicitation-request");
  expect(paused.status).toBe("interrupted");
  expect((await answer(paused, { name: "a name" })).answer).toContain("Name: a name");

  const [, link] = /resource_link: .*?(demo:[^,\]]+)/.exec((await call("get-resource-links", { count: 1 })).answer);
  expect((await call("read_resource", { uri: link })).answer).toContain("Resource 1");
  expect((await call("read_resource")).answer).toContain("uriTemplate");

  for (const errorPath of [false, true]) {
    const page = await call("trigger-url-elicitation", { url: "https://login.example.com/", errorPath });
    expect(page.interrupts[0].text).toContain("Open this page");
    let reply = await answer(page, {});
    if (errorPath) reply = await answer(reply, {});
    expect(reply.toolCalls).toMatchObject([{ outcome: "ok" }]);
  }
});

it("an expert follows a task of server-everything, and answers its question", async () => {
  const { call, answer } = await expertOn({ ...(await entryFor("streamableHttp")), approval: "never" });
  const research = await call("simulate-research-query", { topic: "python", ambiguous: true });
  expect((await answer(research, { interpretation: "snake" })).answer).toContain("Research Report: python (snake)");
});

it.each(Object.entries(NETWORK))(
  "a restart of server-everything over %s costs the turn nothing",
  async (mode, path) => {
    const port = await freePort();
    const server = await start(mode, port);
    const { call } = await expertOn({ url: `http://127.0.0.1:${port}${path}` });
    await server.stop("SIGKILL");
    await start(mode, port);
    expect((await call("echo", { message: "again" })).toolCalls).toMatchObject([{ outcome: "ok" }]);
  },
);
