import { readFileSync, writeFileSync } from "node:fs";
import { scriptedModel } from "belay/testing";
import { expect, it, onTestFinished, vi } from "vitest";
import SentinelExpert from "../../../experts/sentinel.ts";
import { listen } from "../../listen.ts";
import { startService } from "../../service.ts";
import { startMonitoring } from "./monitoring-stack.ts";

// With BELAY_RECORD=1, this stages the incidents of evals/ on real programs, and writes their recordings anew.

const { mcpServers } = JSON.parse(readFileSync(new URL("../../../mcp-config/belay.json", import.meta.url), "utf8"));
const call = (name: string, args = {}) => ({ name, arguments: args });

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
  return async (name: string, question: string, calls: object[], cause: string) => {
    steps = [{ calls }, "A script made these calls, and gives no answer."];
    const { threadId, toolCalls } = await belay.chat("sentinel", question);
    expect(toolCalls.filter(({ outcome }) => outcome !== "ok")).toEqual([]);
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
