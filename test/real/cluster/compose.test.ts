import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { devNull } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished } from "vitest";
import { folder } from "../../config/folder.ts";
import { spawnService } from "../../process.ts";
import { clientOf, projectFolder } from "../../service.ts";
import { findProgram, freePort, startProcess } from "../components.ts";
import { startAlertmanager } from "../on-call/alertmanager-server.ts";
import { startFleet } from "./fleet.ts";
import { useServers } from "./servers.ts";

const ROOT = resolve(import.meta.dirname, "../../..");
const SECRETS = ["ALERT_SECRET", "BELAY_API_KEY", "BELAY_SECRET_KEY", "OPENSEARCH_PASSWORD", "POSTGRES_PASSWORD"];
const secrets = Object.fromEntries(SECRETS.map((name) => [name, `the-value-of-${name}`]));
const servers = useServers();
const read = (path: string) => readFileSync(resolve(ROOT, path), "utf8");
const conda = (name: string) => `micromamba create -p DIR -c conda-forge ${name}`;

/** docker-compose.yml, as Compose itself reads it. */
function composeFile(flags: string[], env: Record<string, string> = secrets) {
  const program = findProgram("docker-compose", { setting: "BELAY_TEST_COMPOSE", install: conda("docker-compose") });
  const args = ["--env-file", devNull, ...flags, "config", "--format", "json"];
  return JSON.parse(execFileSync(program, args, { cwd: ROOT, env, encoding: "utf8", stdio: "pipe" }));
}
const composed = (...args: Parameters<typeof composeFile>) => composeFile(...args).services;

it("is a valid Compose file, with pinned images, ports on loopback and no secret of its own", () => {
  expect(Object.keys(composed([]))).toEqual(["alertmanager", "belay", "opensearch"]);
  const services = Object.values(composed(["--profile", "cluster"]));
  expect(services).toHaveLength(8);
  for (const { image, build, ports = [], environment = {} } of services) {
    if (build) expect(read("Dockerfile")).toContain(` AS ${build.target}\n`);
    else expect(image).toMatch(/:v?\d+\.\d+/);
    for (const port of ports) expect(port.host_ip).toBe("127.0.0.1");
    for (const [name, value] of Object.entries(environment)) {
      if (value && /KEY|PASSWORD|SECRET/.test(name)) expect(Object.values(secrets)).toContain(value);
    }
  }
  for (const { read_only, tmpfs, environment } of services.filter(({ build }) => build)) {
    expect([read_only, tmpfs[0].split(":")[0]]).toEqual([true, environment.HOME]);
  }
  for (const name of SECRETS) expect(() => composed([], { ...secrets, [name]: "" })).toThrow(name);
});

it("takes an alert from its Alertmanager to an incident that the holder of its key sees", async () => {
  const { services, secrets: sources } = composeFile([]);
  const { belay, alertmanager } = services;
  const { ALERT_SECRET, BELAY_API_KEY } = belay.environment;
  const [settings] = alertmanager.volumes;
  const [secret] = alertmanager.secrets;
  expect(alertmanager.command).toContain(`--config.file=${settings.target}`);
  const dir = folder({
    "belay.yaml": read(belay.volumes[0].source),
    secret: secrets[sources[secret.source].environment],
  });
  const port = await freePort();
  await spawnService(dir, { ALERT_SECRET, BELAY_API_KEY }, port);
  const fire = await startAlertmanager(
    read(settings.source)
      .replace(`//belay:${belay.ports[0].target}/`, `//127.0.0.1:${port}/`)
      .replace(secret.target, join(dir, "secret")),
  );

  await fire({ labels: { alertname: "MemoryHigh", service: "shop" } });
  const client = clientOf(`http://127.0.0.1:${port}`, BELAY_API_KEY);
  const incidents = async () => (await client.get("/threads?incident=firing")).body.threads;
  await expect.poll(incidents).toHaveLength(1);
  const [{ id }] = await incidents();
  await expect.poll(async () => (await client.get(`/threads/${id}/messages`)).text).toMatch(/system__\w*memory/);
});

it("rolls both replicas of its cluster, run as processes, under load and with no unknown outcome", async () => {
  const { proxy, "replica-1": replica } = composed(["--profile", "cluster"]);
  const { ALERT_SECRET, BELAY_API_KEY, BELAY_SECRET_KEY } = replica.environment;
  const env = { ...(await servers.newCluster()), ALERT_SECRET, BELAY_API_KEY, BELAY_SECRET_KEY };
  const fleet = await startFleet(env, read(replica.volumes[0].source));
  fleet.world.delayMs = 300;

  const routes = read(proxy.volumes[0].source).replace(
    /http:\/\/replica-(\d):8787/g,
    (_url, n) => fleet.replicas[n - 1].address,
  );
  const { dir } = projectFolder({ "proxy.yaml": routes });
  const address = `127.0.0.1:${await freePort()}`;
  const args = proxy.command.map((arg) =>
    arg.replace("=:8788", `=${address}`).replace(proxy.volumes[0].target, join(dir, "proxy.yaml")),
  );
  const program = findProgram("traefik", { setting: "BELAY_TEST_TRAEFIK", install: conda("traefik") });
  const traefik = await startProcess(program, args, {
    ready: async () => (await fetch(`http://${address}/readyz`)).ok,
  });
  onTestFinished(() => traefik.stop("SIGKILL"));
  expect((await clientOf(`http://${address}`).chat("hello")).status).toBe(401);

  const client = clientOf(`http://${address}`, BELAY_API_KEY);
  let isRolling = true;
  const answered: string[] = [];
  const talk = async (threadId: string) => {
    for (let turn = 0; isRolling && turn < 500; turn++) {
      const message = `${threadId}-${turn}`;
      const { status, body } = await client.post("/experts/probe/chat", { message, threadId });
      // Until the proxy's next check, a replica that is leaving turns new messages away itself.
      if (status !== 200) await sleep(200);
      else answered.push(`${body.answer}, written ${fleet.world.visitors("write", message).length} time`);
    }
  };
  const talking = Promise.all(["a", "b", "c", "d", "e", "f", "g", "h"].map(talk));
  const moreAnswers = () => expect.poll(() => answered.length).toBeGreaterThan(answered.length + 8);
  for (const old of [...fleet.replicas]) {
    await moreAnswers();
    await old.drain();
    await fleet.replace(old, new URL(old.address).port);
  }
  await moreAnswers();
  isRolling = false;
  await talking;
  expect(new Set(answered)).toEqual(new Set(["it was ok, written 1 time"]));
  const { tenant } = (await client.get("/me")).body;
  const entries = (await Promise.all([..."abcdefgh"].map((id) => fleet.entries(id, tenant)))).flat();
  expect(entries.filter(({ type }) => type === "run.accepted")).toHaveLength(answered.length);
  expect(entries.map(({ type }) => type)).toContain("run.suspended");
});
