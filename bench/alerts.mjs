// A storm of alerts, each in a group of its own, while one person chats.
import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { repeat, request, turn } from "./client.mjs";
import { startMock } from "./mock.mjs";
import { figure, median, printTable, quantile } from "./report.mjs";
import { inFolder, withService } from "./service.mjs";

export const SECRET = "the-secret-of-the-benchmark";
const ALERTS_APART_MS = 60;
const CHATS_APART_MS = 200;
const NOTICES_WAIT_MS = 60_000;

const STORMS = {
  "Default limit": { apartMs: ALERTS_APART_MS },
  "Every alert gets a run": { apartMs: ALERTS_APART_MS, maxRunsPerHour: 1_000_000 },
  "Default limit, all at once": { apartMs: 0 },
};

export async function sendAlert(url, n) {
  const alert = { status: "firing", labels: { alertname: `Alert${n}` }, startsAt: new Date(), fingerprint: `${n}` };
  const began = performance.now();
  const response = await fetch(`${url}/api/v1/triggers/alerts`, {
    method: "POST",
    headers: { authorization: `Bearer ${SECRET}` },
    body: JSON.stringify({ version: "4", groupKey: `group${n}`, status: "firing", alerts: [alert] }),
  });
  const reply = await response.json();
  if (response.status !== 202) throw new Error(`An alert got ${response.status}: ${reply.detail}`);
  return { ms: performance.now() - began, hasRun: reply.runId !== undefined };
}

async function storm(service, count, apartMs) {
  await repeat(100, 4, () => turn(service));
  const idleMb = await service.ask("peakMb");
  const sent = Promise.all(
    Array.from({ length: count }, (_, n) => sleep(n * apartMs).then(() => sendAlert(service.url, n))),
  );
  const isOver = sent.then(() => true);
  const chats = [];
  do chats.push(await turn(service));
  while (!(await Promise.race([isOver, sleep(CHATS_APART_MS)])));
  const alerts = await sent;
  const times = alerts.map(({ ms }) => ms);
  return {
    "Runs started": alerts.filter(({ hasRun }) => hasRun).length,
    "Acknowledged, median ms": median(times),
    "99th percentile": quantile(times, 0.99),
    Slowest: Math.max(...times),
    "A chat meanwhile, median ms": median(chats),
    "Slowest chat": Math.max(...chats),
    "Peak MB before": idleMb,
    "Peak MB after": await service.ask("peakMb"),
  };
}

/** Every run must have ended and been reported, or the figures would be those of work that was left undone. */
async function waitForNotices(service, received, runs) {
  const deadline = Date.now() + NOTICES_WAIT_MS;
  while (received.size < runs && Date.now() < deadline) await sleep(100);
  const failed = JSON.parse((await request(`${service.url}/api/v1/threads?status=failed`)).reply).threads.length;
  if (received.size !== runs || failed > 0)
    throw new Error(`Of ${runs} runs, ${received.size} were reported and ${failed} failed.`);
}

export async function run(options) {
  const results = [];
  for (const [title, { apartMs, maxRunsPerHour }] of Object.entries(STORMS)) {
    console.error(`Alerts: ${title}`);
    const received = new Set();
    const receiver = http.createServer(async (req, res) => {
      if ((await json(req)).type === "run.finished") received.add(req.headers["webhook-id"]);
      res.end();
    });
    await once(receiver.listen(0, "127.0.0.1"), "listening");
    const config = {
      triggers: { alerts: { type: "alertmanager", expert: "bench", secret: SECRET, maxRunsPerHour, notify: ["hook"] } },
      notifiers: {
        hook: { type: "webhook", url: `http://127.0.0.1:${receiver.address().port}`, secret: btoa(SECRET) },
      },
    };
    const mock = await startMock();
    const measure = async (service) => {
      const figures = await storm(service, options.alerts, apartMs);
      await waitForNotices(service, received, figures["Runs started"]);
      return figures;
    };
    const measuring = inFolder((dir) =>
      withService("belay", { ...options, dir, mock, label: "alerts", config }, measure),
    );
    results.push(await measuring.finally(() => Promise.all([mock.close(), receiver.close()])));
  }
  const rows = Object.keys(results[0]).map((key) => [key, ...results.map((result) => figure(result[key]))]);
  printTable(`${options.alerts.toLocaleString("en-US")} alerts:`, ["", ...Object.keys(STORMS)], rows);
}
