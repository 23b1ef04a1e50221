import { expect, test } from "vitest";
import { listen } from "../listen.ts";
import { HOOK_SECRET, SECRET } from "../on-call/harness.ts";
import { projectFolder, startService } from "../service.ts";
import { keyOf } from "../teams/team.ts";
import { belay, serving, yamlExpert } from "./binary.ts";

const trigger = (type: string, rest = {}) => ({ type, expert: "probe", secret: SECRET, ...rest });
const auth = { apiKeys: [{ key: keyOf("ann"), tenant: "local", user: "ann" }] };
const filesWith = (triggers: object, rest = {}) => ({
  "belay.yaml": { triggers, auth, ...rest },
  "experts/probe.yaml": yamlExpert("probe"),
});

test.each([
  ["alertmanager", { match: { severity: ["critical", "warning"], alertname: "DiskFull" } }, "authorization"],
  ["grafana", { match: { "k8s.team": "db" }, timestampHeader: "X-When" }, "x-grafana-alerting-signature"],
  ["pagerduty", { match: { service: "Shop", priority: "P1", "teams.0.id": "T" } }, "x-pagerduty-signature"],
  [
    "webhook",
    {
      secret: HOOK_SECRET,
      match: { "check.state": ["OK", "FAIL"], env: "prod", "env.zone": "a" },
      groupBy: ["check.name", "env"],
      resolvedWhen: { "check.state": "OK" },
      titleFrom: "check.name",
    },
    "webhook-signature",
  ],
  ["webhook", { groupBy: ["check"], resolvedWhen: { error: [""] } }, "authorization"],
])("fires a sample twice and resolves it, for %s with %j", async (type, settings, proof) => {
  const service = await startService({ files: filesWith({ alerts: trigger(type, settings) }) });
  const proofs = [];
  const { url } = await listen((req, res) => {
    proofs.push(Object.keys(req.headers).filter((name) => /authorization|signature/.test(name)));
    service.belay.handler(req, res);
  });
  const send = async (...flags: string[]) => {
    const { stdout, stderr } = await belay(["trigger", "test", "alerts", "--url", url, "--json", ...flags], {
      cwd: service.dir,
    });
    expect(stderr).toBe("");
    return JSON.parse(stdout);
  };
  const ann = service.as(keyOf("ann"));
  const { threadId, runId, url: link } = await send("--summary", "The shop is slow");
  expect(link).toBe(`${url}/#/threads/${threadId}`);
  await expect.poll(async () => (await ann.get(`/runs/${runId}`)).body.status).toBe("completed");
  const [{ content }] = (await ann.get(`/threads/${threadId}/messages`)).body.messages;
  expect([content.includes("The shop is slow"), content.includes("Nothing is wrong")]).toEqual([true, false]);
  expect(await send()).toEqual({ threadId, runId: expect.not.stringMatching(runId), url: link });
  expect((await ann.get(`/threads/${threadId}`)).body.incident).toBe("firing");
  expect(await send("--resolve")).toEqual({ threadId, skipped: "resolved", url: link });
  expect((await ann.get(`/threads/${threadId}`)).body.incident).toBe("resolved");
  expect(proofs).toEqual([[proof], [proof], [proof]]);
});

test("finds the project's service, says what came of each sample, and lists a trigger's threads", async () => {
  const triggers = {
    alerts: trigger("alertmanager"),
    full: trigger("webhook", { maxRunsPerHour: 0, match: { check: "shop" }, groupBy: ["check"] }),
  };
  const { dir } = projectFolder(filesWith(triggers, { publicUrl: "https://belay.example.com/ops" }));
  const run = (...args: string[]) => belay(["trigger", "test", ...args, "--dir", dir]);
  expect(await run("alerts")).toMatchObject({ code: 1, stderr: expect.stringContaining("no service is running") });
  await serving(dir);

  expect((await run("alerts", "--resolve")).stdout).toBe("The recovery was taken, but no sample was firing.\n");
  const [fired, limited] = await Promise.all([run("alerts"), run("full")]);
  expect(fired.stdout).toMatch(
    /probe looks into it in the run run_\w+\.\nhttps:\/\/belay.example.com\/ops\/#\/threads\/thread_/,
  );
  expect(limited.stdout).toMatch(/got no run \(rate\): .*maxRunsPerHour.*\nhttps:/);
  expect(limited.stderr).toContain("shares its incident with real alerts");
  expect([fired.code, limited.code]).toEqual([0, 0]);
  expect((await run("alerts", "--resolve")).stdout).toContain("the sample's incident has resolved");

  const { stdout } = await belay(["threads", "--trigger", "full"], { cwd: dir, env: { BELAY_API_KEY: keyOf("ann") } });
  expect(stdout).toMatch(/^THREAD.*\nthread_.* idle +trigger:full .*\n$/);
});

test("exits with 1 and the cause for a sample that is refused, or cannot be made", async () => {
  const { url } = await startService({ files: filesWith({ alerts: trigger("pagerduty") }) });
  const { dir } = projectFolder(
    filesWith({
      alerts: trigger("pagerduty", { secret: "an-older-secret" }),
      added: trigger("webhook"),
      spaced: trigger("alertmanager", { secret: "two words" }),
    }),
  );
  const cases = [
    [["alerts"], /refused: X-PagerDuty-Signature is not a signature.*belay reload/],
    [["added"], /refused: there is no trigger.*belay reload/],
    [["added", "--resolve"], /has no resolvedWhen/],
    [["spaced"], /secret has a space/],
    [["alrets"], /no trigger "alrets"; did you mean "alerts"\?/],
  ];
  for (const [args, cause] of cases) {
    const result = await belay(["trigger", "test", ...args, "--url", url], { cwd: dir });
    expect(result).toMatchObject({ code: 1, stdout: "", stderr: expect.stringMatching(cause) });
  }
});

test("prints a schedule's next slots, with no service", async () => {
  const morning = { type: "schedule", expert: "probe", prompt: "Hi", cron: "0 8 * * 1", timezone: "Asia/Tokyo" };
  const { dir } = projectFolder(filesWith({ morning }));
  const { code, stdout } = await belay(["trigger", "test", "morning"], { cwd: dir });
  expect(stdout).toMatch(/has no sender.*\n( {2}Mon \d{4}-\d\d-\d\d 08:00:00 Asia\/Tokyo\n){5}$/);
  expect(code).toBe(0);
  const { nextSlots } = JSON.parse((await belay(["trigger", "test", "morning", "--json"], { cwd: dir })).stdout);
  expect(nextSlots).toEqual(Array(5).fill(expect.stringMatching(/T23:00:00.000Z$/)));
});
