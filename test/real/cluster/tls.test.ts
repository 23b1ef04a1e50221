import { scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import { behindTls, MUTUAL } from "../../net/network.ts";
import { expertWith, startService } from "../../service.ts";
import { useServers } from "./servers.ts";

const servers = useServers();

it("a replica runs a turn through a Temporal that wants a client certificate", async () => {
  const url = await behindTls(`http://${servers.temporal.address}`, { requestCert: true, protocol: "h2" });
  const env = { ...(await servers.newCluster()), BELAY_TEMPORAL_ADDRESS: new URL(url).host };
  const experts = [expertWith({ model: scriptedModel(() => "Done.") })];
  const start = (tls) => startService({ env, experts, files: { "belay.json": { temporal: { tls } } } });
  await expect(start(true)).rejects.toThrow('"temporal.tls"');
  const { post } = await start(MUTUAL);
  expect((await post("/experts/probe/chat", { message: "Hi" })).body.answer).toBe("Done.");
});
