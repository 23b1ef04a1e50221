import { BelayError, defineModel, defineTool, MCPRuntime } from "belay";
import { scriptedModel, testMcpServer } from "belay/testing";
import { expect, it, onTestFinished } from "vitest";
import type { LogEntry } from "../../src/core/log.ts";
import { Metrics } from "../../src/middleware/metrics.ts";
import { type clientOf, expertWith, startService } from "../service.ts";

/** Each series, such as `name{label="value"}`, with its value. */
function seriesIn(text: string) {
  return Object.fromEntries(
    Array.from(text.matchAll(/^([a-z].*) (\S+)$/gm), ([, name, value]) => [name, Number(value)]),
  );
}

const scrape = async ({ request }: ReturnType<typeof clientOf>) => seriesIn((await request("GET", "/metrics")).text);

/** Calls the tools that the message names. */
const obedient = () =>
  scriptedModel(({ messages }) => {
    const { role, content = "" } = messages.at(-1) ?? {};
    if (content === "fail") return new BelayError("model_unavailable", "down");
    return role === "user" ? { calls: content.split(" ").map((name) => ({ name })) } : "Done.";
  });

async function startWithServer(options: Parameters<typeof startService>[0] = {}, entry = {}) {
  const server = await testMcpServer({ tools: { look: { readOnly: true, run: () => "seen" } } });
  onTestFinished(() => server.stop());
  const probe = expertWith(({ settings }) => ({
    model: obedient(),
    mcp: new MCPRuntime(settings, { servers: ["ops"] }),
  }));
  const service = await startService({
    experts: [probe],
    mcpServers: { ops: { ...server.entry, ...entry } },
    ...options,
  });
  return { ...service, server };
}

it("counts runs, tool outcomes, retries, refreshes and tokens, before the first scrape and after it", async () => {
  const service = await startWithServer();
  service.server.expireSessions();
  await service.chat("ops__look");
  expect(await scrape(service)).toMatchObject({
    'belay_runs_total{expert="probe",status="completed"}': 1,
    'belay_runs_total{expert="probe",status="failed"}': 0,
    'belay_tool_retries_total{server="ops",tool="ops__look"}': 1,
    'belay_mcp_refreshes_total{server="ops",result="ok"}': 1,
    'belay_mcp_connections{server="ops",state="connected"}': 1,
    'belay_mcp_breakers_open{server="ops"}': 0,
  });
  await service.chat("ops__look");
  await service.chat("fail");
  expect(await scrape(service)).toMatchObject({
    'belay_runs_total{expert="probe",status="completed"}': 2,
    'belay_run_failures_total{expert="probe",code="model_unavailable"}': 1,
    'belay_run_duration_seconds_count{expert="probe"}': 3,
    'belay_tool_calls_total{server="ops",tool="ops__look",outcome="ok"}': 2,
    'belay_tool_duration_seconds_count{server="ops",tool="ops__look"}': 2,
    'belay_mcp_refreshes_total{server="ops",result="ok"}': 1,
    'belay_model_calls_total{expert="probe",model="scripted"}': 4,
    'belay_tokens_total{expert="probe",model="scripted",type="input"}': 8,
    'belay_tokens_total{expert="probe",model="scripted",type="output"}': 4,
  });
});

it("shows a server that is down, and then its open breaker", async () => {
  const service = await startWithServer({}, { retries: 0 });
  await service.server.stop();
  const failAndScrape = async () => {
    await service.chat("ops__look");
    return scrape(service);
  };
  await expect.poll(failAndScrape, { interval: 200 }).toMatchObject({
    'belay_mcp_breakers_open{server="ops"}': 1,
    'belay_mcp_connections{server="ops",state="down"}': 1,
  });
  expect((await scrape(service))['belay_mcp_refreshes_total{server="ops",result="failed"}']).toBeGreaterThan(0);
});

