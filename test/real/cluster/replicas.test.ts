import { createBelay, defineModel, defineTool, MCPRuntime } from "belay";
import { replay, testMcpServer } from "belay/testing";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { silentLogger } from "../../../src/core/logger.ts";
import { openStore } from "../../../src/store/open-store.ts";
import { belay } from "../../cli/binary.ts";
import { expectWhole, gate, plan, planningModel } from "../../harness.ts";
import { eventsIn, expertWith, projectFolder, startService } from "../../service.ts";
import { accepted, finished, key, log } from "../../store/entries.ts";
import { query } from "../store/postgres-server.ts";
import { follow, post } from "./fleet.ts";
import { useServers } from "./servers.ts";

const servers = useServers();

/** Two replicas in this process. `fields` makes the expert of each, given its number. */
async function startPair(fields, options = {}) {
  const env = await servers.newCluster();
  const start = (n: number) =>
    startService({
      env,
      experts: [expertWith((expert) => ({ model: planningModel(), ...fields(n, expert) }))],
      ...options,
    });
  const replicas = await Promise.all([start(0), start(1)]);
  const store = await openStore({ url: env.BELAY_DATABASE_URL, shared: true });
  onTestFinished(() => store.close());
  return { replicas, store, env, entries: (threadId: string) => store.read(key(threadId, "local")) };
}

/** A model that writes `first`, says which replica it is on, and writes `rest` when it is told to. */
function pausingModel(first: string, rest: string) {
  const [reached, released] = [gate<number>(), gate()];
  const on = (replica: number) =>
    defineModel({
      name: "pausing",
      async *stream() {
        yield { type: "text", text: first };
        reached.open(replica);
        await released.opened;
        yield { type: "text", text: rest };
        const usage = { inputTokens: 1, outputTokens: 1 };
        yield { type: "done", message: { role: "assistant", content: first + rest }, usage, model: "pausing" };
      },
    });
  return { on, reached: reached.opened, release: released.open };
}

const textOf = (stream: string) =>
  eventsIn(stream).reduce(
    (text, event) => (event.type === "text.reset" ? "" : event.type === "text.delta" ? text + event.text : text),
    "",
  );

async function openWorkflows({ BELAY_TEMPORAL_TASK_QUEUE: queue }) {
  const ids = [];
  const filter = `TaskQueue = '${queue}' and WorkflowType = 'thread' and ExecutionStatus = 'Running'`;
  for await (const { workflowId } of servers.temporal.client.workflow.list({ query: filter })) ids.push(workflowId);
  return ids;
}

it("applies the middleware of belay.yaml on whichever replica takes or runs a message", async () => {
  const tools = [defineTool({ name: "look_up", description: "", readOnly: true, run: () => "CUST-42" })];
  const files = { "belay.yaml": { middleware: [{ redact: { patterns: ["CUST-[0-9]+"] } }] } };
  const { replicas, entries } = await startPair(() => ({ tools }), { files });
  for (const { chat } of replicas) {
    const { body } = await chat(plan([{ name: "look_up", arguments: { id: "CUST-7" } }]), { threadId: "t" });
    expect(body.answer).toBe("saw: [redacted]");
  }
  expect(JSON.stringify(await entries("t"))).not.toContain("CUST-");
});

it("follows a run on one replica from a stream on the other, with text of any length", async () => {
  const [first, rest] = ["😀 long ".repeat(3000), "and the end"];
  const model = pausingModel(first, rest);
  const { replicas } = await startPair((n) => ({ model: model.on(n) }));
  const runId = await post(replicas[0], "t");
  const owner = await model.reached;
  const far = await follow(replicas[1 - owner], runId);
  await expect.poll(() => textOf(far.text)).toBe(first);
  model.release();
  expect(textOf(await far.ended)).toBe(first + rest);
  const logged = (text: string) => eventsIn(text).filter(({ seq }) => seq);
  expect(logged(far.text)).toEqual(logged(await (await follow(replicas[owner], runId)).ended));
  const counted = await Promise.all(replicas.map(async (one) => (await one.request("GET", "/metrics")).text));
  expect(counted.map((text) => /^belay_runs_total\{.*completed.*\} 1$/m.test(text))).toEqual([
    owner === 0,
    owner === 1,
  ]);
});

