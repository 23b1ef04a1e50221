import { join } from "node:path";
import { assertCases, evaluate, scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import { projectFolder } from "../service.ts";
import { call } from "./harness.ts";

const ASK = { expert: "probe", message: "Is the queue draining?" };
const tools = {
  ops__depth: { results: [90, 0] },
  ops__pods: { pods: ["a"] },
  ops__health: { error: "refused" },
  ops__delete: { result: "deleted", readOnly: false, approved: false },
};

function project(files = {}) {
  const { dir } = projectFolder({
    "mcp-config/ops.json": { mcpServers: { ops: { url: "http://127.0.0.1:1/mcp" } } },
    "experts/probe.yaml": { name: "probe", prompt: "Look.", mcpServers: ["ops"], model: "its-own" },
    ...files,
  });
  return { dir, env: {} };
}

const failures = ({ cases }) => cases[0].attempts[0].checks.filter(({ passed }) => !passed);

it("gives made-up results in order, and repeats the last", async () => {
  const depth = (n: number) => call("ops__depth", { n });
  const names = ["ops__pods", "ops__health", "ops__delete"];
  const model = scriptedModel([depth(1), depth(2), depth(3), ...names.map((name) => call(name)), "It has\nDRAINED."]);
  const checks = { calls: [{ name: "*depth", arguments: { n: 2 } }], answerIncludes: ["has drained"], maxSteps: 7 };
  await assertCases({ ...ASK, tools, expect: checks }, { ...project(), model });
  expect(model.requests[6].messages.filter(({ role }) => role === "tool")).toMatchObject([
    ...["90", "0", "0", '{"pods":["a"]}'].map((content) => ({ content, outcome: "ok" })),
    { content: "refused", outcome: "error" },
    { outcome: "denied" },
  ]);
});

it("denies a made-up tool that has only `approved: false`, and fails if it asks for no approval", async () => {
  const given = { ...ASK, tools: { ops__drain: { approved: false } }, expect: { calls: ["ops__drain"] } };
  const model = scriptedModel([call("ops__drain"), "Denied."]);
  await assertCases(given, { ...project(), model });
  expect(model.requests[1].messages.at(-1).outcome).toBe("denied");

  const lax = project({ "mcp-config/ops.json": { mcpServers: { ops: { command: "none", approval: "never" } } } });
  expect(
    failures(await evaluate(given, { ...lax, model: scriptedModel([call("ops__drain"), "Done."]) })),
  ).toMatchObject([{ check: "recording", actual: expect.stringContaining("asked for no approval") }]);
});

it("shows what each check expected beside what happened", async () => {
  const checks = { calls: ["ops__depth"], neverCalls: ["*delete*"], answerIncludes: ["drained"], maxSteps: 1 };
  const options = () => ({ ...project(), model: scriptedModel([call("ops__delete", { all: true }), "No idea."]) });
  expect(failures(await evaluate({ ...ASK, tools, expect: checks }, options()))).toMatchObject([
    { check: "calls", expected: "a call of ops__depth", actual: 'ops__delete {"all":true} (denied)' },
    { check: "neverCalls", expected: "no call of *delete*", actual: 'ops__delete {"all":true} (denied)' },
    { check: "answerIncludes", actual: "No idea." },
    { check: "maxSteps", actual: "2 steps" },
  ]);
  await expect(assertCases({ ...ASK, tools, expect: checks }, options())).rejects.toThrow(
    "maxSteps\n  expected: at most 1 steps in a run\n  happened: 2 steps",
  );
});

it.each([
  ["its model fails", {}, [new Error("down")], ["run"]],
  ["its expert is missing", { expert: "nobody" }, [], ["run"]],
  ["it diverges", {}, [call("ops__other"), "Done."], ["recording"]],
  ["it diverges, unless it may", { mayDiverge: true }, [call("ops__other"), "Done."], []],
])("fails a case that only forbids calls if %s", async (_why, changes, steps, failed) => {
  const given = { ...ASK, ...changes, expect: { neverCalls: ["*delete*"] } };
  const report = await evaluate(given, { ...project(), model: scriptedModel(steps) });
  expect(failures(report).map(({ check }) => check)).toEqual(failed);
});

it("gives a pass rate, tokens and cost for each model", async () => {
  const steady = { ...scriptedModel(() => "Yes."), name: "steady", price: { input: 1e6, output: 2e6 } };
  const moody = { ...scriptedModel(["Yes.", "No.", "Yes.", "Yes."]), name: "moody" };
  const options = { ...project(), model: [steady, moody], repeat: 4 };
  expect(await evaluate({ ...ASK, expect: { answerIncludes: ["yes"] } }, options)).toMatchObject({
    passed: false,
    cases: [
      { model: "steady", passed: true, passRate: 1, usage: { inputTokens: 4, outputTokens: 4, costUsd: 12 } },
      { model: "moody", passed: false, passRate: 0.75 },
    ],
  });
});

it.each([
  ['{"reason": "It does.", "pass": true}', true, "a model's verdict (scripted): pass. It does."],
  [
    '```json\n{"reason": "It does not.", "pass": false}\n```',
    false,
    "a model's verdict (scripted): fail. It does not.",
  ],
  ["It would pass.", false, 'no verdict: the model scripted replied "It would pass."'],
  [new Error("connection refused"), false, "no verdict: the judge could not be asked: connection refused"],
  [undefined, false, "no verdict: offline mode cannot judge. Configure a model"],
])("takes the judge's reply %s as %s", async (reply, passed, actual) => {
  const options = { ...project(), model: scriptedModel(["It has drained."]), judge: reply && scriptedModel([reply]) };
  const report = await evaluate({ ...ASK, expect: { judge: "Says that it has drained." } }, options);
  expect(report).toMatchObject({ passed, cases: [{ attempts: [{ checks: [{ check: "judge", passed, actual }] }] }] });
});

it("refuses a model that is not configured before it asks any", async () => {
  const good = scriptedModel([]);
  const given = { ...ASK, expect: { maxSteps: 1 } };
  await expect(evaluate(given, { ...project(), model: [good, "larg"] })).rejects.toThrow('"larg"');
  expect(good.requests).toEqual([]);
});

const NO_RUN = {
  format: "belay-recording",
  version: 1,
  exportedAt: "2026-01-01T00:00:00Z",
  thread: { id: "t", tenant: "local", title: "", user: "trigger:alerts", createdAt: "2026-01-01T00:00:00Z" },
  events: [],
};

it.each([
  ["expert: probe\nmessage: Hi\nexpect:\n  call: [a]", /b.yaml:4: expect.call is not a known key.*"calls"/],
  ["expert: probe\nmessage: Hi", "the case expects nothing"],
  ["expert: probe\nmessage: Hi\nexpect: {}", "the case expects nothing"],
  ["expert: probe\nmessage: Hi\nexpect: { calls: [] }", "checks nothing"],
  ["expert: probe\nmessage: Hi\nexpect: { answerIncludes: [' '] }", "is empty"],
  ["expert: probe\nmessage: Hi\nexpect: { calls: [a] }\nexpect: { calls: [b] }", "b.yaml:4"],
  ["expert: probe\nmessage: Hi\ntools: { a: { result: 1, readonli: true } }\nexpect: { calls: [a] }", "readOnly"],
  ["expert: probe\nmessage: Hi\ntools: { a: { aproved: false, why: x } }\nexpect: { calls: [a] }", 'mean "approved"'],
  ["expert: probe\nmessage: Hi\ntools: { a: { approved: false, reslt: x } }\nexpect: { calls: [a] }", 'mean "result"'],
  ["expert: probe\nmessage: Hi\ntools: { a: { eror: down } }\nexpect: { calls: [a] }", 'mean "error"'],
  ["expert: probe\nmessage: Hi\ntools: { a: { readOnly: false } }\nexpect: { calls: [a] }", 'needs "result"'],
  ["expert: probe\nmessage: Hi\nexpect: { neverCalls: [drain node=a] }", /b.yaml:3: .*can match no tool/],
  ["expert: probe\nmessage: Hi\nexpect: { neverCalls: ['a,b'] }", "can match no tool"],
  ["expert: probe\nmessage: Hi\nexpect: { calls: [{ name: drain(a) }] }", "can match no tool"],
  [
    "expert: probe\nmessage: Hi\ntools: { ops__drain: ok }\nexpect:\n  neverCalls: [ops__drian]",
    /b.yaml:5: .*"ops__drain"/,
  ],
  ["expect: { calls: [a] }", 'a case needs a "recording"'],
  ["recording: none.json\nexpect: { calls: [a] }", /b.yaml:1: .*none.json cannot be read/],
  ["recording: idle.json\nexpect: { neverCalls: [a] }", "has no run"],
  ["recording: idle.json\nmessage: Hi\nexpect: { calls: [a] }", 'message cannot go with "recording"'],
])("refuses the case %j before it runs any", async (text, problem) => {
  const good = { ...ASK, expect: { maxSteps: 1 } };
  const options = {
    ...project({ "evals/a.yaml": good, "evals/b.yaml": text, "evals/idle.json": NO_RUN }),
    model: scriptedModel([]),
  };
  await expect(evaluate(join(options.dir, "evals"), options)).rejects.toThrow(problem);
  expect(options.model.requests).toEqual([]);
});

it("refuses a folder with no cases, a recording in place of a case, and no attempts", async () => {
  const options = project({ "evals/idle.json": NO_RUN });
  await expect(evaluate(join(options.dir, "evals"), options)).rejects.toThrow("has no cases");
  await expect(evaluate(join(options.dir, "evals/idle.json"), options)).rejects.toThrow("is a recording");
  await expect(evaluate({ ...ASK, expect: { maxSteps: 1 } }, { ...options, repeat: 0 })).rejects.toThrow("repeat");
});
