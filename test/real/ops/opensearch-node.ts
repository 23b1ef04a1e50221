import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { findProgram, freePort, startProcess, unprivileged } from "../components.ts";

/**
 * Starts an OpenSearch node on loopback, with its configuration, data and logs in a folder of its own. It is a cluster
 * by itself unless `overrides` say how it finds others.
 */
export async function startOpenSearch(overrides: object = { "discovery.type": "single-node" }) {
  const program = findProgram("opensearch", {
    setting: "BELAY_TEST_OPENSEARCH",
    install: "micromamba create -p DIR -c conda-forge opensearch",
  });
  const home = join(realpathSync(program), "../..");
  // The conda-forge build lacks this folder and does not start without it. Its Java is beside it, not inside.
  mkdirSync(join(home, "plugins"), { recursive: true });
  const java = join(home, "../../lib/jvm");

  const folder = mkdtempSync(join(tmpdir(), "belay-opensearch-"));
  const [config, data, logs] = ["config", "data", "logs"].map((name) => join(folder, name));
  cpSync(join(home, "config"), config, { recursive: true });
  mkdirSync(logs);
  const jvmOptions = join(config, "jvm.options");
  writeFileSync(jvmOptions, readFileSync(jvmOptions, "utf8").replaceAll("logs/", `${logs}/`));

  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const settings = {
    "network.host": "127.0.0.1",
    "http.port": port,
    "transport.port": await freePort(),
    "path.data": data,
    "path.logs": logs,
    "cluster.routing.allocation.disk.threshold_enabled": false,
    ...overrides,
  };
  const start = () =>
    startProcess(
      program,
      Object.entries(settings).map(([name, value]) => `-E${name}=${value}`),
      {
        ...unprivileged(folder),
        cwd: folder,
        env: {
          OPENSEARCH_PATH_CONF: config,
          OPENSEARCH_TMPDIR: folder,
          OPENSEARCH_JAVA_OPTS: "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
          ...(existsSync(java) && { OPENSEARCH_JAVA_HOME: java }),
        },
        ready: async () => (await fetch(`${url}/_cluster/health?wait_for_status=yellow`)).ok,
      },
    );

  let node = await start();

  /** Asks the node directly, and gives its answer even if that is an error. */
  async function attempt(method: string, path: string, body?: object) {
    const headers = { "content-type": "application/json" };
    const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
    return { ok: response.ok, text: await response.text() };
  }

  return {
    url,
    data,
    freeze: () => process.kill(node.pid, "SIGSTOP"),
    kill: () => node.stop("SIGKILL"),
    async restart() {
      node = await start();
    },
    attempt,
    /** Asks the node directly, to set a scene or to check one. */
    async request(method: string, path: string, body?: object) {
      const { ok, text } = await attempt(method, path, body);
      if (!ok) throw new Error(`${method} ${path}: ${text}`);
      return JSON.parse(text);
    },
    async stop() {
      await node.stop("SIGKILL");
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/**
 * Starts a cluster of two data nodes, of which only `first` can be the cluster manager. Their write queues are short, so
 * that a few requests fill them.
 */
export async function startTwoNodes() {
  const transport = await freePort();
  const shared = {
    "discovery.seed_hosts": `127.0.0.1:${transport}`,
    "cluster.initial_cluster_manager_nodes": "first",
    // The least that OpenSearch allows. This is how often it looks at the disks.
    "cluster.info.update.interval": "10s",
    "thread_pool.write.size": 1,
    "thread_pool.write.queue_size": 2,
  };
  const starts = await Promise.allSettled([
    startOpenSearch({ ...shared, "node.name": "first", "transport.port": transport }),
    startOpenSearch({ ...shared, "node.name": "second", "node.roles": "data" }),
  ]);
  const nodes = starts.flatMap((start) => (start.status === "fulfilled" ? [start.value] : []));
  const stop = () => Promise.all(nodes.map((node) => node.stop()));
  const failed = starts.find((start) => start.status === "rejected");
  if (failed) await stop().then(() => Promise.reject(failed.reason));
  const [first, second] = nodes;
  return { first, second, stop };
}