it("is for operators, names no caller, and keeps the counts of connections that were closed", async () => {
  const [user, operator] = ["key-of-ada-0123456789", "key-of-ops-0123456789"];
  const apiKeys = [
    { key: user, tenant: "acme", user: "ada", roles: ["admin"] },
    { key: operator, tenant: "platform", user: "prometheus", roles: ["operator"] },
  ];
  const service = await startWithServer(
    { auth: { apiKeys }, limits: { mcpConnections: 1 } },
    { auth: { type: "forward" } },
  );
  expect((await service.request("GET", "/metrics")).status).toBe(401);
  expect((await service.as(user).request("GET", "/metrics")).status).toBe(403);

  await service.as(user).chat("ops__look");
  service.server.expireSessions();
  await service.as(user).chat("ops__look", { threadId: "private-thread" });
  // This caller's connection takes the only place.
  await expect.poll(async () => (await service.as(operator).chat("ops__look")).body.gaps).toEqual([]);
  const { text } = await service.as(operator).request("GET", "/metrics");
  expect(seriesIn(text)['belay_mcp_refreshes_total{server="ops",result="ok"}']).toBe(1);
  expect(text).not.toMatch(/acme|ada|private-thread|seen/);
});

it("gives made-up tool names one label, and counts a pause apart from the run's end", async () => {
  const wipe = defineTool({ name: "wipe", description: "", approval: true, run: () => "" });
  const service = await startService({ experts: [expertWith({ model: obedient(), tools: [wipe] })] });
  await service.chat("invented_1 invented_2");
  await service.chat("wipe invented_3", { threadId: "t" });
  await service.chat("invented_4", { threadId: "t" });
  const series = await scrape(service);
  expect(Object.entries(series).filter(([name]) => /^belay_(tool_calls|run_pauses)/.test(name))).toEqual([
    ['belay_run_pauses_total{expert="probe"}', 1],
    ['belay_tool_calls_total{server="(local)",tool="(other)",outcome="invalid"}', 4],
    ['belay_tool_calls_total{server="(local)",tool="wipe",outcome="denied"}', 1],
  ]);
});

it("bounds the names of real tools too, and loses no count however long the first scrape takes", async () => {
  const metrics = new Metrics(() => ({
    experts: [],
    runningCount: 0,
    servers: [],
    triggers: [],
    receipts: [],
    notifiers: [],
  }));
  for (let n = 0; n < 2500; n++) {
    metrics.observe(
      { type: "tool.finished", name: `t${n}`, server: "s", outcome: "ok", attempts: 0 } as LogEntry,
      "probe",
    );
  }
  const calls = Object.entries(seriesIn(await metrics.text())).filter(([name]) => name.startsWith("belay_tool_calls"));
  expect(calls).toHaveLength(501);
  expect(calls.at(-1)).toEqual(['belay_tool_calls_total{server="s",tool="(other)",outcome="ok"}', 2000]);
});

it("keeps each service's figures apart, and survives a model that reports nonsense", async () => {
  const model = defineModel({
    name: "odd",
    async *stream() {
      const usage = { inputTokens: -1, outputTokens: Number.NaN };
      yield { type: "done", model: 'a "b"\n', usage, message: { role: "assistant", content: "Hm." } };
    },
  });
  const options = { experts: [expertWith({ model })] };
  const [one, other] = [await startService(options), await startService(options)];
  await scrape(one);
  expect((await one.chat("Hello")).body.status).toBe("completed");
  const completed = 'belay_runs_total{expert="probe",status="completed"}';
  expect([(await scrape(one))[completed], (await scrape(other))[completed]]).toEqual([1, 0]);
});

it("shows a run at work, and counts it as recovered after a restart", async () => {
  const stuck = scriptedModel([() => new Promise(() => {})]);
  const first = await startService({ experts: [expertWith({ model: stuck })] });
  const cut = first.chat("Hello");
  await expect.poll(() => stuck.requests).toHaveLength(1);
  expect(await scrape(first)).toMatchObject({ belay_runs_active: 1 });
  await Promise.all([first.belay.close(), cut]);

  const second = await startService({ dir: first.dir, experts: [expertWith({ model: scriptedModel(["Hm."]) })] });
  await expect
    .poll(() => scrape(second))
    .toMatchObject({ belay_runs_active: 0, 'belay_run_recoveries_total{expert="probe"}': 1 });
});
