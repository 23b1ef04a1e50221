import { Command, END, list, type Message, openStore, reducer, Send, START, StateGraph, value } from "belay";
import { describe, expect, it } from "vitest";
import { collect, Disk, gate, say } from "../harness.ts";

const counter = () => new StateGraph({ count: value(0), trail: list<string>() });

describe("state", () => {
  it("runs a cycle, reducing each key its own way", async () => {
    const graph = new StateGraph({
      count: value(0),
      trail: list<number>(),
      sum: reducer(0, (sum, n: number) => sum + n),
    })
      .addNode("tick", ({ count }) => ({ count: count + 1, trail: [count], sum: count }))
      .addEdge(START, "tick")
      .addConditionalEdges("tick", ({ count }) => (count < 4 ? "tick" : END))
      .compile();
    expect(await graph.invoke({ count: 1 })).toMatchObject({
      status: "completed",
      state: { count: 4, trail: [1, 2, 3], sum: 6 },
    });
  });

  it("keeps a thread's state from run to run, on SQLite, and apart from other tenants'", async () => {
    const store = await openStore({ file: ":memory:" });
    const build = () =>
      counter()
        .addNode("add", ({ count }) => ({ count: count + 1 }))
        .addEdge(START, "add")
        .compile({ store });
    await build().invoke({}, { threadId: "t" });
    await build().close();
    expect((await build().invoke({}, { threadId: "t" })).state.count).toBe(2);
    expect((await build().invoke({}, { threadId: "t", tenant: "other" })).state.count).toBe(1);
    expect(await build().getState({ threadId: "t" })).toEqual({ count: 2, trail: [] });
    await store.close();
  });

  it("runs more threads at once than it remembers idle ones", async () => {
    const graph = counter()
      .addNode("add", ({ count }) => ({ count: count + 1 }))
      .addEdge(START, "add")
      .compile();
    const results = await Promise.all(Array.from({ length: 1200 }, (_, count) => graph.invoke({ count })));
    expect(results.every(({ state }, count) => state.count === count + 1)).toBe(true);
  });

  it("gives a node the same values before a restart as after one", async () => {
    const graph = new StateGraph({ at: value<unknown>(), kind: value("") })
      .addNode("write", () => ({ at: new Date(0) }))
      .addNode("read", ({ at }) => ({ kind: typeof at }))
      .addEdge(START, "write")
      .addEdge("write", "read")
      .compile();
    expect((await graph.invoke({})).state).toEqual({ at: "1970-01-01T00:00:00.000Z", kind: "string" });
  });

  it.each([
    [
      "an unknown key",
      { cuont: 1 },
      /node "bad" returned has the unknown state key "cuont"; the keys are "count", "trail"/,
    ],
    ["something that is no update", "done", /must be an object of state keys, not "done"/],
    ["an item in place of a list", { trail: "x" }, /"trail" refused an update: a list takes an array/],
    ["a value that JSON cannot hold", { count: 1n }, /node "bad".*BigInt/],
  ])("fails clearly on %s, and leaves the thread usable", async (_what, update, message) => {
    let returned: unknown = update;
    const graph = counter()
      .addNode("bad", () => returned as never)
      .addEdge(START, "bad")
      .compile();
    await expect(graph.invoke({}, { threadId: "t" })).rejects.toThrow(message);
    returned = { count: 7 };
    expect((await graph.invoke({}, { threadId: "t" })).state).toEqual({ count: 7, trail: [] });
  });

  it("refuses input with an unknown key before storing anything", async () => {
    const disk = new Disk();
    const graph = counter()
      .addNode("a", () => {})
      .addEdge(START, "a")
      .compile({ store: disk.mount() });
    await expect(graph.invoke({ nope: 1 } as never, { threadId: "t" })).rejects.toThrow(
      /the input has the unknown state key "nope"/,
    );
    expect(await disk.entries()).toEqual([]);
  });

  it("does not let a node change the shared state in place", async () => {
    const graph = counter()
      .addNode("a", ({ trail }) => void (trail as string[]).push("x"))
      .addEdge(START, "a")
      .compile();
    await expect(graph.invoke({})).rejects.toMatchObject({ code: "node_failed", cause: expect.any(TypeError) });
  });

  it("does not add a message twice when a node returns the whole list", async () => {
    const graph = new StateGraph({ messages: list<Message>() })
      .addNode("echo", ({ messages }) => ({
        messages: [...messages, { role: "assistant", content: "hello" } as const],
      }))
      .addEdge(START, "echo")
      .compile();
    expect((await graph.invoke(say("hi"))).state.messages.map(({ content }) => content)).toEqual(["hi", "hello"]);
  });

  it("still opens a thread whose key has since changed its kind", async () => {
    const disk = new Disk();
    await new StateGraph({ notes: value("") })
      .addNode("a", () => ({ notes: "old" }))
      .addEdge(START, "a")
      .compile({ store: disk.mount() })
      .invoke({}, { threadId: "t" });
    const changed = new StateGraph({ notes: list<string>() })
      .addNode("a", () => ({ notes: ["new"] }))
      .addEdge(START, "a")
      .compile({ store: disk.mount() });
    expect((await changed.invoke({}, { threadId: "t" })).state.notes).toEqual(["new"]);
  });

  it("stores as many bytes for the hundredth step as for the tenth", async () => {
    const disk = new Disk();
    const graph = counter()
      .addNode("a", () => ({ trail: ["same"] }))
      .addEdge(START, "a")
      .addEdge("a", "a")
      .compile({ store: disk.mount(), stepLimit: 100 });
    await expect(graph.invoke({}, { threadId: "t" })).rejects.toMatchObject({
      code: "step_limit",
      message: expect.stringContaining("100 steps"),
    });
    const sizes = (await disk.entries())
      .filter(({ type }) => type === "state.updated")
      .map(({ seq, ...rest }) => JSON.stringify(rest).length);
    expect(sizes).toHaveLength(100);
    expect(new Set(sizes).size).toBe(1);
  });
});

