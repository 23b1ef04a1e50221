import { describeSlack } from "../../on-call/slack.ts";
import { startService } from "../../service.ts";
import { useServers } from "./servers.ts";

const servers = useServers();

describeSlack(async (options) => {
  const env = await servers.newCluster();
  return Promise.all([0, 1].map(async () => (await startService({ env, ...options })).url));
});
