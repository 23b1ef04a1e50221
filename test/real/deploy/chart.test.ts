import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, it } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { folder } from "../../config/folder.ts";
import { clientOf } from "../../service.ts";
import { useServers } from "../cluster/servers.ts";
import { findProgram } from "../components.ts";
import { startCluster } from "../ops/kubernetes-server.ts";
import { startPod } from "./pod.ts";

const CHART = resolve(import.meta.dirname, "../../../deploy/helm");
const KEY = "the-key-of-the-chart-test";
const servers = useServers();

/** Runs Helm on one of the chart's examples, with `values` laid over it. */
async function helm(args: string[], example: "one-node" | "replicas", values: object = {}, kubeconfig = "none") {
  const install = "micromamba create -p DIR -c conda-forge kubernetes-helm";
  const program = findProgram("helm", { setting: "BELAY_TEST_HELM", install });
  const HOME = folder({ "values.json": { image: "belay:test", ...values } });
  const files = [join(CHART, "examples", `${example}.yaml`), join(HOME, "values.json")];
  const flags = files.flatMap((file) => ["--values", file]);
  const env = { HOME, KUBECONFIG: resolve(HOME, kubeconfig) };
  return (await promisify(execFile)(program, [...args, CHART, ...flags], { env })).stdout;
}

async function render(values: object) {
  const objects = parseAllDocuments(await helm(["template", "belay"], "one-node", values)).map((each) => each.toJS());
  return Object.fromEntries(objects.map((object) => [object.kind, object]));
}

it.each(["one-node", "replicas"] as const)("passes Helm's lint as %s", async (example) => {
  expect(await helm(["lint", "--strict"], example)).toContain("0 chart(s) failed");
});

it.each([
  [{ image: "" }, "image is not set"],
  [{ replicas: 2 }, "more than one replica needs PostgreSQL and Temporal"],
  [{ replicas: 2, postgres: { secret: "db" } }, "more than one replica needs PostgreSQL and Temporal"],
  [{ temporal: { address: "temporal:7233" } }, "Temporal needs PostgreSQL"],
  [{ config: { auth: null } }, "config.auth is not set"],
  [{ config: { auth: { apiKeys: [{ key: KEY }] } } }, "config.auth.apiKeys.0.key holds a secret"],
  [{ config: { triggers: { alerts: { secret: KEY } } } }, "config.triggers.alerts.secret holds a secret"],
  [{ env: { OPENAI_API_KEY: KEY } }, "env.OPENAI_API_KEY holds a secret"],
  [{ env: { OPENSEARCH_URL: `https://admin:${KEY}@search:9200` } }, "env.OPENSEARCH_URL holds a secret"],
  [{ config: { notifiers: { a: { url: `https://hooks.slack.com/services/${KEY}` } } } }, "a.url holds a secret"],
  [{ config: { models: { a: { headers: { "X-Api-Key": KEY } } } } }, "headers.X-Api-Key holds a secret"],
  [{ postgres: { secret: `postgres://belay:${KEY}@db/belay` } }, "postgres.secret takes the name of a Secret"],
  [{ secrets: [`BELAY_API_KEY=${KEY}`] }, "secrets takes the name of a Secret"],
  [{ env: { REGION: { value: "eu" } } }, "/env/REGION"],
  [{ resources: { limit: { memory: "1Gi" } } }, "'limit' not allowed"],
  [{ persistence: { size: "10GB" } }, "/persistence/size"],
  [{ ingress: { tlsSecret: "tls" } }, "no Ingress without ingress.host"],
  [{ podSecurityContext: { runAsUser: 0 } }, "/podSecurityContext/runAsUser"],
  [{ config: { drainMs: 1 } }, "config.drainMs is set by the chart"],
  [{ configMaps: { "belay.yaml": "mine" } }, "both in config and in configMaps"],
  [{ configMaps: { experts: "mine" }, files: { "experts/a.yaml": "" } }, "configMaps.experts would hide"],
  [{ files: { "experts/a.yaml": "n\0a\0" } }, "experts/a.yaml in files is not UTF-8"],
  [{ replicaCount: 2 }, "replicaCount"],
  [{ persistence: { accessMode: "ReadWriteMany" } }, "accessMode"],
])("refuses %j", async (values, cause) => {
  const { stderr } = await render(values).catch((error) => error);
  expect(stderr).toContain(cause);
  expect(stderr).not.toContain(KEY);
});

