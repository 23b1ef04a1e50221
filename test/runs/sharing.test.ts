import { Command, defineTool, openStore } from "belay";
import { describe, expect, it, onTestFinished } from "vitest";
import { gate, loop, plan, planningModel, say } from "../harness.ts";
import { expertWith, startService } from "../service.ts";

const t = { threadId: "t" };

/** A tool that needs approval, and then stays at work until it is let go. */
function heldTool() {
  const held = [];
  const run = () => new Promise((resolve) => held.push(() => resolve("done")));
  return { held, tool: defineTool({ name: "hold", description: "", approval: true, run }) };
}

describe("the limit on a tenant's runs", () => {
  async function approveFive() {
    const { held, tool } = heldTool();
    const experts = [expertWith({ model: planningModel(), tools: [tool] })];
    const { belay, post } = await startService({ experts, limits: { concurrentRunsPerTenant: 2 } });
    const paused = [];
    for (let n = 0; n < 5; n++) paused.push(await belay.chat("probe", plan([{ name: "hold" }])));
    const replies = paused.map(({ threadId, interrupts }) =>
      belay.resume(threadId, { [interrupts[0].id]: { approved: true } }),
    );
    await expect.poll(() => held.length).toBe(2);
    return { belay, post, held, paused, replies };
  }

  it("makes approved runs wait their turn, and holds up no other tenant", async () => {
    const { belay, held, replies } = await approveFive();
    const other = await belay.chat("probe", "hello", { as: { tenant: "globex", user: "gus", roles: [] } });
    expect([other.status, held.length]).toEqual(["completed", 2]);
    for (let n = 0; n < 5; n++) {
      await expect.poll(() => held.length).toBe(Math.min(5, n + 2));
      held[n]();
    }
    for (const reply of replies) expect((await reply).answer).toBe("saw: done");
  });

  it("lets a run be cancelled while it waits, and never sends its call", async () => {
    const { post, paused, replies } = await approveFive();
    await post(`/threads/${paused[4].threadId}/cancel`);
    expect(await replies[4]).toMatchObject({ status: "cancelled", toolCalls: [{ outcome: "cancelled", attempts: 0 }] });
    for (const reply of replies) reply.catch(() => {});
  });
});

describe("a service that starts on the store of a standalone graph", () => {
  async function open() {
    const store = await openStore({ file: ":memory:" });
    onTestFinished(() => store.close());
    const { held, tool } = heldTool();
    const graph = loop(planningModel(), tool, { store, name: "probe" });
    const { interrupts } = await graph.invoke(say(plan([{ name: "hold" }])), t);
    const serve = async () => {
      const recovered = gate();
      const unfinishedThreads = () => store.unfinishedThreads().finally(() => setImmediate(recovered.open));
      const experts = [expertWith({ model: planningModel(), tools: [tool] })];
      const service = await startService({ store: { ...store, unfinishedThreads }, experts });
      await recovered.opened;
      await service.chat("a turn that comes after its recovery");
      return service;
    };
    return { graph, held, serve, question: interrupts[0].id };
  }

  it("leaves the graph's live run alone", async () => {
    const { graph, held, serve } = await open();
    const running = graph.invoke(Command({ resume: { approved: true } }), t);
    await expect.poll(() => held.length).toBe(1);
    await serve();
    held[0]();
    expect(await running).toMatchObject({ answer: "saw: done", toolCalls: [{ outcome: "ok" }] });
  });

  it("goes on with the graph's paused run if it is answered there", async () => {
    const { serve, question } = await open();
    const { belay } = await serve();
    expect((await belay.resume("t", { [question]: { approved: false } })).status).toBe("completed");
  });
});
