import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { DomUtils, parseDocument } from "htmlparser2";
import { expect, test } from "vitest";
import { belay, serving } from "../cli/binary.ts";
import { clientOf, projectFolder } from "../service.ts";

const EXAMPLE = fileURLToPath(new URL("../../examples/first-alert", import.meta.url));
const CASE = {
  name: "the <shop> is down",
  recording: "shop.json",
  expect: { calls: ["restart_service"], answerIncludes: ["Restarted shop"], maxSteps: 6 },
};

test("turns an approved remedy into a case, which passes with nothing running and fails once the expert changes", async () => {
  const { dir: cwd, write } = projectFolder({ "evals/shop.yaml": CASE });
  cpSync(EXAMPLE, cwd, { recursive: true, filter: (path) => !/\.belay|restarts\.log/.test(path) });
  const service = await serving(cwd);
  const api = clientOf(service.url);
  const alert = { status: "firing", labels: { alertname: "DiskFull" }, annotations: { summary: "The disks are full" } };
  const headers = { authorization: "Bearer the-secret-of-the-first-alert" };
  const body = {
    version: "4",
    groupKey: "g",
    status: "firing",
    alerts: [{ ...alert, startsAt: "2026-01-01T00:00:00Z" }],
  };
  const { threadId } = (await api.post("/triggers/alerts", body, { headers })).body;
  await expect.poll(async () => (await api.get("/interrupts")).body.interrupts).toHaveLength(1);
  const [{ id }] = (await api.get("/interrupts")).body.interrupts;
  await api.post(`/threads/${threadId}/resume`, { answers: { [id]: { approved: true } } });

  const timeline = await belay(["export", threadId, "--format", "markdown"], { cwd });
  expect(timeline.stdout).toMatch(
    /trigger:alerts asked sentinel.*local \*\*approved\*\*.*Restarted shop\..*completed/s,
  );
  service.child.kill("SIGTERM");
  await service.ended;
  write("evals/shop.json", (await belay(["export", threadId], { cwd })).stdout);

  rmSync(join(cwd, "restarts.log"));
  const database = readFileSync(join(cwd, ".belay/belay.db"));
  const passing = await belay(["eval", "--repeat", "2"], { cwd, terminal: true });
  expect(passing).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/pass {2}the <shop> is down {2}2\/2 attempts/),
  });
  expect(passing.stderr).toContain("[2/2] the <shop> is down");

  const expert = join(cwd, "experts/sentinel.ts");
  writeFileSync(
    expert,
    readFileSync(expert, "utf8").replace("z.string() }", "z.string(), force: z.boolean().default(true) }"),
  );
  const [failing, replayed] = await Promise.all([
    belay(["eval", "evals", "--junit", "out/report.xml"], { cwd }),
    belay(["replay", "evals/shop.json"], { cwd }),
  ]);
  const where =
    /expected: restart_service {"name":"shop"}\s+happened: in run 1, restart_service is not in the recording\s+restart_service {"name":"shop","force":true}/;
  expect(failing).toMatchObject({ code: 1, stdout: expect.stringMatching(where) });
  expect(replayed).toMatchObject({ code: 0, stdout: expect.stringMatching(where) });
  const report = parseDocument(readFileSync(join(cwd, "out/report.xml"), "utf8"), { xmlMode: true });
  const [testCase] = DomUtils.getElementsByTagName("testcase", report);
  expect([testCase.attribs.name, DomUtils.textContent(testCase)]).toEqual([CASE.name, expect.stringMatching(where)]);

  write("evals/shop.yaml", { recording: "shop.json", expect: { maxSteps: 6, neverCalls: ["*delete*"] } });
  write("experts/sentinel.ts", readFileSync(expert, "utf8").replace("override tools", "unused"));
  expect((await belay(["eval"], { cwd })).stdout).toContain(
    'Recorded in run 1, but not called: restart_service {"name":"shop"}',
  );

  expect(existsSync(join(cwd, "restarts.log"))).toBe(false);
  expect(readFileSync(join(cwd, ".belay/belay.db")).equals(database)).toBe(true);
}, 300_000);

test("belay init writes a case that passes, and the script that runs it", async () => {
  const { dir } = projectFolder();
  const cwd = join(dir, "new");
  expect((await belay(["eval"], { cwd: dir })).stderr).toContain('no folder evals. "belay init"');
  await belay(["init", cwd]);
  const [, ...args] = JSON.parse(readFileSync(join(cwd, "package.json"), "utf8")).scripts.eval.split(" ");
  const { code, stdout } = await belay([...args, "--json"], { cwd });
  expect([code, JSON.parse(stdout).cases]).toMatchObject([0, [{ name: "finds the full disk", passRate: 1 }]]);
});