it("keeps text and numbers as they were given, and tells a service with no authentication its names", async () => {
  const text = "\uFEFF  Größe: {{ .Values }} \\n\r\n\r\n";
  const { ConfigMap, StatefulSet } = await render({
    drainMs: 1_200_001,
    maintenance: true,
    config: { auth: null, allowUnauthenticated: true, allowedHosts: "mine", limits: { bodyBytes: 4_194_304 } },
    ingress: { host: "belay.example.com" },
    files: { "a/b.md": text, "a_b.md": "other" },
    env: { PRICE: "$(HOME)" },
  });
  const [inFolder, beside, settings] = Object.values<string>(ConfigMap.data);
  expect([inFolder, beside]).toEqual([text, "other"]);
  expect(parse(settings)).not.toHaveProperty("auth");
  expect(settings).toContain("bodyBytes: 4194304");
  expect(parse(settings).allowedHosts).toEqual(
    expect.arrayContaining(["belay.default.svc", "belay.example.com", "mine"]),
  );
  const { terminationGracePeriodSeconds, containers } = StatefulSet.spec.template.spec;
  expect(terminationGracePeriodSeconds).toBe(5 + 1201 + 10);
  expect(containers[0].env).toContainEqual({ name: "BELAY_DRAIN_MS", value: "1200001" });
  expect(containers[0].env).toContainEqual({ name: "PRICE", value: "$$(HOME)" });
  // A probe would restart a pod in the middle of a restore.
  expect(Object.keys(containers[0]).filter((key) => key.endsWith("Probe"))).toEqual([]);
});

it("lets the cluster pick the user, but never root, and passes on the values that place the pod", async () => {
  const placing = {
    priorityClassName: "on-call",
    initContainers: [{ name: "proxy", image: "proxy:1", restartPolicy: "Always" }],
    topologySpreadConstraints: [{ topologyKey: "topology.kubernetes.io/zone" }],
  };
  const { Deployment } = await render({
    ...placing,
    postgres: { secret: "db" },
    temporal: { address: "temporal:7233" },
    imagePullPolicy: "Always",
    podSecurityContext: { runAsUser: null, runAsGroup: null, fsGroup: null, runAsNonRoot: false },
    // Neither of these holds a secret.
    env: { PROMETHEUS_URL: "http://prometheus:9090/a@b" },
    config: { models: { default: { baseUrl: `http://me:\${PASSWORD}@model/v1` } } },
  });
  const { spec } = Deployment.spec.template;
  expect(spec).toMatchObject({ ...placing, containers: [{ imagePullPolicy: "Always" }] });
  expect(spec.securityContext).toEqual({
    runAsNonRoot: true,
    fsGroupChangePolicy: "OnRootMismatch",
    seccompProfile: { type: "RuntimeDefault" },
  });
});