describe("compile", () => {
  const two = () =>
    counter()
      .addNode("a", () => {})
      .addNode("b", () => {});
  it.each([
    [() => two().addEdge(START, "a").compile(), /nothing leads to "b"/],
    [() => two().addEdge("a", "b").compile(), /no edge from START/],
    [
      () =>
        two()
          .addEdge(START, "c" as never)
          .compile(),
      /leads to "c", which is not a node; the nodes are "a", "b"/,
    ],
    [
      () =>
        two()
          .addEdge(START, "a")
          .addConditionalEdges("a", () => "a", ["a"])
          .compile(),
      /nothing leads to "b"/,
    ],
    [
      () =>
        two()
          .addEdge(START, "a")
          .addEdge("a", "b")
          .compile({ interruptAfter: ["c" as never] }),
      /breakpoint is set at "c"/,
    ],
    [() => two().addNode("a", () => {}), /already a node named "a"/],
  ])("refuses a bad graph (%#)", (build, message) => expect(build).toThrow(message));

  it("names a router that chooses a node that is not there", async () => {
    const graph = two()
      .addConditionalEdges(START, () => "c" as "a")
      .compile();
    await expect(graph.invoke({})).rejects.toThrow(/chose to go to "c", which is not a node/);
  });

  it("draws itself, keeping odd names as text", () => {
    const graph = counter()
      .addNode('say "hi"', () => {})
      .addEdge(START, 'say "hi"')
      .compile();
    expect(graph.toMermaid()).toBe(
      'flowchart TD\n  n0(["start"])\n  n1["say #34;hi#34;"]\n  n2(["end"])\n  n0 --> n1\n  n1 --> n2',
    );
  });
});

