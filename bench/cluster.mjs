// Two replicas on PostgreSQL and Temporal: what a turn costs each of the three, and how long a failover takes.
import fs from "node:fs";
import os from "node:os";
import { pathToFileURL } from "node:url";
import { startTemporal } from "../test/real/cluster/temporal-server.ts";
import { repeat, request, turn } from "./client.mjs";
import { questionOn, startMock } from "./mock.mjs";
import { withPostgres } from "./postgres.mjs";
import { median, printTable, spread } from "./report.mjs";
import { inFolder, withServer, withService } from "./service.mjs";

const TURNS_PER_THREAD = 10;
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** What a process and its children have used, by Linux's count. */
function cpuMs(pid) {
  try {
    const ticks = fs.readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 15);
    const children = fs.readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean);
    return 10 * sum(ticks.map(Number)) + sum(children.map(cpuMs));
  } catch {
    // The child has just ended, and its time goes to its parent.
    return 0;
  }
}

/** The events of the workflows that began after `since` and have ended. */
async function eventsSince({ client }, since) {
  let events = 0;
  for await (const { historyLength } of client.workflow.list({ query: `StartTime > '${since.toISOString()}'` })) {
    events += historyLength;
  }
  return events;
}

/** Each client has a thread of its own, and goes to the other replica for each turn. */
function converse(replicas, clients) {
  let count = 0;
  return repeat(clients, clients, async () => {
    const thread = { id: crypto.randomUUID(), messages: 0 };
    let at = count++;
    await repeat(TURNS_PER_THREAD, 1, () => turn({ url: replicas[at++ % 2].url, isReplica: true }, thread));
  });
}

async function underLoad(replicas, { postgres, temporal }, clients) {
  const turns = clients * TURNS_PER_THREAD;
  await converse(replicas, clients);
  const read = () => [performance.now(), cpuMs(postgres.pid), cpuMs(temporal.pid)];
  const [since, before] = [new Date(), read()];
  const load = converse(replicas, clients);
  const costs = await Promise.all(replicas.map((replica) => replica.measure("load", turns, () => load)));
  const [ms, postgresMs, temporalMs] = read().map((value, at) => (value - before[at]) / turns);
  return {
    "Turns a second": 1000 / ms,
    "CPU ms per turn: the replicas": sum(costs.map((cost) => cost.cpuMs)),
    "CPU ms per turn: PostgreSQL": postgresMs,
    "CPU ms per turn: Temporal": temporalMs,
    "Temporal's events per turn": (await eventsSince(temporal, since)) / turns,
    "A turn with 1 client, ms": median(await repeat(20, 1, () => turn({ url: replicas[0].url, isReplica: true }))),
  };
}

/** Holds a run in the middle of its answer on `victim`, and kills that. Gives the run's stream on `survivor`. */
async function killInMidRun(victim, survivor, mock) {
  for (let attempt = 0; attempt < 50; attempt++) {
    const [held, released] = [Promise.withResolvers(), Promise.withResolvers()];
    mock.gate = () => {
      mock.gate = undefined;
      held.resolve();
      return released.promise;
    };
    const response = await fetch(`${victim.url}/api/v1/experts/bench/chat`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ message: questionOn("web"), stream: true }),
    });
    await Promise.all([response.body.cancel(), held.promise]);
    const stream = request(`${survivor.url}/api/v1/runs/${response.headers.get("x-run-id")}/events`);
    if (/^belay_runs_active 1$/m.test((await request(`${victim.url}/metrics`)).reply)) {
      process.kill(await victim.ask("pid"), "SIGKILL");
      return { stream, killedAt: performance.now() };
    }
    released.resolve();
    await stream;
  }
  throw new Error("No run was executed on the replica that was to be killed.");
}

async function measure(servers, mock, options) {
  const env = {
    BELAY_DATABASE_URL: await servers.postgres.newDatabase(),
    BELAY_TEMPORAL_ADDRESS: servers.temporal.address,
  };
  const withReplica = (label, work) =>
    inFolder((dir) => withService("belay", { ...options, dir, mock, env, label }, work));
  return withReplica("replica-1", async (survivor) => {
    const { figures, stream, killedAt } = await withReplica("replica-2", async (victim) => ({
      figures: await underLoad([survivor, victim], servers, 2 * options.clients),
      ...(await killInMidRun(victim, survivor, mock)),
    }));
    const { reply } = await stream;
    if (!reply.includes('"status":"completed"')) throw new Error(`The killed run ended with:\n${reply.slice(-600)}`);
    return {
      ...figures,
      "From kill -9 to the reply, ms": performance.now() - killedAt,
      "Load average": os.loadavg()[0],
    };
  });
}

export async function run(options) {
  // As the image does, which spares each replica the bundling.
  await (await import(pathToFileURL(`${options.belay}/dist/cluster/bundle.js`))).saveBundle();
  const mock = await startMock();
  const inRound = (postgres) => withServer(startTemporal, (temporal) => measure({ postgres, temporal }, mock, options));
  const rounds = await repeat(options.rounds, 1, () => withPostgres(inRound)).finally(mock.close);
  const rows = Object.keys(rounds[0]).map((key) => [key, spread(rounds.map((figures) => figures[key]))]);
  printTable(`Two replicas and ${2 * options.clients} clients:`, ["", `Median (and range) of ${options.rounds}`], rows);
}
