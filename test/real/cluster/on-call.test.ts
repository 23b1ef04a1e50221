import { it } from "vitest";
import { describeIncidents } from "../../on-call/incidents.ts";
import { expectPromisesUnderKills } from "../../on-call/kills.ts";
import { describeNotices } from "../../on-call/notices.ts";
import { useServers } from "./servers.ts";

const servers = useServers();

describeIncidents(servers.startReplicas);
describeNotices(servers.startReplicas);

it("looks into each alert once and tells the team, while the replicas are killed in turn", async () => {
  await expectPromisesUnderKills(2, await servers.newCluster());
});
