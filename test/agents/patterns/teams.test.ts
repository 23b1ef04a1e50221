import {
  agentTool,
  exitLoopTool,
  handoffTool,
  LoopExpert,
  StructuredOutputExpert,
  SupervisorExpert,
  SwarmExpert,
} from "belay";
import { describe, expect, it } from "vitest";
import { calls, leadOf, member, restartTool, serveTeam, toolNames } from "./team.ts";

const gap = (text) => expect.objectContaining({ reason: expect.stringContaining(text) });

describe("supervisor", () => {
  const ask = (...names) => ({ calls: names.map((name) => ({ name, arguments: { message: `Task for ${name}` } })) });

  it("asks its experts side by side, and after a pause and a restart repeats nothing", async () => {
    const restart = restartTool();
    const [Ops, Docs] = [
      member("ops", [calls("restart"), "Restarted."], { tools: [restart] }),
      member("docs", ["Page 4."]),
    ];
    const Lead = leadOf(SupervisorExpert, { experts: ["ops", Docs] }, [ask("ops", "docs"), "All done."]);
    const team = await serveTeam([Lead, Ops]);
    const paused = await team.chat("Secret question");
    expect([paused.status, restart.runs]).toEqual(["interrupted", 0]);
    await team.restart();
    expect(await team.approve(paused)).toMatchObject({ status: "completed", answer: "All done.", gaps: [] });
    expect(await team.texts()).toEqual(["Secret question", "Restarted.", "Page 4.", "All done."]);
    expect(Docs.model.requests).toMatchObject([{ messages: [{ content: "Task for docs" }] }]);
    expect(restart.runs).toBe(1);
  });

  it("goes on when an expert fails or is missing, within its bound", async () => {
    const script = ({ toolChoice }) => (toolChoice === "none" ? "No luck." : ask("ops"));
    const Lead = leadOf(SupervisorExpert, { experts: ["ops", "gone"], maxToolRounds: 2 }, script);
    const reply = await (await serveTeam([Lead, member("ops", () => new Error("down"))])).chat("go");
    expect(reply).toMatchObject({ answer: "No luck.", toolCalls: [{ outcome: "error" }, { outcome: "error" }] });
    expect(reply.gaps).toEqual(expect.arrayContaining([gap('"gone" is not loaded'), gap("after 2 round(s)")]));
  });
});

describe("swarm", () => {
  it("remembers the active expert across turns, a pause and restarts, for that thread alone", async () => {
    const restart = restartTool();
    const Dba = member("dba", [calls("restart"), "Restarted.", "Still me.", calls("transfer_to_lead")], {
      tools: [restart],
    });
    const Lead = leadOf(SwarmExpert, { experts: [Dba, "net"] }, [
      calls("transfer_to_dba"),
      "Front desk.",
      "Back.",
      "Again.",
    ]);
    const team = await serveTeam([Lead, member("net", [])]);
    const paused = await team.chat("Database is stuck");
    await team.restart();
    expect((await team.approve(paused)).answer).toBe("Restarted.");
    await team.restart();
    expect((await team.chat("And now?")).answer).toBe("Still me.");
    expect((await team.chat("Hello", { threadId: "other" })).answer).toBe("Front desk.");
    expect((await team.chat("Something else")).answer).toBe("Back.");
    expect((await team.chat("More")).answer).toBe("Again.");
    expect(toolNames(Dba.model.requests[0])).toEqual(["restart", "transfer_to_lead", "transfer_to_net"]);
    expect(Dba.model.requests[0].messages[0].content).toBe("Database is stuck");
    expect(restart.runs).toBe(1);
  });

  it("makes the last expert answer when hand-offs are used up, in each turn", async () => {
    const pass = (request) => (request.tools ? calls(toolNames(request)[0]) : "Fine, me.");
    const { chat } = await serveTeam([
      leadOf(SwarmExpert, { experts: ["dba"], maxHandoffs: 3 }, pass),
      member("dba", pass),
    ]);
    for (const last of ["dba", "lead"]) {
      const reply = await chat("go");
      expect(reply).toMatchObject({ answer: "Fine, me.", gaps: [gap(`${last} had to answer, after 3`)] });
      expect(reply.toolCalls).toHaveLength(3);
    }
  });

  it("is bounded even if its members have hand-off tools of their own", async () => {
    const passTo = (name) => [() => calls(`transfer_to_${name}`), { tools: [handoffTool(name)] }];
    const Lead = leadOf(SwarmExpert, { experts: ["dba"], maxHandoffs: 2 }, ...passTo("dba"));
    const reply = await (await serveTeam([Lead, member("dba", ...passTo("lead"))])).chat("go");
    expect(reply).toMatchObject({ error: { code: "step_limit" }, toolCalls: { length: 3 } });
  });

  it("offers no expert that the user may not use, and no hand-off to a member's sub-agent", async () => {
    const Helper = member("helper", ["Helped."]);
    const Lead = leadOf(SwarmExpert, { experts: ["dba", "vip"] }, [calls("helper", { message: "Help" }), "Done."], {
      tools: [agentTool(Helper)],
    });
    await (await serveTeam([Lead, member("dba", []), member("vip", [], { tenants: ["acme"] })])).chat("go");
    expect(toolNames(Lead.model.requests[0])).toEqual(["helper", "transfer_to_dba"]);
    expect(toolNames(Helper.model.requests[0])).toEqual([]);
  });

  it("takes the thread back if the active expert is no longer there", async () => {
    const Lead = leadOf(SwarmExpert, { experts: ["dba"] }, [calls("transfer_to_dba"), "Me again."]);
    const team = await serveTeam([Lead, member("dba", ["Mine."])]);
    await team.chat("one");
    await team.restart([Lead]);
    expect(await team.chat("two")).toMatchObject({ answer: "Me again.", gaps: [gap('"dba" is not loaded')] });
  });

  it("closes a member's call when the user moves on, and stays with that member", async () => {
    const restart = restartTool();
    const Dba = member("dba", [calls("restart"), "As you wish."], { tools: [restart] });
    const team = await serveTeam([leadOf(SwarmExpert, { experts: ["dba"] }, [calls("transfer_to_dba")]), Dba]);
    await team.chat("one");
    expect((await team.chat("No, wait")).answer).toBe("As you wish.");
    expect(Dba.model.requests[1].messages.slice(-2)).toMatchObject([{ outcome: "denied" }, { content: "No, wait" }]);
    expect(restart.runs).toBe(0);
  });
});

