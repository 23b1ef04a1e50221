import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import SentinelExpert from "../../experts/sentinel.ts";
import { loadProject } from "../../src/config/project.ts";
import { listen } from "../listen.ts";
import { projectFolder, startService } from "../service.ts";

const PACKAGED = {
  "mcp-config/belay.json": readFileSync(new URL("../../mcp-config/belay.json", import.meta.url), "utf8"),
};
const url = "http://127.0.0.1:9";
const load = (files, env = {}) => loadProject({ dir: projectFolder(files).dir, env });
const entries = (mcpServers) => ({ "mcp-config/own.json": { mcpServers } });

describe("a bundled server", () => {
  it("is absent without its address, with no warning and no gap, also for an expert that names it", async () => {
    const expert = { name: "probe", prompt: "Look.", mcpServers: ["opensearch", "prometheus", "system"] };
    const { chat, get, dir } = await startService({ files: { ...PACKAGED, "experts/probe.yaml": expert } });
    await expect.poll(async () => (await get("/experts/probe")).body.gaps).toEqual([]);
    expect((await chat("system__cpu")).body).toMatchObject({ status: "completed", gaps: [] });
    expect((await loadProject({ dir, env: {} })).problems).toEqual([]);
  });

  it("is a gap if it has its address, and lacks another variable", async () => {
    const env = { PROMETHEUS_URL: url, PROMETHEUS_TOKEN: `\${UNSET}` };
    const { servers } = await load(entries({ prometheus: { builtin: "prometheus", env } }));
    expect(servers.prometheus.disabledReason).toContain("needs UNSET");
  });

  it("takes the project's variables only if it has no env of its own", async () => {
    const env = { PROMETHEUS_URL: url, PROMETHEUS_TOKEN: "t" };
    const other = { builtin: "prometheus", env: { PROMETHEUS_URL: `${url}/other` } };
    const { servers } = await load({ ...PACKAGED, ...entries({ other }) }, { ...env, OPENAI_API_KEY: "k" });
    expect([servers.prometheus.env, servers.other.env]).toEqual([env, other.env]);
  });

  it.each([
    [{ url }, {}],
    [{ url }, { PROMETHEUS_URL: url }],
    [{ builtin: "prometheus", env: { PROMETHEUS_URL: `${url}/own` } }, { PROMETHEUS_URL: url }],
  ])("gives way to the user's own %j of its name, with %j", async (prometheus, env) => {
    const { servers, problems } = await load({ ...PACKAGED, ...entries({ prometheus }) }, env);
    expect([servers.prometheus, problems]).toMatchObject([prometheus, []]);
  });
});

describe("Sentinel", () => {
  it("uses the servers that the project has, and takes up a new one and runbooks without a restart", async () => {
    const files = entries({ system: { builtin: "system" } });
    const { get, chat, post, write, dir } = await startService({ experts: [SentinelExpert], files });
    expect((await get("/experts/sentinel")).body.mcpServers).toEqual(["system"]);
    expect((await chat("search_runbooks query=disk", {}, "sentinel")).body.toolCalls).toEqual([]);

    mkdirSync(join(dir, "runbooks"));
    write("runbooks/disk.md", "# A full disk\n\nDelete the oldest logs.");
    expect((await chat("search_runbooks query=disk", {}, "sentinel")).body.answer).toMatch(/disk\.md:\d.*oldest logs/s);
    write("mcp-config/more.json", { mcpServers: { kpi: { builtin: "kpi" } } });
    await post("/reload");
    expect((await get("/experts/sentinel")).body.mcpServers).toEqual(["kpi", "system"]);
  });

  async function withAlertmanager(onWrite) {
    const writes = [];
    const backend = await listen(async (request, response) => {
      if (request.method === "GET") return void response.end("[]");
      writes.push(JSON.parse(Buffer.concat(await request.toArray())));
      onWrite(response);
    });
    const env = { ALERTMANAGER_URL: backend.url };
    const { belay, get } = await startService({ experts: [SentinelExpert], files: PACKAGED, env });
    await expect.poll(async () => (await get("/experts/sentinel")).body.gaps).toEqual([]);
    return { writes, belay };
  }

  it.each([
    ["is lost", (response) => response.destroy(), "unknown"],
    ["is a 500", (response) => response.writeHead(500).end(), "unknown"],
    ["is a refusal", (response) => response.writeHead(400).end('"bad"'), "error"],
  ])("sends an approved silence once, if its reply %s", async (_what, onWrite, outcome) => {
    const { belay, writes } = await withAlertmanager(onWrite);
    const input = { matchers: ['path=~"a\\"b,\\d"', "job!=db"], duration: "1h30m", comment: "Repairs" };
    const { threadId, interrupts } = await belay.chat("sentinel", `alerts.silence ${JSON.stringify(input)}`);
    expect(writes).toEqual([]);
    const { toolCalls } = await belay.resume(threadId, { [interrupts[0].id]: { approved: true } });
    expect(toolCalls).toMatchObject([{ outcome, attempts: 1 }]);
    expect(writes.map(({ matchers }) => matchers)).toEqual([
      [
        { name: "path", value: 'a"b,\\d', isRegex: true, isEqual: true },
        { name: "job", value: "db", isRegex: false, isEqual: false },
      ],
    ]);
    expect(Date.parse(writes[0].endsAt) - Date.parse(writes[0].startsAt)).toBe(5_400_000);
  });

  it("asks nobody to approve a malformed silence", async () => {
    const { belay } = await withAlertmanager(() => {});
    for (const wrong of [{ matchers: [] }, { matchers: ['a="b",c="d"'] }, { duration: "forever" }, { comment: " " }]) {
      const input = { matchers: ["a=b"], duration: "1h", comment: "Repairs", ...wrong };
      const { toolCalls } = await belay.chat("sentinel", `alerts.silence ${JSON.stringify(input)}`);
      expect(toolCalls).toMatchObject([{ outcome: "invalid" }]);
    }
  });
});
