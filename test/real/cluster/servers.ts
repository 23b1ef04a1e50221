import { afterAll, beforeAll } from "vitest";
import { loadSdk, placesFor } from "../../../src/cluster/sdk.ts";
import { startService } from "../../service.ts";
import { findProgram, freePort, startProcess } from "../components.ts";
import { startPostgres } from "../store/postgres-server.ts";

/** Temporal's development server on loopback. It keeps its state in memory, so a restart loses all of it. */
async function startTemporal() {
  const install = "micromamba create -p DIR -c conda-forge temporalio-cli";
  const program = findProgram("temporal", { setting: "BELAY_TEST_TEMPORAL", install });
  const sdk = loadSdk(placesFor("."));
  const port = await freePort();
  const address = `127.0.0.1:${port}`;
  const launch = () =>
    startProcess(program, ["server", "start-dev", "--ip", "127.0.0.1", "--port", String(port), "--headless"], {
      env: { TEMPORAL_VERSION_CHECK_DISABLED: "1" },
      ready: /Server: +\S+:\d+/,
    });
  let server = await launch();
  const connection = sdk.client.Connection.lazy({ address });
  return {
    address,
    get pid() {
      return server.pid;
    },
    client: new sdk.client.Client({ connection }),
    async restart(meanwhile?: () => unknown) {
      await server.stop("SIGKILL");
      try {
        await meanwhile?.();
      } finally {
        server = await launch();
      }
    },
    async stop() {
      await connection.close();
      await server.stop("SIGKILL");
    },
  };
}

/** PostgreSQL and Temporal, for the tests of one file. */
export function useServers() {
  let count = 0;
  const servers = {
    postgres: undefined as Awaited<ReturnType<typeof startPostgres>>,
    temporal: undefined as Awaited<ReturnType<typeof startTemporal>>,
    /** The environment of a cluster with a database and a task queue of its own. */
    newCluster: async () => ({
      BELAY_DATABASE_URL: await servers.postgres.newDatabase(),
      BELAY_TEMPORAL_ADDRESS: servers.temporal.address,
      BELAY_TEMPORAL_TASK_QUEUE: `cluster${++count}`,
    }),
    /** Two replicas of a new cluster, in this process. Gives their addresses. */
    async startReplicas(options: object) {
      const env = await servers.newCluster();
      const replicas = await Promise.all([0, 1].map(() => startService({ env, ...options })));
      return replicas.map(({ url }) => url);
    },
  };
  beforeAll(async () => {
    servers.temporal = await startTemporal();
    servers.postgres = await startPostgres();
  });
  afterAll(() => Promise.all([servers.postgres?.stop(), servers.temporal?.stop()]));
  return servers;
}
