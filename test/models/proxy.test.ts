import { request } from "node:http";
import { testMcpServer } from "belay/testing";
import { expect, it, onTestFinished } from "vitest";
import { listen } from "../listen.ts";
import { servePlanningModel, spawnService } from "../process.ts";
import { projectFolder } from "../service.ts";

const hasProxies = process.allowedNodeEnvironmentFlags.has("--use-env-proxy");

it.each([
  ["1", hasProxies ? ["/v1/chat/completions"] : []],
  ["0", []],
])(
  "with NODE_USE_ENV_PROXY=%s, takes Node's choice of proxy for a model, and none for a server",
  async (use, paths) => {
    const seen = new Set<string>();
    const proxy = await listen((req, res) => {
      if (req.method === "POST") seen.add(new URL(req.url).pathname);
      req.pipe(
        request(req.url, { method: req.method, headers: req.headers }, (reply) =>
          reply.pipe(res.writeHead(reply.statusCode, reply.headers)),
        ),
      );
    });
    const server = await testMcpServer({
      tools: { look: { readOnly: true, run: () => "seen" }, fix: { run: () => "fixed" } },
    });
    onTestFinished(() => server.stop());
    const { dir } = projectFolder({
      "mcp-config/ops.json": { mcpServers: { ops: { ...server.entry, approval: "never" } } },
      "experts/probe.yaml": { name: "probe", prompt: "Help.", mcpServers: ["ops"] },
    });
    const env = {
      ...(await servePlanningModel()),
      HTTP_PROXY: proxy.url,
      NODE_USE_ENV_PROXY: use,
      NODE_NO_WARNINGS: "1",
    };
    const { chat } = await spawnService(dir, env);
    const { body } = await chat(JSON.stringify([[{ name: "ops__look" }, { name: "ops__fix" }]]));
    expect(body.toolCalls.map(({ outcome }) => outcome)).toEqual(["ok", "ok"]);
    expect([...seen]).toEqual(paths);
  },
);

it.each([
  // One tunnel is for the check at start, and one for the chat.
  ["HTTPS_PROXY", hasProxies ? 2 : 0],
  ["HTTP_PROXY", 0],
])("tunnels to an HTTPS model only through the proxy for HTTPS (%s)", async (variable, count) => {
  const [proxy, model] = [await listen(() => {}), await listen(() => {})];
  const tunnels = [];
  proxy.http.on("connect", (req, socket) => {
    tunnels.push(req.url);
    socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
  });
  const { dir } = projectFolder({
    "belay.yaml": { models: { default: { baseUrl: `https://127.0.0.1:${model.port}/v1`, model: "m", retries: 0 } } },
    "experts/probe.yaml": { name: "probe", prompt: "Help." },
  });
  const { chat } = await spawnService(dir, { [variable]: proxy.url, NODE_USE_ENV_PROXY: "1", NODE_NO_WARNINGS: "1" });
  expect((await chat("hi")).body.error.message).toContain("cannot be reached");
  await expect.poll(() => tunnels).toEqual(Array(count).fill(`127.0.0.1:${model.port}`));
});
