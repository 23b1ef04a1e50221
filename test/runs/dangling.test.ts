import { Command, defineTool, END, list, type Message, makeReasonerNode, START, StateGraph } from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it, vi } from "vitest";
import { calls, Disk, expectWhole, gate, hangAfter, loop, say } from "../harness.ts";

const t = { threadId: "t" };
const chat = () => new StateGraph({ messages: list<Message>() });

describe("no graph can leave a call dangling", () => {
  it.each([
    ["ends", () => {}, "the graph went on without running its tools"],
    ["throws", () => Promise.reject(new Error("oops")), "the run failed"],
    ["jumps away", () => Command({ goto: END }), "the graph went on"],
    [
      "says something else",
      () => ({ messages: [{ role: "assistant", content: "meanwhile" } as const] }),
      "the graph went on",
    ],
  ])("one that %s in place of running its tools", async (_what, node, cause) => {
    const disk = new Disk();
    const graph = chat()
      .addNode("reasoner", makeReasonerNode({ model: scriptedModel([calls("a", "b")]) }))
      .addNode("wrong", node)
      .addEdge(START, "reasoner")
      .addEdge("reasoner", "wrong")
      .compile({ store: disk.mount() });
    await graph.invoke(say("go"), t).catch(() => {});
    const closed = {
      role: "tool",
      outcome: "cancelled",
      content: expect.stringContaining(`was not run, because ${cause}`),
    };
    expect((await graph.getState(t)).messages.slice(2, 4)).toMatchObject([closed, closed]);
    expectWhole(await disk.entries());
  });

  it("one that asks the model again, which then sees just what the log holds", async () => {
    const model = scriptedModel([calls("a"), "ok"]);
    const reasoner = makeReasonerNode({ model });
    const graph = chat()
      .addNode("one", reasoner)
      .addNode("two", reasoner)
      .addEdge(START, "one")
      .addEdge("one", "two")
      .compile();
    const { state } = await graph.invoke(say("go"));
    expect(state.messages.slice(0, 3)).toMatchObject(model.requests[1]?.messages ?? []);
    model.assertDone();
  });

  it("one whose step limit falls between call and result", async () => {
    const disk = new Disk();
    const run = vi.fn();
    const graph = loop(
      scriptedModel(() => calls("a")),
      defineTool({ name: "a", description: "", run }),
      { store: disk.mount(), stepLimit: 3 },
    );
    await expect(graph.invoke(say("go"), t)).rejects.toMatchObject({ code: "step_limit" });
    expect(run).toHaveBeenCalledOnce();
    expect((await graph.getState(t)).messages.at(-1)?.content).toContain(
      "not run, because the run reached its step limit",
    );
    expectWhole(await disk.entries());
  });

  it("one that makes up its own calls, always with the same id", async () => {
    const disk = new Disk();
    const ask = () => ({
      messages: [
        {
          role: "assistant",
          content: "",
          toolCalls: [1, 2].map(() => ({ id: "0", name: "a", arguments: {} })),
        } as const,
      ],
    });
    const graph = chat().addNode("ask", ask).addEdge(START, "ask").compile({ store: disk.mount() });
    await graph.invoke(say("one"), t);
    await graph.invoke(say("two"), t);
    expectWhole(await disk.entries());
  });

  it("one that answers a call that nobody made", async () => {
    const orphan = { role: "tool", toolCallId: "x", outcome: "ok", content: "" } as const;
    const graph = chat()
      .addNode("a", () => ({ messages: [orphan] }))
      .addEdge(START, "a")
      .compile();
    await expect(graph.invoke(say("go"))).rejects.toThrow(/the call "x", which nobody made/);
  });

  it("one that is cancelled inside a nested graph, whose write the thread still remembers", async () => {
    const [disk, stop] = [new Disk(), new AbortController()];
    const write = defineTool({ name: "write", description: "", run: hangAfter(() => stop.abort()) });
    const graph = chat()
      .addNode("inner", loop(scriptedModel([calls("write")]), write))
      .addEdge(START, "inner")
      .compile({ store: disk.mount() });
    const { state } = await graph.invoke(say("go"), { ...t, signal: stop.signal });
    expect(state.messages).toMatchObject([
      { role: "user" },
      { toolCalls: [{ name: "write" }] },
      { outcome: "unknown" },
    ]);
    expectWhole(await disk.entries());
  });
});

