import { startService } from "../../service.ts";
import { describeApprovals } from "../../teams/approvals.ts";
import { describeSharing } from "../../teams/sharing.ts";
import { describeWrites } from "../../teams/writes.ts";
import { useServers } from "./servers.ts";

const servers = useServers();

async function startReplicas(options: object) {
  const env = await servers.newCluster();
  const replicas = await Promise.all([0, 1].map(() => startService({ env, ...options })));
  return replicas.map(({ url }) => url);
}

describeSharing(startReplicas);
describeApprovals(startReplicas);
describeWrites(startReplicas);
