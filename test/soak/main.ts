// Kills the built service again and again under load, and then checks the promises. docs/promises.md describes the method.
import { randomInt } from "node:crypto";
import { setMaxListeners } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { waitAtMost } from "../../src/util/abort.ts";
import { startTemporal } from "../real/cluster/temporal-server.ts";
import { startPostgres } from "../real/store/postgres-server.ts";
import { CHECKS, violationsIn } from "./checks.ts";
import { Client } from "./client.ts";
import { figuresOf } from "./figures.ts";
import { Load } from "./load.ts";
import { writeProject } from "./project.ts";
import { Random } from "./random.ts";
import { readBack } from "./read-back.ts";
import { DIST, Service } from "./service.ts";
import { StandIns } from "./stand-ins.ts";
import { emptyTally } from "./tally.ts";

/** How long open work may take after the last kill, and how long reading it all back may take. */
const FINISH_LIMIT_MS = 180_000;
const READ_LIMIT_MS = 600_000;
const EVIDENCE_SHOWN = 5;

const wholeNumber = (least: number, most: number) => (text: string) => {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
};

const { kills, seed, replicas } = new Command("npm run soak --")
  .description("Kills the service at random under load, and checks the eight promises.")
  .option("--kills <count>", "how often to send SIGKILL", wholeNumber(1, 10_000), 50)
  .option("--seed <number>", "decides the load, the faults and the kills", wholeNumber(0, 2 ** 32), randomInt(1e6))
  .option("--replicas <count>", "1 runs on SQLite, and 2 on PostgreSQL and Temporal", wholeNumber(1, 2), 1)
  .parse()
  .opts<{ kills: number; seed: number; replicas: number }>();

const began = Date.now();
const dir = mkdtempSync(join(tmpdir(), "belay-soak-"));
const tally = emptyTally(replicas);
const random = new Random(String(seed));
/** What has been started, in the order in which it is stopped. */
const started: { stop(): Promise<void> }[] = [];
const ending = new AbortController();
setMaxListeners(0, ending.signal);
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => ending.abort());

async function startCluster(): Promise<Record<string, string>> {
  // As the image does, which spares each replica the bundling.
  await (await import(join(DIST, "cluster/bundle.js"))).saveBundle();
  const temporal = await startTemporal();
  started.unshift(temporal);
  const postgres = await startPostgres();
  started.unshift(postgres);
  return { BELAY_DATABASE_URL: await postgres.newDatabase(), BELAY_TEMPORAL_ADDRESS: temporal.address };
}

async function soak(): Promise<void> {
  const standIns = new StandIns(tally, random.fork("stand-ins"));
  await standIns.start();
  started.unshift(standIns);
  writeProject(dir, standIns);
  const service = new Service(dir, replicas > 1 ? await startCluster() : {}, tally, standIns.inFlight);
  started.unshift(service);
  const client = new Client(service.replicas, standIns.inFlight, ending.signal);
  const load = new Load(client, tally, random.fork("load"));
  await service.killRepeatedly(kills, random.fork("kills"), ending.signal);
  await service.listening(ending.signal);
  // Work that does not finish is no error here. The checks say which promise that breaks.
  await waitAtMost(load.finish(), FINISH_LIMIT_MS);
  const reading = readBack(client, tally);
  if (!(await waitAtMost(reading, READ_LIMIT_MS))) throw new Error("the threads could not be read back in time");
  await reading;
}

const command = `npm run soak -- --kills ${kills} --seed ${seed} --replicas ${replicas}`;
console.log(`${command}\nin ${dir}\n`);
const failure = await soak().catch((error: Error) => error);
const isInterrupted = ending.signal.aborted;
ending.abort();
for (const part of started) await part.stop();
if (isInterrupted) {
  rmSync(dir, { recursive: true });
  process.exit(130);
}

// Without Belay's own account, every promise would seem broken.
const violations = failure
  ? [failure.message, ...tally.errors].map((evidence) => ({ check: "", evidence }))
  : violationsIn(tally);
for (const [name, figure] of figuresOf(tally)) console.log(name.padEnd(36), String(figure).padStart(7));
console.log("Seconds".padEnd(36), String(Math.round((Date.now() - began) / 1000)).padStart(7), "\n");
for (const check of failure ? [""] : Object.keys(CHECKS)) {
  const found = violations.filter((violation) => violation.check === check);
  console.log(
    found.length === 0 ? `held    ${check}` : `BROKEN  ${check || "The soak could not finish"} (${found.length})`,
  );
  for (const { evidence } of found.slice(0, EVIDENCE_SHOWN)) console.log(`          ${evidence}`);
}
if (violations.length === 0) {
  rmSync(dir, { recursive: true });
} else {
  writeFileSync(join(dir, "tally.json"), JSON.stringify({ violations, ...tally }));
  console.log(`\nThe tally, the service's log and its folder are kept in ${dir}. To try again:\n${command}`);
  process.exitCode = 1;
}
