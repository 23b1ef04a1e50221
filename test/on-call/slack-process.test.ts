import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { testMcpServer } from "belay/testing";
import { expect, it, onTestFinished } from "vitest";
import { servePlanningModel, spawnService } from "../process.ts";
import { projectFolder } from "../service.ts";
import { alert, group, HOOK_SECRET, SECRET } from "./harness.ts";
import { failNext } from "./slack.ts";
import { shown, startSlack } from "./slack-stand-in.ts";

it("posts each message once and runs the remedy once, though it is killed while Slack takes a post", async () => {
  const slack = await startSlack();
  const server = await testMcpServer({ tools: { fix: { run: () => "fixed" } } });
  onTestFinished(() => server.stop());
  const env = await servePlanningModel(() => [[{ name: "ops__fix" }]]);
  const { dir } = projectFolder({
    "experts/probe.yaml": { name: "probe", prompt: "Hi", mcpServers: ["ops"] },
    "mcp-config/ops.json": { mcpServers: { ops: server.entry } },
    "belay.yaml": {
      triggers: { alerts: { type: "alertmanager", expert: "probe", secret: SECRET, notify: ["channel"] } },
      notifiers: { channel: { ...slack.settings, users: { UANN: "ann" } } },
    },
  });
  const killed = await spawnService(dir, env);
  const restarted = new Promise((resolve) => {
    const afterwards = () => killed.kill().then(() => resolve(spawnService(dir, env)));
    failNext(slack, "chat.postMessage", undefined, { afterwards });
  });
  await killed.post("/triggers/alerts", group("g", alert("A")), { headers: { authorization: `Bearer ${SECRET}` } });
  await restarted;
  expect(await slack.press("UANN", "Approve", await slack.shows("Approval needed"))).toBe(true);
  await slack.shows("ops__fix has run.");
  expect(slack.posts.map((message) => shown(message).split("\n")[0])).toEqual([
    "A: A is bad",
    "Approved by ann",
    "done",
  ]);
  expect(server.calls).toHaveLength(1);
});

/** Closes the service once its input ends. The process must then end by itself. */
const PROGRAM = `
  import { createRequire } from "node:module";
  import { text } from "node:stream/consumers";
  const { createBelay } = await import(${JSON.stringify(new URL("../../dist/index.js", import.meta.url))});
  const belay = await createBelay({ dir: process.cwd() });
  await text(process.stdin);
  await belay.close();
  const files = Object.keys(createRequire(process.cwd() + "/").cache).join();
  console.log(["web-api", "socket-mode"].filter((name) => new RegExp("@slack." + name).test(files)).join());
`;

it.each([
  ["a webhook", ""],
  ["no appToken", "web-api"],
  ["a connection", "web-api,socket-mode"],
  ["a Slack that hangs", "web-api,socket-mode"],
])("with %s, loads only '%s' of Slack's packages, and leaves nothing open", async (what, loaded) => {
  const slack = await startSlack();
  const channel =
    what === "a webhook"
      ? { type: "webhook", url: slack.server.url, secret: HOOK_SECRET }
      : { ...slack.settings, ...(what === "no appToken" && { appToken: undefined }) };
  if (what === "a Slack that hangs") slack.fault = () => new Promise(() => {});
  const { dir: cwd } = projectFolder({ "belay.yaml": { notifiers: { channel } } });
  const env = { BELAY_LOG_LEVEL: "silent" };
  const running = promisify(execFile)(process.execPath, ["--input-type=module", "-e", PROGRAM], {
    cwd,
    env,
    timeout: 15_000,
  });
  if (channel.appToken) await expect.poll(() => slack.calls.length).toBe(1);
  if (what === "a connection") await expect.poll(() => slack.connections.length).toBe(1);
  running.child.stdin.end();
  expect((await running).stdout.trim()).toBe(loaded);
});
