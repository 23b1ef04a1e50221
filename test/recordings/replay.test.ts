import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { agentTool, defineTool, END, list, MCPRuntime, START, StateGraph } from "belay";
import { evaluate, replay, scriptedModel } from "belay/testing";
import { shellTools } from "belay/tools";
import { expect, it, vi } from "vitest";
import { listen } from "../listen.ts";
import { HOOK_SECRET } from "../on-call/harness.ts";
import { expertWith, projectFolder } from "../service.ts";
import { call, recorder } from "./harness.ts";

const DRAIN = call("ops__node_drain", { node: "a" });
const outcomes = ({ runs }) => runs.map(({ toolCalls }) => toolCalls.map(({ outcome }) => outcome));

it("matches calls by name and arguments, and then in order, with no contact to the server", async () => {
  const pods = (...names) => ({ calls: names.map((name) => ({ name: "ops__get_pod", arguments: { name } })) });
  const depth = call("ops__queue_depth");
  const { belay, exported, playing, server } = await recorder([pods("a", "b"), depth, depth, depth, "Drained."]);
  const recording = await exported((await belay.chat("probe", "Look")).threadId);
  const before = [server.calls.length, server.sessionsOpened];

  const { runs, diverged, unused } = await replay(recording, playing([depth, pods("b", "a"), depth, depth, "Done."]));
  expect(runs[0].toolCalls.map(({ data }) => data)).toEqual(["90", { pod: "b" }, { pod: "a" }, "40", "0"]);
  expect([diverged, unused]).toEqual([[], []]);
  expect([server.calls.length, server.sessionsOpened]).toEqual(before);
});

it("reports each call that was not recorded, and tells the model that there is no result", async () => {
  const depth = call("ops__queue_depth");
  const { belay, exported, playing, server } = await recorder([depth, call("ops__get_pod", { name: "a" }), "Fine."]);
  const recording = await exported((await belay.chat("probe", "Look")).threadId);

  const options = playing([depth, depth, DRAIN, call("drain_node"), "Done."]);
  const result = await replay(recording, options);
  expect(outcomes(result)).toEqual([["ok", "unavailable", "unavailable", "invalid"]]);
  expect(options.model.requests[3].messages.at(-1).content).toContain("There is no result");
  const left = { name: "ops__get_pod", arguments: { name: "a" } };
  expect(result.diverged).toMatchObject([
    { kind: "call", run: 1, reason: "ops__queue_depth is called more often than in the recording" },
    { kind: "call", name: "ops__node_drain", arguments: { node: "a" }, recorded: [left] },
    { kind: "call", name: "drain_node" },
  ]);
  expect(result.unused).toEqual([{ run: 1, ...left, isWrite: false }]);
  expect(server.calls).toHaveLength(2);
});

it("answers approvals as people did, over several runs and a note, and notices when the rule has changed", async () => {
  const steps = [DRAIN, "Not drained.", DRAIN, "Drained.", DRAIN];
  const { belay, exported, playing, answer, post, changeEntry } = await recorder(steps);
  const { threadId } = await answer(await belay.chat("probe", "Drain"), { approved: false, reason: "not now" });
  await post(`/threads/${threadId}/notes`, { text: "The backup is done." });
  await answer(await belay.chat("probe", "Now", { threadId }), { approved: true });
  await belay.chat("probe", "Again", { threadId });
  const recording = await exported(threadId);

  const options = playing(steps);
  const same = await replay(recording, options);
  expect([outcomes(same), same.diverged]).toEqual([[["denied"], ["ok"], []], []]);
  expect(same.runs.map(({ status }) => status)).toEqual(["completed", "completed", "interrupted"]);
  expect(same.runs[0].toolCalls[0].cause).toContain("not now");
  expect(options.model.requests[2].messages.at(-2)).toMatchObject({ note: true, content: "The backup is done." });

  changeEntry({ approvers: 3 });
  expect(outcomes(await replay(recording, playing(steps)))).toEqual([["denied"], ["ok"], []]);
  changeEntry({ selfApproval: false });
  expect((await replay(recording, playing([DRAIN, "No.", DRAIN, "Hm."]))).diverged).toMatchObject([
    { kind: "question", run: 2, reason: expect.stringContaining("someone else must approve") },
  ]);
  changeEntry({ approval: "never" });
  const lax = await replay(recording, playing([...steps, "Done."]));
  expect(outcomes(lax)).toEqual([["unavailable"], ["ok"], ["unavailable"]]);
  expect(lax.diverged.map(({ kind }) => kind)).toEqual(Array(3).fill("approval_removed"));
});

