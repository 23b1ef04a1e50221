import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { findProgram, freePort, startProcess, unprivileged } from "../components.ts";

/** Starts a single OpenSearch node on loopback, with its configuration, data and logs in a folder of its own. */
export async function startOpenSearch() {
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
    "discovery.type": "single-node",
    "network.host": "127.0.0.1",
    "http.port": port,
    "transport.port": await freePort(),
    "path.data": data,
    "path.logs": logs,
    "cluster.routing.allocation.disk.threshold_enabled": false,
  };
  const node = await startProcess(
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
      ready: async () => (await fetch(`${url}/_cluster/health?wait_for_status=green`)).ok,
    },
  );

  return {
    url,
    data,
    /** Asks the node directly, to set a scene or to check one. */
    async request(method: string, path: string, body?: object) {
      const headers = { "content-type": "application/json" };
      const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
      if (!response.ok) throw new Error(`${method} ${path}: ${await response.text()}`);
      return response.json();
    },
    async stop() {
      await node.stop();
      rmSync(folder, { recursive: true });
    },
  };
}
