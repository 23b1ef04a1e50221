import { Command, defineTool } from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it, vi } from "vitest";
import { calls, Disk, loop, say } from "../harness.ts";

const t = { threadId: "t" };
const tool = (name, options = {}, result = () => "same") => {
  const run = vi.fn(result);
  return Object.assign(defineTool({ name, description: "", schema: { type: "object" }, run, ...options }), { run });
};
const outcomes = ({ toolCalls }) => toolCalls.map(({ outcome }) => outcome);

describe("copies of a call in one step", () => {
  const copies = calls(["pay", { a: 1, b: 2 }], ["pay", { b: 2, a: 1 }], ["pay", { a: 2 }], ["pay", { a: 1, b: 2 }]);

  it("run once if they write, and the copies are told so", async () => {
    const pay = tool("pay");
    const reply = await loop(scriptedModel([copies, "done"]), pay).invoke(say("go"));
    expect([outcomes(reply), pay.run.mock.calls.length]).toEqual([["ok", "cancelled", "ok", "cancelled"], 2]);
    expect(reply.toolCalls[1].data).toContain("a copy of a write in this step");
  });

  it("all run if they only read", async () => {
    const reply = await loop(scriptedModel([copies, "done"]), tool("pay", { readOnly: true })).invoke(say("go"));
    expect(outcomes(reply)).toEqual(["ok", "ok", "ok", "ok"]);
  });

  it("need one approval, and stay copies after a restart", async () => {
    const [disk, pay] = [new Disk(), tool("pay", { approval: true })];
    const paused = await loop(scriptedModel([calls("pay", "pay")]), pay, { store: disk.mount() }).invoke(say("go"), t);
    expect(paused.interrupts).toHaveLength(1);
    const restarted = loop(scriptedModel(["done"]), pay, { store: disk.mount() });
    const reply = await restarted.invoke(Command({ resume: { approved: true } }), t);
    expect([outcomes(reply), pay.run.mock.calls.length]).toEqual([["ok", "cancelled"], 1]);
  });
});

describe("a model that repeats itself", () => {
  it("is told after three steps, and must answer after five", async () => {
    const look = tool("look");
    const model = scriptedModel(({ toolChoice }) => (toolChoice === "none" ? "Still the same." : calls("look")));
    const reply = await loop(model, look).invoke(say("go"));
    expect(reply).toMatchObject({ status: "completed", answer: "Still the same." });
    expect(reply.gaps).toMatchObject([{ reason: expect.stringContaining('kept repeating calls of "look"') }]);
    const isTold = model.requests.map(({ system }) => system.includes("keep making the same calls"));
    expect(isTold).toEqual([false, false, false, true, true, true]);
  });

  it("is stopped with its last results as the answer if it will not stop, also in a cycle with cut results", async () => {
    const [a, b] = [tool("a"), tool("b", {}, () => "long ".repeat(20_000))];
    let step = 0;
    const reply = await loop(
      scriptedModel(() => calls(step++ % 2 ? "b" : "a")),
      [a, b],
    ).invoke(say("go"));
    expect([reply.status, reply.toolCalls.length]).toEqual(["completed", 6]);
    expect(reply.answer).toContain("b: long long");
  });

  it("is left alone while the results change, and in a new turn", async () => {
    let depth = 0;
    const graph = loop(
      scriptedModel([...Array(8).fill(calls("queue")), "one", calls("queue"), "two"]),
      tool("queue", {}, () => `${Math.min(7, depth++)}`),
    );
    expect(await graph.invoke(say("go"), t)).toMatchObject({ answer: "one", gaps: [] });
    expect(await graph.invoke(say("again"), t)).toMatchObject({ answer: "two", gaps: [] });
  });
});