describe("loop", () => {
  it("has its experts work and itself review, across a pause and a restart, and answers with their result", async () => {
    const restart = restartTool();
    const Writer = member("writer", ["Draft 1", calls("restart"), "Draft 2"], { tools: [restart] });
    const Lead = leadOf(LoopExpert, { experts: ["writer"] }, ["Too vague.", { text: "Good.", ...calls("exit_loop") }]);
    const team = await serveTeam([Lead, Writer]);
    const paused = await team.chat("Write it");
    await team.restart();
    expect(await team.approve(paused)).toMatchObject({ status: "completed", answer: "Draft 2", gaps: [] });
    expect((await team.texts()).slice(0, 6)).toEqual([
      "Write it",
      "Draft 1",
      "Too vague.",
      "restart 1",
      "Draft 2",
      "Good.",
    ]);
    expect(
      [...Writer.model.requests, ...Lead.model.requests].map(({ messages }) => messages.at(-1).role),
    ).not.toContain("assistant");
  });

  it("stops after its rounds in each turn, with the latest result and a gap", async () => {
    const Writer = member("writer", () => `Draft ${Writer.model.requests.length}`);
    const { chat } = await serveTeam([leadOf(LoopExpert, { experts: ["writer"], maxRounds: 2 }, () => "No."), Writer]);
    expect(await chat("one")).toMatchObject({
      status: "completed",
      answer: "Draft 2",
      gaps: [gap("after 2 round(s)")],
    });
    expect((await chat("two")).answer).toBe("Draft 4");
  });

  it("works alone if it has no experts", async () => {
    const Lead = leadOf(LoopExpert, {}, ["Half.", { text: "Whole.", ...calls("exit_loop") }]);
    expect(await (await serveTeam([Lead])).chat("go")).toMatchObject({ answer: "Whole.", gaps: [] });
  });

  it("lets an expert with exit_loop end it, and passes on an expert's output", async () => {
    const Typed = leadOf(StructuredOutputExpert, { schema: {} }, ['{"a":1}'], { name: "typed" });
    const Checker = member("checker", [calls("exit_loop")], { tools: [exitLoopTool()] });
    const team = await serveTeam([leadOf(LoopExpert, { experts: [Typed, Checker] }, [])]);
    expect(await team.chat("go")).toMatchObject({ status: "completed", answer: '{"a":1}', output: { a: 1 } });
  });

  it("keeps its count apart from that of a loop inside it", async () => {
    const Inner = leadOf(LoopExpert, {}, () => ({ text: "Inner.", ...calls("exit_loop") }), { name: "inner" });
    const Lead = leadOf(LoopExpert, { experts: [Inner], maxRounds: 2 }, ["No.", "No."]);
    expect((await (await serveTeam([Lead])).chat("go")).status).toBe("completed");
    expect(Inner.model.requests).toHaveLength(2);
  });

  it("fails, naming it, if an expert is missing", async () => {
    const { error } = await (await serveTeam([leadOf(LoopExpert, { experts: ["gone"] }, [])])).chat("go");
    expect(error).toMatchObject({ code: "not_found", message: expect.stringContaining('"gone"') });
  });
});

it.each([
  ["supervisor", SupervisorExpert, [calls("ops", { message: "Go" }), "Done."]],
  ["swarm", SwarmExpert, [calls("transfer_to_ops")]],
  ["loop", LoopExpert, [calls("exit_loop")]],
])("a %s goes on where it stood when the service stopped in a member's turn", async (_name, Pattern, script) => {
  const restart = restartTool();
  const Ops = member("ops", [calls("restart"), () => new Promise(() => {}), "Done."], { tools: [restart] });
  const Lead = leadOf(Pattern, { experts: ["ops"] }, script);
  const team = await serveTeam([Lead, Ops]);
  const paused = await team.chat("go");
  const cutShort = team.approve(paused).catch(() => {});
  await expect.poll(() => Ops.model.requests).toHaveLength(2);
  await team.restart();
  await cutShort;
  await expect.poll(() => team.replyOf(paused)).toMatchObject({ status: "completed", answer: "Done." });
  expect(restart.runs).toBe(1);
  Lead.model.assertDone();
});
