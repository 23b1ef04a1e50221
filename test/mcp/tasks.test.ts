import { describe, expect, it } from "vitest";
import { servePlanningModel, spawnService } from "../process.ts";
import { projectFolder } from "../service.ts";
import { form } from "./fixtures/tools.mjs";
import { connect, lastingStore } from "./harness.ts";
import { modern, rawServer, refusing } from "./servers.ts";

const DONE = { content: [{ type: "text", text: "rolled" }] };

/** A server whose one write runs as a task. The test moves the task on by changing `task`. */
async function taskServer(revision: "2026" | "2025", handlers = {}) {
  const isModern = revision === "2026";
  const task: Record<string, unknown> = { taskId: "job-1", status: "working", pollInterval: 1, pollIntervalMs: 1 };
  const seen = { calls: 0, polls: 0, cancels: 0, updates: [] };
  const tool = { name: "write", annotations: { destructiveHint: false }, execution: { taskSupport: "required" } };
  const server = await rawServer({
    ...(isModern && modern()),
    "tools/list": () => ({ tools: [tool] }),
    "tools/call"(message, response) {
      const { _meta, task: asked } = message.params;
      const extensions = _meta["io.modelcontextprotocol/clientCapabilities"]?.extensions;
      if (!(isModern ? extensions?.["io.modelcontextprotocol/tasks"] : asked))
        return refusing(-32601, "Only as a task")(message, response);
      seen.calls++;
      return isModern ? { resultType: "task", ...task } : { task };
    },
    "tasks/get"(message, response, { headers }) {
      if (isModern && headers["mcp-name"] !== task.taskId) return refusing(-32602, "Misrouted")(message, response);
      seen.polls++;
      return { ...task, ...(isModern && task.status === "completed" && { result: DONE }) };
    },
    "tasks/result": () => DONE,
    "tasks/update": ({ params }) => ({ count: seen.updates.push(params.inputResponses) }),
    "tasks/cancel": () => ({ count: ++seen.cancels }),
    ...handlers,
  });
  /** Waits for this many more polls. */
  const polled = (count = 1, before = seen.polls) =>
    expect.poll(() => seen.polls - before).toBeGreaterThanOrEqual(count);
  return { ...server, task, seen, polled };
}

describe.each(["2026", "2025"] as const)("a task of revision %s", (revision) => {
  it("is followed past the time-out of a call, and through an outage of its server", async () => {
    const { entry, task, seen, polled, stop, start } = await taskServer(revision);
    const { call, status } = connect({ ...entry, timeoutMs: 2000 });
    const reply = call("write");
    await polled();
    await stop();
    await expect.poll(() => status().state).not.toBe("connected");
    await start();
    await polled(21);
    task.status = "completed";
    expect(await reply).toMatchObject({ outcome: "ok", text: "rolled", attempts: 1 });
    expect(seen).toMatchObject({ calls: 1, cancels: 0 });
  });

  it("is cancelled with its run, and the write is unknown", async () => {
    const { entry, seen, polled } = await taskServer(revision);
    const cancel = new AbortController();
    const reply = connect(entry).call("write", {}, { signal: cancel.signal });
    await polled();
    cancel.abort();
    expect(await reply).toMatchObject({ status: "cancelled", outcome: "unknown" });
    await expect.poll(() => seen.cancels).toBe(1);
  });

  it("that its server has forgotten leaves the write unknown, and not sent again", async () => {
    const { entry, seen } = await taskServer(revision, { "tasks/get": refusing(-32602, "Task not found") });
    const reply = await connect(entry).call("write");
    expect(reply).toMatchObject({ outcome: "unknown", text: expect.stringContaining("Task not found") });
    expect(seen.calls).toBe(1);
  });

  it("that fails leaves the write unknown, with the reason and without secrets", async () => {
    const error = { code: -32602, message: "no room for key-0123456789" };
    const { entry, task } = await taskServer(revision, { "tasks/result": refusing(error.code, error.message) });
    Object.assign(task, { status: "failed", ...(revision === "2026" && { error }) });
    const reply = await connect({ ...entry, headers: { "x-key": "key-0123456789" } }).call("write");
    expect(reply).toMatchObject({ outcome: "unknown", text: expect.stringContaining("no room for [hidden]") });
  });
});

it("a task that never ends is cancelled after ten time-outs", async () => {
  const { entry, seen } = await taskServer("2026");
  expect((await connect({ ...entry, timeoutMs: 400 }).call("write")).outcome).toBe("unknown");
  await expect.poll(() => seen).toMatchObject({ calls: 1, cancels: 1 });
});

it("a task that completes with no result leaves the write unknown", async () => {
  const { entry } = await taskServer("2026", { "tasks/get": () => ({ resultType: "complete", status: "completed" }) });
  expect(await connect(entry).call("write")).toMatchObject({
    outcome: "unknown",
    text: expect.stringContaining("no result, and ended"),
  });
});

it("a task's question outlasts a restart, and is answered once though polls still show it", async () => {
  const { entry, task, seen, polled } = await taskServer("2026");
  const inputRequests = { go: { method: "elicitation/create", params: form("it") } };
  Object.assign(task, { status: "input_required", inputRequests });
  const store = await lastingStore();
  const before = connect(entry, { store });
  const paused = await before.call("write");
  await before.graph.close();
  await before.mcp.close();
  const reply = connect(entry, { store }).answer(paused, { sure: true });
  await polled(3);
  task.status = "completed";
  expect(await reply).toMatchObject({ outcome: "ok", text: "rolled" });
  expect(seen).toMatchObject({
    calls: 1,
    cancels: 0,
    updates: [{ go: { action: "accept", content: { sure: true } } }],
  });
});

it("a write that runs as a task is followed through a shutdown, a kill and an outage, and is sent once", async () => {
  const { entry, task, seen, polled, stop, start } = await taskServer("2026");
  const { dir } = projectFolder({
    "belay.yaml": "drainMs: 50",
    "mcp-config/ops.json": { mcpServers: { ops: entry } },
    "experts/probe.yaml": "name: probe\nprompt: Help.\nmcpServers: [ops]\n",
  });
  const env = await servePlanningModel();
  const first = await spawnService(dir, env);
  await expect.poll(async () => (await first.get("/mcp/servers")).body.servers[0].state).toBe("connected");
  const message = JSON.stringify([[{ name: "ops__write" }]]);
  const { runId } = (await first.post("/experts/probe/chat", { message, background: true })).body;
  await polled();
  process.kill(first.pid, "SIGTERM");
  await first.exited;

  const second = await spawnService(dir, env);
  await polled();
  await second.kill();

  task.status = "completed";
  await stop();
  const third = await spawnService(dir, env);
  await expect.poll(async () => (await third.get("/mcp/servers")).body.servers[0].failedRefreshes).toBeGreaterThan(2);
  await start();
  await expect
    .poll(async () => (await third.get(`/runs/${runId}`)).body)
    .toMatchObject({ status: "completed", toolCalls: [{ outcome: "ok", attempts: 1 }] });
  expect((await third.get("/writes")).body.writes).toMatchObject([{ outcome: "ok" }]);
  expect(seen).toMatchObject({ calls: 1, cancels: 0 });
});
