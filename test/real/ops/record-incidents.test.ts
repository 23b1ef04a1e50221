import { readFileSync, writeFileSync } from "node:fs";
import { scriptedModel } from "belay/testing";
import { expect, it, onTestFinished, vi } from "vitest";
import SentinelExpert from "../../../experts/sentinel.ts";
import { listen } from "../../listen.ts";
import { startService } from "../../service.ts";
import { startMonitoring } from "./monitoring-stack.ts";
import { startOpenSearch, startTwoNodes } from "./opensearch-node.ts";

// With BELAY_RECORD=1, this stages the incidents of evals/ on real programs, and writes their recordings anew.

const { mcpServers } = JSON.parse(readFileSync(new URL("../../../mcp-config/belay.json", import.meta.url), "utf8"));
const call = (name: string, args = {}) => ({ name, arguments: args });
const OPENSEARCH_READS = [
  ...["diagnostics", "health", "indices", "shards", "nodes", "tasks", "settings"].map((tool) =>
    call(`opensearch__os_${tool}`),
  ),
  ...["mapping", "settings"].map((tool) => call(`opensearch__os_${tool}`, { index: "orders" })),
];

/** Gives a function that asks Sentinel, has a script make the calls, and saves the thread if they show the `cause`. */
async function recorderFor(servers: string[], env: Record<string, string>) {
  let steps = [];
  const { belay, get } = await startService({
    experts: [SentinelExpert],
    env,
    files: {
      "mcp-config/belay.json": { mcpServers: Object.fromEntries(servers.map((name) => [name, mcpServers[name]])) },
    },
    model: scriptedModel(() => steps.shift()),
  });
  await vi.waitUntil(async () => (await get("/experts/sentinel")).body.gaps.length === 0, { timeout: 30_000 });
  return async (name: string, question: string, calls: object[], cause: string, remedy?: object) => {
    steps = [
      { calls },
      ...(remedy ? [{ calls: [remedy] }, { calls }] : []),
      "A script made these calls, and gives no answer.",
    ];
    const asked = await belay.chat("sentinel", question);
    const { threadId, toolCalls } = remedy
      ? await belay.resume(asked.threadId, { [asked.interrupts[0].id]: { approved: true } })
      : asked;
    // A call may fail only from the incident itself.
    expect(toolCalls.filter((each) => each.outcome !== "ok" && !JSON.stringify(each).includes(cause))).toEqual([]);
    expect(JSON.stringify(toolCalls)).toContain(cause);
    writeFileSync(
      new URL(`../../../evals/${name}.json`, import.meta.url),
      (await get(`/threads/${threadId}/export`)).text,
    );
  };
}

it.runIf(process.env.BELAY_RECORD)("records the incidents of Prometheus and Alertmanager", async () => {
  const { url } = await listen((_req, res) => res.end());
  const stack = await startMonitoring({ QueueLong: { url } });
  onTestFinished(() => stack.stop());
  const { PROMETHEUS_URL, ALERTMANAGER_URL } = stack.env;
  await stack.startAlertmanager();
  const matchers = [{ name: "alertname", value: "QueueLong", isRegex: false }];
  const times = { startsAt: new Date(), endsAt: new Date(Date.now() + 86_400_000) };
  const body = JSON.stringify({ matchers, ...times, createdBy: "migration", comment: "Moving the queues" });
  await fetch(`${ALERTMANAGER_URL}/api/v2/silences`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body,
  });
  await stack.startPrometheus();
  const read = async (address: string) => (await fetch(address)).json();
  const isStaged = async () =>
    (await read(`${ALERTMANAGER_URL}/api/v2/alerts`)).length === 2 &&
    (await read(`${PROMETHEUS_URL}api/v1/targets`)).data.activeTargets.every(({ health }) => health !== "unknown");
  await vi.waitUntil(isStaged, { timeout: 60_000, interval: 200 });

  const record = await recorderFor(["prometheus", "alertmanager"], stack.env);
  const overview = [
    ...["targets", "rules", "status", "metrics"].map((tool) => call(`prometheus__prom_${tool}`)),
    ...["list", "silences"].map((tool) => call(`alertmanager__alerts_${tool}`)),
  ];
  const looking = (...queries: string[]) => [
    ...overview,
    ...queries.flatMap((query) => [
      call("prometheus__prom_query", { query }),
      call("prometheus__prom_query_range", { query, start: "-45m", end: "-2m" }),
    ]),
  ];
  const shop = looking("rate(shop_errors_total[1m])", "shop_build_info");
  await record("bad-deploy", "The shop has been giving errors for a while. Why?", shop, '"version":"2.0"');
  await record(
    "memory-leak",
    "The worker uses a lot of memory. What is going on?",
    looking("worker_memory_bytes"),
    "ramp",
  );
  await record("target-down", "TargetDown is firing for the job db. Why?", looking("up"), "Nothing listens");
  await record("sample-limit", 'We have no metrics from the job "limited". Why?', looking("up"), "sample_limit");
  await record("failing-rule", "The panel for queue:share is empty. Why?", looking("queue:share"), "duplicate series");
  await record(
    "forgotten-silence",
    "A queue is far too long, and nobody was paged. Why?",
    looking("queue_depth"),
    "Moving the queues",
  );
  stack.write("prometheus.yml", "global: [");
  await fetch(`${PROMETHEUS_URL}-/reload`, { method: "POST" });
  await record(
    "config-not-loaded",
    "I added a job to prometheus.yml, and it is not scraped. Why?",
    looking("up"),
    "reload failed",
  );
});

