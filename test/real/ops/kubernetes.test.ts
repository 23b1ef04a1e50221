import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Agent, fetch } from "undici";
import { expect, it, onTestFinished } from "vitest";
import SentinelExpert from "../../../experts/sentinel.ts";
import { alert, clientsAt, group } from "../../on-call/harness.ts";
import { projectFolder, startService } from "../../service.ts";
import { findProgram, freePort, startProcess } from "../components.ts";

const EXAMPLE = JSON.parse(
  readFileSync(new URL("../../../mcp-config/examples/kubernetes.json", import.meta.url), "utf8"),
);
/** A server's command inherits almost no variables, and npx may need these to reach its registry. */
const NPM_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) =>
    /^(npm_config_(registry|cache)|NODE_EXTRA_CA_CERTS|(https?|no)_proxy)$/i.test(name),
  ),
);

/** A real API server with no nodes, and a kubeconfig for the user `sentinel`, who may do nothing yet. */
async function startCluster() {
  const install = "micromamba create -p DIR -c conda-forge kubernetes-server etcd";
  const program = findProgram("kube-apiserver", { setting: "BELAY_TEST_KUBERNETES", install });
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const { dir, write } = projectFolder({
    "accounts.key": privateKey.export({ type: "sec1", format: "pem" }),
    "tokens.csv": "admin-token,admin,1,system:masters\nsentinel-token,sentinel,2\n",
  });
  const [etcd, peers, port] = [
    `http://127.0.0.1:${await freePort()}`,
    `http://127.0.0.1:${await freePort()}`,
    await freePort(),
  ];
  const start = async (path: string, flags: Record<string, unknown>, ready) => {
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const { stop } = await startProcess(path, args, { cwd: dir, ready });
    onTestFinished(() => stop("SIGKILL"));
  };
  const etcdFlags = {
    "listen-client-urls": etcd,
    "advertise-client-urls": etcd,
    "listen-peer-urls": peers,
    "unsafe-no-fsync": true,
  };
  await start(join(dirname(program), "etcd"), etcdFlags, async () => (await fetch(`${etcd}/health`)).ok);

  const server = `https://127.0.0.1:${port}`;
  const ca = join(dir, "certs/apiserver.crt");
  const send = (method: string, path: string, body?: object) =>
    fetch(server + path, {
      method,
      body: JSON.stringify(body),
      headers: {
        authorization: "Bearer admin-token",
        "content-type": `application/${method === "PATCH" ? "merge-patch+" : ""}json`,
      },
      dispatcher: new Agent({ connect: { ca: readFileSync(ca) }, pipelining: 0 }),
    });
  const flags = {
    "etcd-servers": etcd,
    "bind-address": "127.0.0.1",
    "advertise-address": "127.0.0.1",
    "endpoint-reconciler-type": "none",
    "secure-port": port,
    "cert-dir": "certs",
    "token-auth-file": "tokens.csv",
    "authorization-mode": "RBAC",
    "disable-admission-plugins": "ServiceAccount",
    "service-cluster-ip-range": "10.0.0.0/24",
    "service-account-issuer": server,
    "service-account-key-file": "accounts.key",
    "service-account-signing-key-file": "accounts.key",
  };
  await start(program, flags, async () => (await send("GET", "/readyz")).ok);
  write("kubeconfig", {
    apiVersion: "v1",
    kind: "Config",
    "current-context": "test",
    clusters: [{ name: "test", cluster: { server, "certificate-authority": ca } }],
    users: [{ name: "test", user: { token: "sentinel-token" } }],
    contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
  });
  const apply = async (path: string, body: object, method = "POST") => {
    const response = await send(method, path, body);
    expect(response.ok, await response.text()).toBe(true);
  };
  return { kubeconfig: join(dir, "kubeconfig"), apply };
}

it("shows Sentinel why a pod keeps restarting, through the example's entry, and lets it change nothing", async () => {
  const { kubeconfig, apply } = await startCluster();
  const [rbac, shop] = ["/apis/rbac.authorization.k8s.io/v1", "/api/v1/namespaces/shop"];
  const metadata = { name: "shop" };
  await apply(`${rbac}/clusterroles`, {
    metadata,
    rules: [{ apiGroups: [""], resources: ["pods", "events"], verbs: ["get", "list"] }],
  });
  await apply(`${rbac}/clusterrolebindings`, {
    metadata,
    roleRef: { kind: "ClusterRole", ...metadata },
    subjects: [{ kind: "User", name: "sentinel" }],
  });
  await apply("/api/v1/namespaces", { metadata });
  await apply(`${shop}/secrets`, { metadata, stringData: { password: "hidden" } });
  const container = { name: "web", image: "shop:2.0" };
  await apply(`${shop}/pods`, {
    metadata,
    spec: { containers: [{ ...container, resources: { limits: { memory: "64Mi" } } }] },
  });
  // With no kubelet, the test writes what one would report.
  const states = {
    state: { waiting: { reason: "CrashLoopBackOff" } },
    lastState: { terminated: { reason: "OOMKilled", exitCode: 137 } },
  };
  await apply(
    `${shop}/pods/shop/status`,
    { status: { containerStatuses: [{ ...container, restartCount: 7, ...states }] } },
    "PATCH",
  );
  const involvedObject = { kind: "Pod", namespace: "shop", name: "shop" };
  await apply(`${shop}/events`, {
    metadata,
    involvedObject,
    type: "Warning",
    reason: "BackOff",
    message: "Back-off restarting failed container",
  });

  const { belay, get, url } = await startService({
    experts: [SentinelExpert],
    env: { KUBECONFIG: kubeconfig },
    files: {
      "mcp-config/kubernetes.json": { mcpServers: { kubernetes: { ...EXAMPLE.mcpServers.kubernetes, env: NPM_ENV } } },
    },
    triggers: { alerts: { type: "alertmanager", expert: "sentinel", secret: "s" } },
  });
  const detail = async () => (await get("/experts/sentinel")).body;
  await expect.poll(async () => (await detail()).gaps, { timeout: 60_000 }).toEqual([]);
  const { tools } = await detail();
  expect(tools.filter(({ readOnly, name }) => !readOnly || name.includes("configuration"))).toEqual([]);

  const team = clientsAt([url]);
  const crashing = alert("KubePodCrashLooping", {
    labels: { alertname: "KubePodCrashLooping", namespace: "shop", pod: "shop" },
  });
  const { answer, gaps } = await team.reaches("completed", await team.send(group("g", crashing), { key: "s" }));
  expect(gaps).toEqual([]);
  expect(answer).toMatch(/memory: 64Mi.*OOMKilled.*Back-off restarting/s);

  const secret = await belay.chat("sentinel", "resources_get apiVersion=v1 kind=Secret namespace=shop name=shop");
  expect(secret.gaps).toMatchObject([{ kind: "call_failed", reason: expect.stringContaining("forbidden") }]);
});
