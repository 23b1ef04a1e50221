import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { findProgram, freePort, startProcess } from "../components.ts";

export const QUEUES = 3000;
const MINUTE = 60;

/** Fifty minutes of a shop that was deployed 20 minutes before `now`, and of a worker that began to leak 10 before that. */
function history(now: number): string {
  const [deploy, leak] = [now - 20 * MINUTE, now - 30 * MINUTE];
  const times = Array.from({ length: 200 }, (_, n) => now - 50 * MINUTE + n * 15);
  const series = (name: string, value: (time: number) => number, at = times) =>
    at.map((t) => `${name} ${value(t)} ${t}`);
  const lines = [
    ...series('shop_errors_total{instance="a"}', (t) => (t - times[0]) / 15 + Math.max(0, t - deploy) * 4),
    ...series('shop_errors_total{instance="b"}', (t) => (t - times[0]) / 15),
    ...series(
      'shop_build_info{instance="a",version="2.0"}',
      () => 1,
      times.filter((t) => t >= deploy),
    ),
    ...series('worker_memory_bytes{instance="w"}', (t) => 2e8 + Math.max(0, t - leak) * 1e6 + (t % 7) * 1e5),
  ];
  return `${lines.join("\n")}\n# EOF\n`;
}

const RULES = [
  { alert: "TargetDown", expr: 'up{job="db"} == 0', annotations: { summary: "The database does not answer" } },
  { alert: "QueueLong", expr: `queue_depth > ${QUEUES - 2}` },
  { record: "queue:share", expr: "up / on (job) queue_depth" },
];

/**
 * A real Prometheus, under a path, and a real Alertmanager, which notifies `webhooks[alertname]`. Prometheus scrapes an
 * exporter in this process and a port where nothing listens, and reads `archive="yes"` from a store that is down.
 */
export async function startMonitoring(webhooks: Record<string, object>) {
  const promtool = findProgram("promtool", { setting: "BELAY_TEST_PROMTOOL", install: "apt-get install prometheus" });
  const install = "apt-get install prometheus-alertmanager";
  const alertmanager = findProgram("prometheus-alertmanager", { setting: "BELAY_TEST_ALERTMANAGER", install });
  const dir = mkdtempSync(join(tmpdir(), "belay-monitoring-"));
  const write = (name: string, content: unknown) =>
    writeFileSync(join(dir, name), typeof content === "string" ? content : JSON.stringify(content));

  const queues = Array.from({ length: QUEUES }, (_, n) => `queue_depth{queue="q${n}"} ${n}\n`).join("");
  const exporter = createServer((request, response) => {
    if (request.url === "/locked") response.writeHead(401).end();
    else if (request.url === "/page") response.end("<html>Hello</html>");
    else if (request.url !== "/hangs")
      response.end(`# HELP queue_depth Messages that wait.\n# TYPE queue_depth gauge\n${queues}`);
  });
  await once(exporter.listen(0, "127.0.0.1"), "listening");
  const [exported, closed, prom, alerts] = [
    exporter.address().port,
    await freePort(),
    await freePort(),
    await freePort(),
  ].map((port) => `127.0.0.1:${port}`);
  const job = (job_name: string, rest = {}, target = exported) => ({
    job_name,
    static_configs: [{ targets: [target] }],
    ...rest,
  });
  write("rules.yml", { groups: [{ name: "shop", rules: RULES }] });
  write("prometheus.yml", {
    global: { scrape_interval: "2s", evaluation_interval: "500ms" },
    rule_files: ["rules.yml"],
    alerting: { alertmanagers: [{ static_configs: [{ targets: [alerts] }] }] },
    remote_read: [{ url: `http://${closed}/read`, read_recent: true, required_matchers: { archive: "yes" } }],
    scrape_configs: [
      job("queues"),
      job("db", {}, closed),
      job("limited", { sample_limit: 100 }),
      ...["locked", "page", "hangs"].map((name) => job(name, { metrics_path: `/${name}` })),
    ],
  });
  const names = Object.keys(webhooks);
  write("alertmanager.yml", {
    route: {
      receiver: "nobody",
      group_by: ["alertname"],
      group_wait: "100ms",
      group_interval: "500ms",
      routes: names.map((name) => ({ receiver: name, matchers: [`alertname="${name}"`] })),
    },
    inhibit_rules: [{ source_matchers: ["alertname=RackDown"], target_matchers: ["alertname=HostDown"] }],
    receivers: [{ name: "nobody" }, ...names.map((name) => ({ name, webhook_configs: [webhooks[name]] }))],
  });
  const now = Math.floor(Date.now() / 1000);
  write("history.txt", history(now));
  await promisify(execFile)(promtool, ["tsdb", "create-blocks-from", "openmetrics", "history.txt", "data"], {
    cwd: dir,
  });

  const env = { PROMETHEUS_URL: `http://${prom}/tenant-4/prom/`, ALERTMANAGER_URL: `http://${alerts}` };
  const started = [];
  const start = async (program: string, flags: string[], readyUrl: string) =>
    started.push(await startProcess(program, flags, { cwd: dir, ready: async () => (await fetch(readyUrl)).ok }));
  return {
    env,
    now,
    write,
    startAlertmanager: () =>
      start(
        alertmanager,
        [
          `--config.file=${dir}/alertmanager.yml`,
          `--storage.path=${dir}/silences`,
          `--web.listen-address=${alerts}`,
          "--cluster.listen-address=",
        ],
        `${env.ALERTMANAGER_URL}/-/ready`,
      ),
    startPrometheus: () =>
      start(
        join(dirname(promtool), "prometheus"),
        [
          "--config.file=prometheus.yml",
          "--storage.tsdb.path=data",
          `--web.listen-address=${prom}`,
          `--web.external-url=${env.PROMETHEUS_URL}`,
          "--web.enable-lifecycle",
          "--rules.alert.resend-delay=1s",
        ],
        `${env.PROMETHEUS_URL}-/ready`,
      ),
    async stop() {
      await Promise.all(started.map(({ stop }) => stop("SIGKILL")));
      exporter.close().closeAllConnections();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
