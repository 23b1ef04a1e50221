import { afterAll, beforeAll } from "vitest";
import { startService } from "../../service.ts";
import { startPostgres } from "../store/postgres-server.ts";
import { startTemporal } from "./temporal-server.ts";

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