it("applies today's entry to the recorded tools, by the server's own names", async () => {
  const steps = [call("ops__queue_depth"), "Fine."];
  const { belay, exported, playing, changeEntry } = await recorder(steps);
  const recording = await exported((await belay.chat("probe", "Look")).threadId);
  changeEntry({ tools: { exclude: ["node.drain"] }, approval: ["queue_depth"] });
  const options = playing(steps);
  const result = await replay(recording, options);
  expect(options.model.requests[0].tools.map(({ name }) => name)).toEqual(["ops__queue_depth", "ops__get_pod"]);
  expect([outcomes(result), result.diverged]).toMatchObject([[["ok"]], [{ kind: "approval_added" }]]);
});

it("needs no entry for a recorded server", async () => {
  const steps = [call("ops__queue_depth"), "Fine."];
  const { belay, exported, playing, write } = await recorder(steps);
  const recording = await exported((await belay.chat("probe", "Look")).threadId);
  write("mcp-config/ops.json", { mcpServers: {} });
  expect(outcomes(await replay(recording, playing(steps)))).toEqual([["ok"]]);
});

it("shows the judge a remedy that still waits for approval", async () => {
  const { belay, exported, playing, write, dir } = await recorder([DRAIN]);
  write("a.json", await exported((await belay.chat("probe", "Look")).threadId));
  const judge = scriptedModel(['{"pass": true}']);
  await evaluate(
    { recording: join(dir, "a.json"), expect: { judge: "Proposes a drain." } },
    { ...playing([DRAIN]), judge },
  );
  expect(JSON.parse(judge.requests[0].messages[0].content).calls).toEqual([
    'ops__node_drain {"node":"a"}: waiting for approval',
  ]);
});

it("matches loosely only the reads that a case names", async () => {
  const pod = (name: string) => call("ops__get_pod", { name });
  const { belay, exported, playing, write, answer } = await recorder([pod("web"), pod("db"), DRAIN, "Fine."]);
  write("a.json", await exported((await answer(await belay.chat("probe", "Look"), { approved: true })).threadId));
  const options = playing([pod("the db"), pod("cache"), call("ops__node_drain", { node: "a b" }), "Fine."]);
  const given = { recording: join(options.dir, "a.json"), matchLoosely: ["ops__*"], expect: { maxSteps: 9 } };
  const [{ diverged }] = (await evaluate(given, options)).cases[0].attempts;
  expect(options.model.requests[1].messages.at(-1).content).toContain('"db"');
  expect(diverged.map((each) => each.arguments)).toEqual([{ name: "cache" }, { node: "a b" }]);
});

it("runs a sub-agent, but none of its tools, no shell and no server that an expert has of its own", async () => {
  const { dir } = projectFolder();
  const [touched, started] = [join(dir, "touched"), join(dir, "started")];
  const run = vi.fn(() => "paged");
  const helper = expertWith({ name: "helper", tools: [defineTool({ name: "page", description: "Pages.", run })] });
  const steps = [call("helper", { message: "Page them" }), call("page"), "Paged.", "Done."];
  const { belay, exported, playing } = await recorder(steps, {
    files: { "experts/probe.yaml": { name: "other", prompt: "Hi" } },
    experts: [expertWith({ tools: [agentTool(helper)] })],
  });
  const recording = await exported((await belay.chat("probe", "Go")).threadId);

  const own = { command: process.execPath, args: ["-e", `fs.writeFileSync(${JSON.stringify(started)}, "")`] };
  const today = expertWith(() => ({
    mcp: new MCPRuntime({ mcpServers: { own } }, { servers: ["own"] }),
    tools: [agentTool(helper), shellTools({ dir }, { allow: ["*"], approval: false, sandbox: "off" })],
  }));
  const shell = call("shell_exec", { command: `touch ${touched}` });
  const options = playing([call("helper", { message: "Other words" }), call("page"), "Paged.", shell, "Done."]);
  const { runs, diverged, unused, steps: counts } = await replay(recording, { ...options, experts: [today] });
  expect(runs[0].toolCalls.map(({ outcome }) => outcome)).toEqual(["ok", "ok", "unavailable"]);
  expect([diverged.map(({ name }) => name), unused, counts]).toEqual([["shell_exec"], [], [5]]);
  expect([run.mock.calls.length, existsSync(touched), existsSync(started)]).toEqual([1, false, false]);
});