describe("control flow", () => {
  it("follows a Command in place of the edges, with or without new", async () => {
    const graph = counter()
      .addNode("a", () => Command({ goto: "c", update: { trail: ["a"] } }), { ends: ["c"] })
      .addNode("b", () => ({ trail: ["b"] }))
      .addNode("c", () => new Command({ goto: END, update: { trail: ["c"] } }))
      .addEdge(START, "a")
      .addEdge("a", "b")
      .addEdge("c", "b")
      .compile();
    expect((await graph.invoke({})).state.trail).toEqual(["a", "c"]);
  });

  it("joins branches of unequal length once, on each round of a loop", async () => {
    const mark = (name: string) => () => ({ trail: [name] });
    const graph = counter()
      .addNode("fork", () => {})
      .addNode("short", mark("short"))
      .addNode("long", mark("long"))
      .addNode("longer", mark("longer"))
      .addNode("join", ({ count }) => ({ count: count + 1, trail: ["join"] }))
      .addEdge(START, "fork")
      .addEdge("fork", "short")
      .addEdge("fork", "long")
      .addEdge("long", "longer")
      .addEdge(["short", "longer"], "join")
      .addConditionalEdges("join", ({ count }) => (count < 2 ? "fork" : END))
      .compile();
    const round = ["short", "long", "longer", "join"];
    expect((await graph.invoke({})).state.trail).toEqual([...round, ...round]);
  });

  it("fans out with private state, under the cap, and merges in the order sent", async () => {
    const gates = [gate(), gate(), gate(), gate()];
    let [atWork, most] = [0, 0];
    const graph = counter()
      .addNode("work", async ({ n }: { n: number }) => {
        most = Math.max(most, ++atWork);
        // Each pair ends in reverse.
        if (n % 2 === 0) await gates[n + 1]?.opened;
        gates[n]?.open();
        atWork--;
        return { trail: [`w${n}`] };
      })
      .addNode("join", ({ trail }) => ({ count: trail.length, trail: ["join"] }))
      .addConditionalEdges(START, () => [0, 1, 2, 3].map((n) => Send("work", { n })))
      .addEdge("work", "join")
      .compile({ maxConcurrency: 2 });
    expect((await graph.invoke({})).state).toEqual({ count: 4, trail: ["w0", "w1", "w2", "w3", "join"] });
    expect(most).toBe(2);
  });

  it("does not run a finished branch again after a crash", async () => {
    const disk = new Disk();
    const ran: number[] = [];
    const build = (store: ReturnType<Disk["mount"]>) =>
      counter()
        .addNode("work", ({ n }: { n: number }) => ({ trail: [`w${ran.push(n) && n}`] }))
        .addConditionalEdges(START, () => [0, 1, 2].map((n) => Send("work", { n })))
        .compile({ store, maxConcurrency: 1 });
    const { store, died } = disk.mountUntil(([entry]) => entry?.type === "task.finished" && entry.index === 1);
    void build(store).invoke({}, { threadId: "t" });
    await died;
    expect((await build(disk.mount()).invoke(null, { threadId: "t" })).state.trail).toEqual(["w0", "w1", "w2"]);
    expect(ran).toEqual([0, 1, 2]);
  });

  it("nests a graph, which shares the keys that both have and pauses its parent", async () => {
    const inner = new StateGraph({ trail: list<string>(), own: value("kept inside") })
      .addNode("first", ({ trail }) => ({ trail: [`saw ${trail.join()}`], own: "changed" }))
      .addNode("ask", async ({ own }, ctx) => ({ trail: [`${own} ${await ctx.interrupt("q", "Well?")}`] }))
      .addEdge(START, "first")
      .addEdge("first", "ask")
      .compile();
    const disk = new Disk();
    const outer = () => counter().addNode("inner", inner).addEdge(START, "inner").compile({ store: disk.mount() });
    expect((await outer().invoke({ trail: ["input"] }, { threadId: "t" })).status).toBe("interrupted");
    const { state } = await outer().invoke(Command({ resume: "yes" }), { threadId: "t" });
    expect(state).toEqual({ count: 0, trail: ["input", "saw input", "changed yes"] });
  });
});

describe("stream", () => {
  it("yields updates, custom events, snapshots on request, and a failure as its last event", async () => {
    const graph = counter()
      .addNode("a", (_state, ctx) => {
        ctx.emit("halfway", { of: 2 });
        return { count: 1 };
      })
      .addNode("b", () => Promise.reject(new Error("no luck")))
      .addEdge(START, "a")
      .addEdge("a", "b")
      .compile();
    const events = await collect(graph.stream({}, { snapshots: true, threadId: "t" }));
    expect(events).toMatchObject([
      { type: "run.started", threadId: "t", branch: "main" },
      { type: "state.snapshot", state: { count: 0 } },
      { type: "custom", name: "halfway", data: { of: 2 } },
      { type: "state.updated", update: { count: 1 } },
      { type: "state.snapshot", state: { count: 1 } },
      { type: "run.finished", status: "failed", error: { code: "node_failed", message: 'node "b" failed: no luck' } },
    ]);
    expect((await collect(graph.stream({}))).map(({ type }) => type)).not.toContain("state.snapshot");
  });

  it("gives a reader that fell far behind every logged event once, in order", async () => {
    const done = gate();
    const graph = counter()
      .addNode("a", (_state, ctx) => {
        for (let n = 0; n < 3000; n++) ctx.emit("n", n);
      })
      .addNode("b", () => done.open())
      .addEdge(START, "a")
      .addEdge("a", "b")
      .compile();
    const stream = graph.stream({});
    await stream.next();
    await done.opened;
    const rest = await collect(stream);
    expect(rest.flatMap((event) => (event.type === "custom" ? [event.data] : []))).toEqual([...Array(3000).keys()]);
    expect(rest.at(-1)).toMatchObject({ type: "run.finished", status: "completed" });
  });
});
