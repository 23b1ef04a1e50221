import { describeApprovals } from "../../teams/approvals.ts";
import { describeSharing } from "../../teams/sharing.ts";
import { describeWrites } from "../../teams/writes.ts";
import { useServers } from "./servers.ts";

const { startReplicas } = useServers();

describeSharing(startReplicas);
describeApprovals(startReplicas);
describeWrites(startReplicas);
