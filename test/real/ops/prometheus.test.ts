import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import SentinelExpert from "../../../experts/sentinel.ts";
import { opsClient } from "../../ops/client.ts";
import { startService } from "../../service.ts";
import { freePort } from "../components.ts";
import { QUEUES, startMonitoring } from "./monitoring-stack.ts";

const PACKAGED = readFileSync(new URL("../../../mcp-config/belay.json", import.meta.url), "utf8");
const SOON = { timeout: 30_000, interval: 200 };
let stack: Awaited<ReturnType<typeof startMonitoring>>;
let belayPort: number;
let pagerPort: number;
let forgotten: string;

function post(path: string, body: object) {
  const init = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  return fetch(`${stack.env.ALERTMANAGER_URL}/api/v2/${path}`, init);
}

beforeAll(async () => {
  [belayPort, pagerPort] = [await freePort(), await freePort()];
  stack = await startMonitoring({
    TargetDown: {
      url: `http://127.0.0.1:${belayPort}/api/v1/triggers/alerts`,
      http_config: { authorization: { credentials: "secret" } },
    },
    QueueLong: { url: `http://127.0.0.1:${pagerPort}/` },
  });
  await stack.startAlertmanager();
  const silence = {
    matchers: [{ name: "alertname", value: "QueueLong", isRegex: false }],
    startsAt: new Date(),
    endsAt: new Date(Date.now() + 86_400_000),
    createdBy: "migration",
    comment: "Moving the queues",
  };
  forgotten = (await (await post("silences", silence)).json()).silenceID;
  await stack.startPrometheus();
  const read = async (url) => (await fetch(url)).json();
  const isScraped = async () => {
    const { activeTargets } = (await read(`${stack.env.PROMETHEUS_URL}api/v1/targets`)).data;
    return activeTargets.every(({ health }) => health !== "unknown");
  };
  const isStaged = async () => (await read(`${stack.env.ALERTMANAGER_URL}/api/v2/alerts`)).length === 2 && isScraped();
  await vi.waitUntil(isStaged, SOON);
});
afterAll(() => stack?.stop());

const prometheus = () => opsClient("prometheus", { env: stack.env });
const alertmanager = () => opsClient("alertmanager", { env: stack.env });
const sentinel = ({ files = {}, ...options } = {}) =>
  startService({
    experts: [SentinelExpert],
    env: stack.env,
    files: { "mcp-config/belay.json": PACKAGED, ...files },
    ...options,
  });
const approve = (belay, { threadId, interrupts }) => belay.resume(threadId, { [interrupts[0].id]: { approved: true } });
const minutesAgo = (time) => (stack.now - Date.parse(time) / 1000) / 60;

