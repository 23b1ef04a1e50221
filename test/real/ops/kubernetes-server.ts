import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Agent, fetch } from "undici";
import { expect, onTestFinished } from "vitest";
import { projectFolder } from "../../service.ts";
import { findProgram, freePort, startProcess } from "../components.ts";

/** A real API server with no nodes, for one test. The user `admin` may do everything, and `sentinel` nothing yet. */
export async function startCluster() {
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
  const kubeconfigOf = (user: "admin" | "sentinel") => {
    write(`${user}.kubeconfig`, {
      apiVersion: "v1",
      kind: "Config",
      "current-context": "test",
      clusters: [{ name: "test", cluster: { server, "certificate-authority": ca } }],
      users: [{ name: "test", user: { token: `${user}-token` } }],
      contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
    });
    return join(dir, `${user}.kubeconfig`);
  };
  const apply = async (path: string, body: object, method = "POST") => {
    const response = await send(method, path, body);
    expect(response.ok, await response.text()).toBe(true);
  };
  const get = async (path: string) => (await send("GET", path)).json();
  return { kubeconfigOf, send, apply, get };
}