it("takes a thread's messages, answers, cancels and repeats on either replica", async () => {
  const [ran, aborted] = [vi.fn(), gate()];
  let napping = gate<number>();
  const { replicas, entries, env } = await startPair((n) => ({
    tools: [
      defineTool({ name: "drop", description: "", approval: true, run: ran }),
      defineTool({ name: "brief", description: "", approval: () => ({ expiresInMs: 300 }), run: ran }),
      defineTool({
        name: "nap",
        description: "",
        run(_args, { signal }) {
          napping.open(n);
          signal.addEventListener("abort", () => aborted.open());
          return new Promise(() => {});
        },
      }),
    ],
  }));
  const [a, b] = replicas;

  // A cancel reaches the replica that has the run, and what was queued on both goes on in order.
  const first = a.chat(plan([{ name: "nap" }]), { threadId: "t" });
  const owner = await napping.opened;
  const order = ["1", "2", "3", "4"];
  const queued = [];
  for (const message of order) {
    const body = { message, threadId: "t", stream: true };
    queued.push(await replicas[Number(message) % 2].open("POST", "/api/v1/experts/probe/chat", body));
  }
  await replicas[1 - owner].post("/threads/t/cancel");
  await aborted.opened;
  expect((await first).body).toMatchObject({ status: "cancelled", toolCalls: [{ outcome: "unknown" }] });
  for (const response of queued) expect(eventsIn(await response.text()).at(-1).status).toBe("completed");
  const heard = (await entries("t")).filter(({ message }) => message?.role === "user");
  expect(heard.slice(1).map(({ message }) => message.content)).toEqual(order);
  expectWhole(await entries("t"));

  // A paused thread has no workflow, and of two approvals one wins.
  const [{ id }] = (await a.chat(plan([{ name: "drop" }]), { threadId: "u" })).body.interrupts;
  await expect.poll(() => openWorkflows(env)).toEqual([]);
  const answers = { [id]: { approved: true } };
  const approvals = await Promise.all(replicas.map((one) => one.post("/threads/u/resume", { answers })));
  expect(approvals.map(({ status }) => status).sort()).toEqual([200, 409]);
  expect(ran).toHaveBeenCalledOnce();

  // Either replica exports the whole thread, and so does the command, from the database alone.
  const exports = await Promise.all(replicas.map(async (one) => (await one.get("/threads/u/export")).body));
  const printed = await belay(["export", "u"], { cwd: projectFolder().dir, env });
  for (const { events } of [exports[1], JSON.parse(printed.stdout)]) expect(events).toEqual(exports[0].events);
  const experts = [expertWith({ tools: [defineTool({ name: "drop", description: "", approval: true, run: ran })] })];
  expect(await replay(exports[0], { dir: a.dir, env: {}, experts, model: planningModel() })).toMatchObject({
    runs: [{ status: "completed", toolCalls: [{ name: "drop", outcome: "ok" }], answers: [{ by: "local" }] }],
    diverged: [],
  });
  expect(ran).toHaveBeenCalledOnce();

  // A question expires once, though both replicas look for it.
  const { runId } = (await b.chat(plan([{ name: "brief" }]), { threadId: "v" })).body;
  await expect.poll(async () => (await a.get(`/runs/${runId}`)).body.status).toBe("completed");
  expect((await entries("v")).filter(({ type }) => type === "answer")).toHaveLength(1);

  // One key is one run, whichever replica gets it first and whatever it is to do if the thread is busy.
  for (const [n, more] of [
    {},
    { threadId: "w" },
    { threadId: "w", onBusy: "cancel" },
    { threadId: "w", onBusy: "reject" },
  ].entries()) {
    const init = { headers: { "idempotency-key": `k${n}` } };
    const both = await Promise.all(
      replicas.map((one) => one.post("/experts/probe/chat", { message: "hi", ...more }, init)),
    );
    expect(both[0].body.status).toBe("completed");
    expect(both[1].body).toEqual(both[0].body);
  }

  // A delete ends the run on the other replica, and its id can be used afresh.
  napping = gate();
  const doomed = b.chat(plan([{ name: "nap" }]), { threadId: "x" });
  await replicas[1 - (await napping.opened)].request("DELETE", "/api/v1/threads/x");
  expect((await doomed).body.status).toBe("cancelled");
  for (const one of replicas) expect((await one.chat("anew", { threadId: "x" })).body.status).toBe("completed");
  expect((await entries("x")).filter(({ type }) => type === "message")).toHaveLength(4);
});

it("runs a message that was stored but never dispatched, and keeps a busy thread's history short", async () => {
  const { replicas, store, entries, env } = await startPair(() => ({}));
  const stored = accepted({ expert: "probe", user: "local" }, "a secret");
  const runs = Array.from({ length: 45 }, (_, n) => ({ ...stored, runId: `r${n}` }));
  await log(store, key("t", "local"), "", runs, new Date().toISOString());
  expect(eventsIn(await (await follow(replicas[0], "r44")).ended).at(-1).status).toBe("completed");
  expectWhole(await entries("t"));

  const { workflow } = servers.temporal.client;
  const filter = `TaskQueue = '${env.BELAY_TEMPORAL_TASK_QUEUE}' and WorkflowType = 'thread' and ExecutionStatus = 'Completed'`;
  const first = async () => (await workflow.list({ query: filter })[Symbol.asyncIterator]().next()).value;
  await expect.poll(first).toBeDefined();
  const { workflowId, runId } = await first();
  const { events } = await workflow.getHandle(workflowId, runId).fetchHistory();
  expect(events.length).toBeLessThan(45);
  const payloads = [...JSON.stringify(events).matchAll(/"data":"([^"]*)"/g)].map(([, data]) => atob(data));
  expect(new Set(payloads)).toEqual(new Set(['{"tenant":"local","threadId":"t"}', "false"]));
});

