import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { resolveModel } from "../../src/config/models.ts";
import { load, refusal } from "../config/folder.ts";
import { listen } from "../listen.ts";
import { alert, group, startAlone, startOnCall, startReceiver } from "../on-call/harness.ts";
import { startWithSlack } from "../on-call/slack.ts";
import { startSlack } from "../on-call/slack-stand-in.ts";
import { startService } from "../service.ts";
import { call } from "../teams/team.ts";
import { behindTls, MUTUAL, TRUSTING, tunnelProxy } from "./network.ts";

const servers = (ops) => ({ "mcp-config/ops.json": { mcpServers: { ops } } });

describe("in a project's files", () => {
  it("paths start at the project's folder, and `env` includes its .env", async () => {
    const network = { proxy: "env", tls: { caFile: "ca.pem" } };
    const { dir, config, ...project } = await load({
      ...servers({ url: "https://ops.test/mcp", ...network }),
      "belay.json": {
        models: { default: { model: "m", fallback: network } },
        temporal: { address: "temporal.test:7233", tls: network.tls },
      },
      ".env": "HTTPS_PROXY=http://proxy.test:3128\nNO_PROXY=inner.test\n",
    });
    const tls = { caFile: join(dir, "ca.pem") };
    const resolved = { proxy: { https: "http://proxy.test:3128", except: "inner.test" }, tls };
    expect([project.servers.ops, config.models.default.fallback]).toMatchObject([resolved, resolved]);
    expect(config.temporal.tls).toEqual(tls);
  });

  it.each([
    [{ proxy: "socks5://proxy.test" }, "http or https URL"],
    [{ tls: { certFile: "a.pem" } }, "needs both certFile and keyFile"],
    [{ tls: { ca: "a.pem" } }, "caFile"],
  ])("%j is refused", async (settings, words) => {
    const project = await load(servers({ url: "https://ops.test/mcp", ...settings }));
    expect(project.servers.ops.disabledReason).toContain(words);
    expect((await refusal(load({ "belay.json": { models: { default: settings } } }))).message).toContain(words);
  });

  it("a command with a proxy gets a warning", async () => {
    const { problems } = await load(servers({ command: process.execPath, proxy: "env" }));
    expect(problems).toMatchObject([{ severity: "warning", message: expect.stringContaining('only to a "url"') }]);
  });

  it("a model on the default endpoint is reached as that one is, and a model elsewhere is not", () => {
    const network = { proxy: "http://proxy.test", tls: MUTUAL };
    const models = { default: { baseUrl: "https://a.test", ...network }, far: { baseUrl: "https://b.test" } };
    expect(resolveModel({ models }, {}, "small")).toMatchObject(network);
    expect(resolveModel({ models }, {}, "far")).toEqual(models.far);
  });
});

it("a model is asked through its proxy, with its certificates", async () => {
  const chunk = { choices: [{ delta: { content: "Hello." }, finish_reason: "stop" }] };
  const model = await listen((_request, response) =>
    response.end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`),
  );
  const [baseUrl, proxy] = [await behindTls(model.url, { requestCert: true }), await tunnelProxy()];
  const { post } = await startService({
    files: {
      "belay.json": {
        models: { default: { baseUrl, model: "m", proxy: proxy.url, tls: { ...MUTUAL, caFile: "ca" } } },
      },
      ca: readFileSync(TRUSTING.caFile, "utf8"),
      "experts/probe.yaml": "name: probe\nprompt: Help.\n",
    },
  });
  expect((await post("/experts/probe/chat", { message: "Hi" })).body.answer).toBe("Hello.");
  expect(proxy.tunnels).toEqual([new URL(baseUrl).host]);
});

it("a webhook is posted through its proxy, with its certificates", async () => {
  const [receiver, proxy] = [await startReceiver(), await tunnelProxy()];
  const url = await behindTls(receiver.settings.url);
  const hook = { ...receiver.settings, url, proxy: proxy.url, tls: TRUSTING };
  const { send } = await startOnCall(startAlone, { notifiers: { hook } });
  await send(group("DiskFull", alert("DiskFull")));
  await receiver.has(1);
  expect(proxy.tunnels).toEqual([new URL(url).host]);
});

it("Slack's API and its Socket Mode both go through the notifier's proxy", async () => {
  const [slack, proxy] = [await startSlack(), await tunnelProxy()];
  const socketHost = new URL(slack.settings.apiUrl).host;
  const apiUrl = await behindTls(slack.settings.apiUrl);
  const notifier = { apiUrl, proxy: proxy.url, tls: TRUSTING };
  const { fire } = await startWithSlack(startAlone, { slack, notifier, trigger: { prompt: call("restart") } });
  await fire();
  await slack.press("UANN", "Approve", await slack.shows("Approval needed"));
  await slack.shows("restart has run.");
  expect(new Set(proxy.tunnels)).toEqual(new Set([new URL(apiUrl).host, socketHost]));
});
