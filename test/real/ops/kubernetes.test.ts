import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import SentinelExpert from "../../../experts/sentinel.ts";
import { alert, clientsAt, group } from "../../on-call/harness.ts";
import { startService } from "../../service.ts";
import { startCluster } from "./kubernetes-server.ts";

const EXAMPLE = JSON.parse(
  readFileSync(new URL("../../../mcp-config/examples/kubernetes.json", import.meta.url), "utf8"),
);
/** A server's command inherits almost no variables, and npx may need these to reach its registry. */
const NPM_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) =>
    /^(npm_config_(registry|cache)|NODE_EXTRA_CA_CERTS|(https?|no)_proxy)$/i.test(name),
  ),
);

it("shows Sentinel why a pod keeps restarting, through the example's entry, and lets it change nothing", async () => {
  const { kubeconfigOf, apply } = await startCluster();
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
    env: { KUBECONFIG: kubeconfigOf("sentinel") },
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