it("installs both forms at the restricted level of Pod Security, and their pods serve", async () => {
  const { kubeconfigOf, apply, get, send } = await startCluster();
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await apply("/api/v1/namespaces", { metadata: { name: "ops", labels } });
  const [core, apps] = ["/api/v1/namespaces/ops", "/apis/apps/v1/namespaces/ops"];
  const read = (path: string) => get(`${core}/${path}`);
  const install = (name: string, example, values: object) =>
    helm(["upgrade", "--install", "--namespace=ops", name], example, values, kubeconfigOf("admin"));
  /** No controller runs here, so this asks for the pod as one would. */
  const admit = ({ metadata, spec }) =>
    send("POST", `${core}/pods?dryRun=All`, { metadata: { ...metadata, name: "pod" }, spec });
  const templateOf = async (path: string) => (await get(`${apps}/${path}`)).spec.template;
  const stringData = { BELAY_API_KEY: KEY, BELAY_SECRET_KEY: `secret-${KEY}`, ALERT_SECRET: `alert-${KEY}` };
  await apply(`${core}/secrets`, { metadata: { name: "belay" }, stringData });
  await apply(`${core}/configmaps`, {
    metadata: { name: "runbooks" },
    data: { "shop.md": "# Shop\n\nDrain the till." },
  });

  const values = {
    configMaps: { runbooks: "runbooks" },
    files: {
      "experts/sentinel.ts": readFileSync(join(CHART, "../../experts/sentinel.ts"), "utf8"),
      "experts/desk.ts": `import { AgentFlow } from "belay"; import { job } from "./lib/job.ts";
        export default class extends AgentFlow { name = "desk"; description = job; prompt() { return job; } }`,
      "experts/lib/job.ts": 'export const job = "Minds the desk.";',
      "mcp-config/ops.yaml": "mcpServers: { system: { builtin: system } }",
    },
    ingress: { host: "belay.example.com", tlsSecret: "tls" },
  };
  await install("belay", "one-node", values);
  const one = await templateOf("statefulsets/belay");
  expect((await admit(one)).status).toBe(201);
  expect((await admit({ ...one, spec: { ...one.spec, securityContext: {} } })).status).toBe(403);
  expect(one.spec.enableServiceLinks).toBe(false);
  expect(one.spec.containers[0].securityContext.readOnlyRootFilesystem).toBe(true);
  expect(one.metadata.labels).toMatchObject((await read("services/belay")).spec.selector);
  expect((await read("services/belay")).spec.publishNotReadyAddresses).toBe(true);
  expect((await get("/apis/networking.k8s.io/v1/ingresses")).items).toHaveLength(1);

  const claims = { [(await read("persistentvolumeclaims/belay")).metadata.name]: folder({}) };
  const first = await startPod(one.spec, read, claims);
  expect([await first.probe("liveness"), await first.probe("readiness")]).toEqual([200, 200]);
  expect((await clientOf(first.url).get("/experts")).status).toBe(401);
  const client = clientOf(first.url, KEY);
  expect((await client.get("/experts/desk")).body.description).toBe("Minds the desk.");
  expect((await client.get("/problems")).body.problems.filter(({ severity }) => severity === "error")).toEqual([]);
  expect((await client.chat("search_runbooks query=shop", {}, "sentinel")).body.answer).toContain("Drain the till");
  const { threadId, answer } = (await client.chat("How is the memory?", {}, "sentinel")).body;
  expect(answer).toMatch(/system__\w*memory/);
  await first.exec("belay", "backup", "/project/.belay/monday.db");
  const later = (await client.chat("Hello", {}, "desk")).body.threadId;
  expect(await first.terminate()).toBe(0);
  await first.exec("belay", "restore", "/project/.belay/monday.db", "--force");

  // The pod is replaced when a file changes, in the values or in a ConfigMap, and only then.
  const upgrade = async (changes: object = {}) => {
    await install("belay", "one-node", { ...values, ...changes });
    return templateOf("statefulsets/belay");
  };
  expect(await upgrade()).toEqual(one);
  await apply(`${core}/configmaps/runbooks`, { data: { "shop.md": "Count the till." } }, "PATCH");
  const edited = await upgrade();
  expect(edited.metadata).not.toEqual(one.metadata);
  const reconfigured = await upgrade({ config: { logLevel: "warn" } });
  expect(reconfigured.metadata).not.toEqual(edited.metadata);
  const second = await startPod(reconfigured.spec, read, claims);
  expect((await clientOf(second.url, KEY).get(`/threads/${threadId}`)).status).toBe(200);
  expect((await clientOf(second.url, KEY).get(`/threads/${later}`)).status).toBe(404);

  const cluster = await servers.newCluster();
  await apply(`${core}/secrets`, {
    metadata: { name: "belay-postgres" },
    stringData: { url: cluster.BELAY_DATABASE_URL },
  });
  const settings = readFileSync(join(CHART, "../belay.yaml"), "utf8");
  await apply(`${core}/configmaps`, { metadata: { name: "settings" }, data: { "belay.yaml": settings } });
  await install("many", "replicas", {
    temporal: { address: cluster.BELAY_TEMPORAL_ADDRESS },
    config: { auth: null },
    configMaps: { "belay.yaml": "settings" },
  });
  const many = await templateOf("deployments/many-belay");
  expect((await admit(many)).status).toBe(201);
  const { items: budgets } = await get("/apis/policy/v1/poddisruptionbudgets");
  expect(budgets.map(({ spec }) => spec.selector.matchLabels)).toEqual([many.metadata.labels]);
  expect(budgets[0].spec.unhealthyPodEvictionPolicy).toBe("AlwaysAllow");
  expect((await read("services/many-belay")).spec.publishNotReadyAddresses).toBeFalsy();
  const replica = await startPod(many.spec, read);
  await expect.poll(() => replica.probe("readiness")).toBe(200);
  const reply = (await clientOf(replica.url, KEY).chat("How is the memory?", {}, "sentinel")).body;
  expect(reply.status).toBe("completed");
  const workflows = async () => (await servers.temporal.client.workflow.count("TaskQueue = 'belay'")).count;
  await expect.poll(workflows).toBeGreaterThan(0);
  expect(await replica.terminate()).toBe(0);
}, 360_000);
