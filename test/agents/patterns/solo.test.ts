import { handoffTool, PlanActReflectExpert, RagExpert, ReactExpert, StructuredOutputExpert } from "belay";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { calls, leadOf, member, ping, restartTool, serveTeam, toolNames } from "./team.ts";

const gap = (text) => expect.objectContaining({ reason: expect.stringContaining(text) });

describe("ReAct", () => {
  it("answers with what it has once its rounds are used up, and has them all again in the next turn", async () => {
    const script = ({ toolChoice }) => (toolChoice === "none" ? "So far, pong." : calls("ping"));
    const { chat } = await serveTeam([leadOf(ReactExpert, { maxToolRounds: 2 }, script, { tools: [ping] })]);
    for (const turn of ["first", "second"]) {
      expect(await chat(turn)).toMatchObject({
        status: "completed",
        answer: "So far, pong.",
        toolCalls: [{ outcome: "ok" }, { outcome: "ok" }],
        gaps: [gap("after 2 round(s)")],
      });
    }
  });

  it("ends even if the model never stops asking for tools", async () => {
    const Lead = leadOf(ReactExpert, { maxToolRounds: 1 }, () => calls("ping"), { tools: [ping] });
    expect(await (await serveTeam([Lead])).chat("go")).toMatchObject({
      status: "completed",
      toolCalls: [{ outcome: "ok" }],
    });
  });

  it("names an option that is wrong", async () => {
    await expect(new (leadOf(ReactExpert, { maxToolRounds: 0 }, []))().compile()).rejects.toThrow(
      /"lead".*maxToolRounds/,
    );
  });
});

describe("structured output", () => {
  const schema = z.object({ severity: z.enum(["page", "ticket"]), count: z.int().default(1) });

  it("uses tools, repairs an answer unseen, and puts the value in the reply", async () => {
    const script = [
      calls("ping"),
      '{"severity": "high"}',
      "{severity: page}",
      'Sure {ok}:\n```json\n{"severity":"page"}\n```',
    ];
    const Lead = leadOf(StructuredOutputExpert, { schema }, script, { tools: [ping] });
    const events = [];
    for await (const event of (await serveTeam([Lead])).stream("Alert!")) events.push(event);
    const answer = '{"severity":"page","count":1}';
    expect(events.at(-1)).toMatchObject({ answer, output: { severity: "page", count: 1 }, gaps: [] });
    expect(events.filter(({ type }) => type === "text.delta").map(({ text }) => text)).toEqual([answer]);
    expect(JSON.stringify(events)).not.toContain("high");
    const [first, , second, third] = Lead.model.requests;
    expect(first.responseSchema.properties.severity.enum).toEqual(["page", "ticket"]);
    expect(second.messages.at(-1).content).toContain("severity: Invalid option");
    expect(third.messages.at(-1).content).toContain("it is not JSON");
  });

  it("fails after its repairs, with no value from an earlier turn, and the thread stays usable", async () => {
    const script = ["The list: [1, 2].", '["a"]', "", "[3]"];
    const pattern = { schema: { type: "array", items: { type: "integer" } }, maxRepairs: 1 };
    const { chat } = await serveTeam([leadOf(StructuredOutputExpert, pattern, script)]);
    expect((await chat("one")).output).toEqual([1, 2]);
    const failed = await chat("two");
    expect(failed).toMatchObject({ status: "failed", answer: "", error: { code: "invalid_output" } });
    expect(failed).not.toHaveProperty("output");
    expect((await chat("three")).output).toEqual([3]);
  });

  it("keeps the digits of a long integer", async () => {
    const answer = '{"id":7340032118845512193}';
    const schema = { type: "object", properties: { id: { type: "integer" } } };
    const { chat } = await serveTeam([leadOf(StructuredOutputExpert, { schema }, [answer])]);
    expect((await chat("Which?")).answer).toBe(answer);
  });

  it("refuses a broken schema when it is built", async () => {
    const Lead = leadOf(StructuredOutputExpert, { schema: { type: "thing" } }, []);
    await expect(new Lead().compile()).rejects.toThrow("schema: cannot be used");
  });
});