it.runIf(process.env.BELAY_RECORD)("records the incidents of OpenSearch", async () => {
  const node = await startOpenSearch({
    "discovery.type": "single-node",
    "node.name": "first",
    "cluster.info.update.interval": "10s",
  });
  onTestFinished(() => node.stop());
  const set = (transient: object) => node.request("PUT", "/_cluster/settings", { transient });
  const begin = async (settings = {}) => {
    await set({ "cluster.*": null });
    await node.request("DELETE", "/*");
    await node.request("PUT", "/orders", { settings: { number_of_replicas: 0 } });
    await node.request("PUT", "/orders/_doc/1?refresh", { item: "tea", price: { net: 1, gross: 2 } });
    if (Object.keys(settings).length > 0) await node.request("PUT", "/orders/_settings", settings);
  };
  const record = await recorderFor(["opensearch"], { OPENSEARCH_URL: node.url });
  const calls = OPENSEARCH_READS;
  const question = "The shop cannot save some orders in OpenSearch. Why?";

  await begin({ "index.blocks.write": true });
  const remedy = call("opensearch__os_clear_block", { index: "orders" });
  await record("write-block", `${question} Fix it if you can.`, calls, "index.blocks.write", remedy);
  await begin({ "index.mapping.total_fields.limit": 5 });
  await record("field-limit", question, calls, "limit is 5");
  await begin({ default_pipeline: "enrich-orders" });
  await record("missing-pipeline", question, calls, "enrich-orders");
  await begin();
  await set({ "cluster.max_shards_per_node": 1 });
  await record("shard-limit", "Tomorrow's index was not created in OpenSearch. Why?", calls, "1 of 1 shards");
  await begin();
  const watermark = { low: "3pb", high: "2pb", flood_stage: "1pb" };
  await set({ "cluster.routing.allocation.disk": { threshold_enabled: true, watermark } });
  await expect.poll(async () => (await node.attempt("POST", "/orders/_doc", {})).text).toContain("flood-stage");
  await record("flood-stage", question, calls, "flood_stage is 1pb");
});

it.runIf(process.env.BELAY_RECORD)("records the incidents of two OpenSearch nodes", { timeout: 600_000 }, async () => {
  const { first, second, stop } = await startTwoNodes();
  onTestFinished(async () => void (await stop()));
  const waitFor = (state: string) => first.request("GET", `/_cluster/health?${state}&timeout=60s`);
  const green = () => waitFor("wait_for_status=green&wait_for_nodes=2");
  const begin = async (settings = {}) => {
    await green();
    await first.request("PUT", "/orders", { settings });
    await first.request("PUT", "/orders/_doc/1?refresh", { item: "tea" });
  };
  const end = () => first.request("DELETE", "/*");
  const record = await recorderFor(["opensearch"], { OPENSEARCH_URL: first.url });
  const calls = OPENSEARCH_READS;
  const yellow = "OpenSearch is yellow. Why?";

  await first.request("PUT", "/_cluster/settings", { transient: { "cluster.routing.allocation.enable": "primaries" } });
  await begin();
  const remedy = call("opensearch__os_set_allocation", { enable: "all" });
  await record("allocation-off", `${yellow} Fix it if you can.`, calls, "switched off for the cluster", remedy);
  await end();
  await begin({ "index.routing.allocation.exclude._name": "second" });
  await record("allocation-filter", yellow, calls, "index.routing.allocation.exclude");
  await end();

  await begin();
  const onSecond = { number_of_replicas: 0, "routing.allocation.require._name": "second" };
  await first.request("PUT", "/invoices", { settings: onSecond });
  await green();
  await second.kill();
  await waitFor("wait_for_nodes=1&wait_for_events=languid");
  await record("node-left", "OpenSearch is red. Why, and is any data at risk?", calls, "node_left");
  await second.restart();
  await green();

  const recordOnSecond = await recorderFor(["opensearch"], { OPENSEARCH_URL: second.url });
  await first.kill();
  await expect
    .poll(async () => (await second.attempt("GET", "/_cluster/health?cluster_manager_timeout=1s")).ok)
    .toBe(false);
  await recordOnSecond("no-cluster-manager", "OpenSearch refuses every write. Why?", calls, "no cluster manager");
});