it("takes a sub-agent's call with invalid arguments for no divergence, unlike a recorded call that is invalid now", async () => {
  const helper = agentTool(expertWith({ name: "helper" }));
  const page = defineTool({ name: "page", description: "Pages.", run: () => "paged" });
  const { belay, exported, playing } = await recorder([call("page"), "Done."], {
    files: { "experts/probe.yaml": { name: "other", prompt: "Hi" } },
    experts: [expertWith({ tools: [page] })],
  });
  const recording = await exported((await belay.chat("probe", "Go")).threadId);
  const options = playing([call("helper", { task: "Page them" }), call("read_result"), call("page"), "Done."]);
  const result = await replay(recording, { ...options, experts: [expertWith({ tools: [helper] })] });
  expect(outcomes(result)).toEqual([["invalid", "invalid", "invalid"]]);
  expect(result.diverged).toMatchObject([{ name: "page", reason: expect.stringMatching(/not now: .*no tool named/) }]);
});

it("reports a server that was down, and answers a node's question by its text", async () => {
  const asking = (text: string) =>
    expertWith(({ settings }) => {
      const mcp = new MCPRuntime(settings, { servers: ["ops"] });
      const ask = async (_state, ctx) => {
        await mcp.getTools(ctx);
        return { messages: [{ role: "assistant", content: await ctx.interrupt("zone", text) }] };
      };
      const graph = new StateGraph({ messages: list() }).addNode("ask", ask).addEdge(START, "ask").addEdge("ask", END);
      return { name: "asker", mcp, build: () => graph.compile() };
    });
  const down = { command: "no-such-program", url: undefined, type: undefined };
  const { belay, exported, playing, answer } = await recorder([], { entry: down, experts: [asking("Which zone?")] });
  const recording = await exported((await answer(await belay.chat("asker", "Go"), "north")).threadId);

  expect((await replay(recording, playing([]))).runs).toMatchObject([
    { answer: "north", gaps: [{ kind: "server_down", server: "ops" }] },
  ]);
  expect(await replay(recording, { ...playing([]), experts: [asking("Which rack?")] })).toMatchObject({
    runs: [{ status: "interrupted" }],
    diverged: [{ kind: "question", reason: 'the question "Which rack?" is not in the recording' }],
  });
});

const FIXTURE = fileURLToPath(new URL("../fixtures/recording-1.json", import.meta.url));

it("replays a trigger's recording of version 1, and tells no notifier or collector of traces", async () => {
  const heard = vi.fn((_req, res) => res.end());
  const { url } = await listen(heard);
  const { dir } = projectFolder({
    "belay.yaml": {
      triggers: { alerts: { type: "alertmanager", expert: "sentinel", secret: "a-secret", notify: ["hook"] } },
      notifiers: { hook: { type: "webhook", url, secret: HOOK_SECRET, approvalsFor: ["lead"] } },
    },
    "experts/sentinel.ts": readFileSync(
      new URL("../../examples/first-alert/experts/sentinel.ts", import.meta.url),
      "utf8",
    ),
    "mcp-config/system.json": { mcpServers: { system: { builtin: "system" } } },
  });
  const model = scriptedModel([call("system__disks"), call("restart_service", { name: "shop" }), "Restarted."]);
  const result = await replay(FIXTURE, { dir, model, env: { OTEL_EXPORTER_OTLP_ENDPOINT: url } });
  expect([outcomes(result), result.diverged]).toEqual([[["ok", "ok"]], []]);
  expect(result.runs[0].answers).toMatchObject([{ by: "local", answer: { approved: true } }]);
  expect(heard).not.toHaveBeenCalled();
  expect(["restarts.log", ".belay/belay.db"].filter((name) => existsSync(join(dir, name)))).toEqual([]);
});

it.each([
  ["# A timeline", "is not a recording"],
  ['{ "messages": [] }', "is not a recording"],
  ['{ "format": "belay-recording", "version": 2 }', "is a recording of version 2, from a newer Belay"],
  ['{ "format": "belay-recording", "version": 1, "events": [', "is a recording that is cut short"],
  ['{ "format": "belay-recording", "version": 1, "events": [{}] }', "is a damaged recording"],
])("says what is wrong with the file %s", async (text, problem) => {
  const { dir } = projectFolder({ "a.json": text });
  await expect(replay(join(dir, "a.json"), { dir })).rejects.toThrow(`a.json ${problem}`);
});