describe("RAG", () => {
  const disk = { source: "disk.md", line: 3, title: "Disk", text: "Delete old indices." };
  const dns = { source: "https://wiki.test/a,b", text: "Flush the resolver." };
  const unused = { source: "misc.md", line: 1, text: "Misc." };
  const retriever = {
    retrieve: async ({ text }) => (text.includes("disk") ? [disk, unused] : text.includes("dns") ? [dns] : []),
  };

  it("gives as citations the passages that the answer used, from either search", async () => {
    const script = [
      calls("search_documents", { query: "dns" }),
      "Delete [disk.md:3], then flush [https://wiki.test/a,b].",
    ];
    const Lead = leadOf(RagExpert, { retriever }, script);
    expect(await (await serveTeam([Lead])).chat("disk full")).toMatchObject({
      output: { citations: [disk, dns] },
      gaps: [],
    });
    expect(Lead.model.requests[0].system).toContain("[disk.md:3] Disk\nDelete old indices.");
  });

  it("reports a citation that this turn's search did not find", async () => {
    const Lead = leadOf(RagExpert, { retriever }, ["See [disk.md:3].", "See [disk.md:3; made-up.md:9] and [1]."]);
    const { chat } = await serveTeam([Lead]);
    await chat("disk");
    expect(await chat("kafka")).toMatchObject({
      output: { citations: [] },
      gaps: [gap('"disk.md:3", "made-up.md:9", which')],
    });
    expect(Lead.model.requests[1].system).toContain("No passage was found.");
  });

  it("tells the model and the caller when the retriever fails", async () => {
    const broken = { retrieve: (_query, { tenant }) => Promise.reject(new Error(`no index for ${tenant}`)) };
    const Lead = leadOf(RagExpert, { retriever: broken }, ["I cannot check."]);
    expect(await (await serveTeam([Lead])).chat("disk")).toMatchObject({
      status: "completed",
      gaps: [gap("no index for local")],
    });
    expect(Lead.model.requests[0].system).toContain("could not be searched");
  });
});

describe("plan, act, reflect", () => {
  const plan = (...tasks) => JSON.stringify({ tasks });

  it("revises its plan after each task, across a pause and a restart", async () => {
    const restart = restartTool();
    const script = [
      plan("look", "report"),
      "It hangs.",
      plan("restart it"),
      calls("restart"),
      "Restarted.",
      plan(),
      "Fixed.",
    ];
    const Lead = leadOf(PlanActReflectExpert, {}, script, { tools: [restart] });
    const team = await serveTeam([Lead]);
    const paused = await team.chat("Fix it");
    await team.restart();
    expect(await team.approve(paused)).toMatchObject({ status: "completed", answer: "Fixed.", gaps: [] });
    expect(await team.texts()).toEqual(["Fix it", "It hangs.", "restart 1", "Restarted.", "Fixed."]);
    expect(Lead.model.requests[4].messages.at(-3).content).toContain("restart it");
    expect(Lead.model.requests[5].messages.at(-1).content).toContain('Tried so far: "look", "restart it"');
    expect([toolNames(Lead.model.requests[0]), Lead.model.requests[0].toolChoice]).toEqual([["restart"], "none"]);
  });

  it("stops at its limit in each turn, and says what is left", async () => {
    const Lead = leadOf(PlanActReflectExpert, { maxTasks: 2 }, ({ responseSchema }) =>
      responseSchema ? plan("more") : "Text.",
    );
    const { chat } = await serveTeam([Lead]);
    for (const turn of ["first", "second"])
      expect((await chat(turn)).gaps).toEqual([gap('after 2 task(s), before "more"')]);
    expect(Lead.model.requests).toHaveLength(12);
  });

  it("takes the request as its one task if the model cannot write a plan", async () => {
    const Lead = leadOf(PlanActReflectExpert, {}, ["Hm.", "Hm?", "Did it.", plan(), "Done."]);
    expect(await (await serveTeam([Lead])).chat("Fix it")).toMatchObject({
      answer: "Done.",
      gaps: [gap("could not be read")],
    });
    expect(Lead.model.requests[2].messages.at(-1).content).toMatch(/\nFix it$/);
  });

  it("lets a task hand the conversation over", async () => {
    const Lead = leadOf(PlanActReflectExpert, {}, [plan("a", "b"), calls("transfer_to_dba")], {
      tools: [handoffTool("dba")],
    });
    expect((await (await serveTeam([Lead, member("dba", ["Mine."])])).chat("go")).answer).toBe("Mine.");
  });
});