describe("the tools name the cause of", () => {
  it("errors that began with a deploy, on one instance", async () => {
    const { call } = await prometheus();
    const errors = await call("prom.query_range", { query: "rate(shop_errors_total[1m])", start: "-45m", end: "-2m" });
    const [broken, healthy] = errors.series;
    expect(broken).toMatchObject({ labels: { instance: "a" }, change: { kind: "step", to: expect.closeTo(4, 0) } });
    expect(healthy).toMatchObject({ labels: { instance: "b" }, change: "none" });
    const [build] = (await call("prom.query_range", { query: "shop_build_info" })).series;
    expect(build.labels.version).toBe("2.0");
    expect(minutesAgo(build.beganAt)).toBeCloseTo(20, 0);
    expect(Math.abs(minutesAgo(broken.change.at) - 20)).toBeLessThan(1);
  });

  it("a memory leak, and when it began", async () => {
    const { call } = await prometheus();
    expect((await call("prom.metrics", { search: "worker memory" })).metrics).toEqual([
      { name: "worker_memory_bytes" },
    ]);
    const [{ change }] = (await call("prom.query_range", { query: "worker_memory_bytes", end: "-1m" })).series;
    expect([change.kind, minutesAgo(change.at)]).toEqual(["ramp", expect.closeTo(30, 0)]);
  });

  it.each([
    ["db", "Nothing listens"],
    ["hangs", "scrape_timeout"],
    ["locked", "credentials"],
    ["page", "not in Prometheus's format"],
    ["limited", "sample_limit"],
  ])("a failing scrape of %s", async (job, cause) => {
    const { targets } = await (await prometheus()).call("prom.targets", { job });
    expect(targets).toMatchObject([{ health: "down", cause: expect.stringContaining(cause) }]);
  });

  it("a label that has grown", async () => {
    const { call } = await prometheus();
    const { metricsWithMostSeries, labelsWithMostValues, findings } = await call("prom.status");
    expect(metricsWithMostSeries[0].name).toBe("queue_depth");
    expect([labelsWithMostValues[0], findings]).toEqual([{ name: "queue", values: QUEUES }, []]);
    expect((await call("prom.labels", { label: "queue", match: "queue_depth" })).total).toBe(QUEUES);
  });

  it("a rule that cannot be evaluated, whichever rule is asked for", async () => {
    const { call } = await prometheus();
    expect((await call("prom.rules")).rules[0]).toMatchObject({
      name: "queue:share",
      state: "failing",
      error: expect.stringContaining("duplicate series"),
    });
    expect((await call("prom.rules", { name: "TargetDown" })).warning).toContain("queue:share");
  });

  it("an alert that another one inhibits", async () => {
    const alerts = ["RackDown", "HostDown"].map((alertname) => ({ labels: { alertname, rack: "7" } }));
    await post("alerts", alerts);
    const { call } = await alertmanager();
    await expect
      .poll(async () => (await call("alerts.list", { matchers: ["rack=7"], state: "inhibited" })).alerts, SOON)
      .toMatchObject([{ labels: { alertname: "HostDown" }, inhibitedBy: ["RackDown"] }]);
  });

  it("a page that its receiver does not take", async () => {
    const { call } = await alertmanager();
    await expect
      .poll(async () => (await call("alerts.status")).findings, SOON)
      .toEqual([expect.stringContaining("attempts to notify by webhook have failed")]);
  });

  it("a config that was not loaded", async () => {
    stack.write("prometheus.yml", "global: [");
    await fetch(`${stack.env.PROMETHEUS_URL}-/reload`, { method: "POST" });
    expect((await (await prometheus()).call("prom.status")).findings).toEqual([
      expect.stringContaining("reload failed"),
    ]);
  });
});