describe("a store that fails", () => {
  const write = () => {
    const run = vi.fn(() => "written");
    return { run, tool: defineTool({ name: "write", description: "", run }) };
  };

  it.each([
    ["before it saved", false],
    ["after it saved", true],
  ])("has each save tried again, and never the tool, if it fails %s", async (_when, lands) => {
    const disk = new Disk();
    const failed = new Set<number | undefined>();
    const store = disk.mount(async (save, [first]) => {
      if (failed.has(first?.seq)) return save();
      failed.add(first?.seq);
      if (lands) await save();
      throw new Error("connection reset");
    });
    const { run, tool } = write();
    const reply = await loop(scriptedModel([calls("write"), "ok"]), tool, { store }).invoke(say("go"), t);
    expect(reply).toMatchObject({ answer: "ok", toolCalls: [{ outcome: "ok", attempts: 1 }] });
    expect(run).toHaveBeenCalledOnce();
    expectWhole(await disk.entries());
  });

  it("holds a write back until its intent is saved, and meanwhile refuses new work", async () => {
    const [disk, stuck] = [new Disk(), gate()];
    let [isFull, refusals] = [true, 0];
    const store = disk.mount(async (save, [first]) => {
      if (first?.type !== "tool.started" || !isFull) return save();
      if (++refusals === 2) stuck.open();
      throw new Error("the disk is full");
    });
    const { run, tool } = write();
    const graph = loop(scriptedModel([calls("write"), "ok"]), tool, { store });
    const reply = graph.invoke(say("go"), t);
    await stuck.opened;
    await expect(graph.invoke(say("more"))).rejects.toMatchObject({ code: "store_unavailable" });
    expect(run).not.toHaveBeenCalled();
    isFull = false;
    expect((await reply).answer).toBe("ok");
  });
});

describe("after a crash", () => {
  it("a process that has lost its run logs nothing more, and begins no call", async () => {
    const [disk, asked, wake] = [new Disk(), gate(), gate()];
    const run = vi.fn();
    const tool = defineTool({ name: "write", description: "", run });
    const frozen = scriptedModel([
      async () => {
        asked.open();
        await wake.opened;
        return calls("write");
      },
    ]);
    const old = loop(frozen, tool, { store: disk.mount() }).invoke(say("go"), t);
    await asked.opened;
    await loop(scriptedModel(["taken over"]), tool, { store: disk.mount() }).invoke(null, t);
    const before = await disk.entries();
    wake.open();
    expect((await old).answer).toBe("taken over");
    expect(await disk.entries()).toEqual(before);
    expect(run).not.toHaveBeenCalled();
  });

  it("a run that keeps killing the process is failed, and its thread goes on", async () => {
    const disk = new Disk();
    let died = gate();
    const poison = vi.fn(hangAfter(() => died.open()));
    const model = scriptedModel([calls("poison"), "fine"]);
    const restart = () =>
      loop(model, defineTool({ name: "poison", description: "", readOnly: true, timeoutMs: Infinity, run: poison }), {
        store: disk.mount(),
      });
    for (const input of [say("go"), null, null, null]) {
      died = gate();
      void restart().invoke(input, t);
      await died.opened;
    }
    await expect(restart().invoke(null, t)).rejects.toMatchObject({ code: "crash_loop" });
    expect(poison).toHaveBeenCalledTimes(4);
    expect((await restart().invoke(say("next"), t)).answer).toBe("fine");
    expectWhole(await disk.entries());
  });
});
