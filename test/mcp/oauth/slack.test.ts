import { expect, it } from "vitest";
import { startAlone } from "../../on-call/harness.ts";
import { startWithSlack } from "../../on-call/slack.ts";
import { linksOf } from "../../on-call/slack-stand-in.ts";
import { startAuthorizationServer, startProtectedServer } from "./world.ts";

it("links from a finding in Slack to the console's page for the server, and not to its issuer", async () => {
  const { url } = await startProtectedServer(await startAuthorizationServer());
  const { slack, fire } = await startWithSlack(startAlone, { entry: { url, auth: { type: "oauth", per: "tenant" } } });
  const { threadId } = await fire();
  expect(linksOf(await slack.shows("needs an admin to sign in"))).toEqual([
    "https://belay.example.com/#/servers/ops",
    `https://belay.example.com/#/threads/${threadId}`,
  ]);
});