describe("Sentinel, with no model,", () => {
  it("follows a real alert to its rule, its target and its runbook, and makes the silence that was approved", async () => {
    const prompt = 'Find the cause.\nalerts.silence {"matchers":["job=db"],"duration":"2h","comment":"Being repaired"}';
    const { belay, get } = await sentinel({
      port: belayPort,
      triggers: { alerts: { type: "alertmanager", expert: "sentinel", secret: "secret", prompt } },
      files: { "runbooks/db.md": "# TargetDown\n\nStart the database.\n\nalerts.expire_silence id=1" },
    });
    await expect.poll(async () => (await get("/threads")).body.threads[0]?.status, SOON).toBe("interrupted");
    const { runId } = (await get("/triggers")).body.receipts.find((receipt) => receipt.runId);
    const paused = (await get(`/runs/${runId}`)).body;
    expect(paused.toolCalls.map(({ name, outcome }) => `${name} ${outcome}`).sort()).toEqual([
      "alertmanager__alerts_list ok",
      "prometheus__prom_query_range ok",
      "prometheus__prom_rules ok",
      "prometheus__prom_targets ok",
      "search_runbooks ok",
    ]);
    expect(paused.answer).toMatch(/Nothing listens on that port.*db\.md:\d.*Start the database/s);
    expect(paused.toolCalls.at(-1).arguments.query).toBe('up{job="db"}');

    const { call } = await alertmanager();
    const stateOfAlert = async () => (await call("alerts.list", { matchers: ['job="db"'] })).alerts[0].state;
    expect(await stateOfAlert()).toBe("active");
    const { data } = (await approve(belay, paused)).toolCalls.at(-1);
    expect([data.alertsSilenced, await stateOfAlert()]).toEqual([1, "silenced"]);
    const made = (await call("alerts.silences")).silences.filter(({ createdBy }) => createdBy === "Belay");
    expect(made).toMatchObject([{ id: data.id, matchers: ['job="db"'] }]);
    expect(Date.parse(made[0].endsAt)).toBe(Date.parse(data.endsAt));
  });

  it("finds the forgotten silence that keeps a page from going out, and ends it once that is approved", async () => {
    const pages = [];
    const pager = createServer(async (request, response) => {
      pages.push(await json(request));
      response.end();
    }).listen(pagerPort, "127.0.0.1");
    onTestFinished(() => pager.close().closeAllConnections());
    const { belay } = await sentinel();
    const [{ data }] = (await belay.chat("sentinel", "Which alerts are firing?")).toolCalls;
    expect(data.note).toContain("alertmanager__alerts_expire_silence");
    expect(data.alerts).toContainEqual(
      expect.objectContaining({ state: "silenced", silencedBy: [forgotten], query: `queue_depth > ${QUEUES - 2}` }),
    );
    const paused = await belay.chat("sentinel", `alerts.expire_silence id=${forgotten}`);
    expect([paused.status, pages]).toEqual(["interrupted", []]);
    await approve(belay, paused);
    await expect.poll(() => pages, SOON).toMatchObject([{ commonLabels: { alertname: "QueueLong" } }]);
  });

  it("gives the data and a gap if one store is down", async () => {
    const { belay } = await sentinel();
    const query = 'up{job="queues"} or up{archive="yes"}';
    const { toolCalls, gaps } = await belay.chat("sentinel", `prom.query ${JSON.stringify({ query })}`);
    expect(toolCalls[0].data).toMatchObject({ partial: expect.stringContaining("refused"), series: [{ value: 1 }] });
    expect(gaps).toMatchObject([{ kind: "partial_result", reason: expect.stringContaining("connection refused") }]);
  });
});

it("widens a step that Prometheus would refuse, and names the one that it used", async () => {
  const range = await (await prometheus()).call("prom.query_range", { query: "vector(1)", start: "-30d", step: "5s" });
  expect(range).toMatchObject({ stepSeconds: 236, stepNote: expect.stringContaining("from 5 s to 236 s"), total: 1 });
});

it.each(["prom.query", "prom.query_range"])("%s shows the highest of many series first", async (tool) => {
  const { total, shown, series } = await (await prometheus()).call(tool, { query: "queue_depth", limit: 2 });
  expect([total, series[0].labels.queue]).toEqual([QUEUES, `q${QUEUES - 1}`]);
  expect(shown).toBe(`1 to 2 of ${QUEUES}, highest value first. For the next ones, pass offset=2.`);
});

it("reads scalars and raw samples, and passes on a parse error", async () => {
  const { call, failure } = await prometheus();
  expect((await call("prom.query", { query: "1 / 0" })).value).toBe("+Inf");
  expect((await call("prom.query", { query: 'up{job="db"}[1m]' })).series).toMatchObject([{ max: 0, change: "none" }]);
  expect(await failure("prom.query", { query: "rate(up" })).toContain("unclosed left parenthesis");
});

it("changes nothing for a silence that Alertmanager refuses, is too long, or does not exist", async () => {
  const { call, failure } = await alertmanager();
  const before = await call("alerts.silences");
  const silence = (rest) => failure("alerts.silence", { matchers: ["a=b"], duration: "1h", comment: "x", ...rest });
  expect(await silence({ matchers: ['job=~".*"'] })).toContain("must not match the empty string");
  expect(await silence({ duration: "31d" })).toContain("from 1s to 30d");
  expect(await failure("alerts.expire_silence", { id: crypto.randomUUID() })).toContain("none was ended");
  expect(await call("alerts.silences")).toEqual(before);
});