it("forwards the caller's newest token from whichever replica has the run", async () => {
  const server = await testMcpServer({ auth: true, tools: { drop: { destructive: true, run: () => "done" } } });
  onTestFinished(() => server.stop());
  const asCaller = async () => {
    const response = await fetch(server.entry.auth.tokenUrl, { headers: { authorization: `Basic ${btoa("ann:x")}` } });
    return { as: { tenant: "local", user: "ann", roles: [], token: (await response.json()).access_token } };
  };
  const mcpServers = { ops: { type: "http", url: server.entry.url, auth: { type: "forward" } } };
  const fields = (_n, expert) => ({ mcp: new MCPRuntime(expert.settings, { servers: ["ops"] }) });
  const { replicas, entries, env } = await startPair(fields, { mcpServers, secretKey: "known to both" });

  const old = await asCaller();
  const { threadId, interrupts } = await replicas[0].belay.chat("probe", plan([{ name: "ops__drop" }]), old);
  server.expireTokens();
  const fresh = await asCaller();
  const reply = await replicas[1].belay.resume(threadId, { [interrupts[0].id]: { approved: true } }, fresh);
  expect(reply.toolCalls).toMatchObject([{ outcome: "ok" }]);
  for (const { as } of [old, fresh]) expect(JSON.stringify(await entries(threadId))).not.toContain(as.token);
  await expect(startService({ env, mcpServers })).rejects.toThrow(/the same BELAY_SECRET_KEY/);
});

it("refuses a reload that adds forward authentication to a replica that started with no secret key", async () => {
  const { belay, write, get } = await startService({ env: await servers.newCluster() });
  write("mcp-config/a.json", { ops: { url: "http://127.0.0.1:9/mcp", auth: { type: "forward" } } });
  write("belay.yaml", { secretKey: "counts only after a restart" });
  await expect(belay.reload()).rejects.toThrow(/the same BELAY_SECRET_KEY/);
  expect((await get("/mcp/servers")).body.servers).toEqual([]);
});

it("only pauses while PostgreSQL restarts, or Temporal does and forgets everything", async () => {
  const model = pausingModel("before ", "and after");
  const { replicas, entries } = await startPair((n) => ({ model: model.on(n) }));
  const runId = await post(replicas[0], "t");
  const other = replicas[1 - (await model.reached)];
  const far = await follow(other, runId);
  await expect.poll(() => textOf(far.text)).toBe("before ");
  await servers.postgres.restart(async () => {
    model.release();
    expect((await other.request("GET", "/readyz")).status).toBe(503);
  });
  expect(eventsIn(await far.ended).at(-1)).toMatchObject({ status: "completed", answer: "before and after" });
  expect((await entries("t")).filter(({ type }) => type === "run.started")).toHaveLength(1);

  let later: Awaited<ReturnType<typeof follow>>;
  await servers.temporal.restart(async () => {
    later = await follow(replicas[1], await post(replicas[0], "u"));
  });
  expect(eventsIn(await later.ended).at(-1).status).toBe("completed");
});

describe("at start", () => {
  const start = (env) => createBelay({ dir: projectFolder().dir, env, logger: silentLogger });

  it("deletes old threads from both replicas at once without a complaint", async () => {
    const env = await servers.newCluster();
    const store = await openStore({ url: env.BELAY_DATABASE_URL, shared: true });
    onTestFinished(() => store.close());
    for (let n = 0; n < 30; n++)
      await log(store, key(`t${n}`), `r${n}`, [accepted(), finished()], "2020-01-01T00:00:00Z");
    const logger = { ...silentLogger, warn: vi.fn(), error: vi.fn() };
    await Promise.all([0, 1].map(() => startService({ env, logger, retention: { days: 1 } })));
    await expect.poll(() => query(env.BELAY_DATABASE_URL, "select from entries")).toEqual([]);
    expect([logger.warn, logger.error].flatMap(({ mock }) => mock.calls)).toEqual([]);
  });

  it("refuses a second service that has no Temporal, and a namespace that Temporal does not have", async () => {
    const env = await servers.newCluster();
    await expect(start({ ...env, BELAY_TEMPORAL_NAMESPACE: "missing" })).rejects.toThrow(
      /Cannot use namespace "missing" of Temporal/,
    );
    const alone = { BELAY_DATABASE_URL: env.BELAY_DATABASE_URL };
    const service = await startService({ env: alone, experts: [expertWith({ model: planningModel() })] });
    expect((await service.chat("hi")).body.status).toBe("completed");
    await expect(start(alone)).rejects.toThrow(/Replicas need Temporal/);
  });
});
