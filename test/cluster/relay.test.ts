import { EventEmitter, on } from "node:events";
import { defineModel } from "belay";
import { expect, it } from "vitest";
import { collect, loop, planningModel } from "../harness.ts";
import { startPair, t } from "./pair.ts";

/** A model that writes what the test types. `null` ends its message. */
function typist() {
  const keys = new EventEmitter();
  const typed = on(keys, "text");
  const model = defineModel({
    name: "typist",
    async *stream() {
      let content = "";
      for await (const [text, shown] of typed) {
        if (text === null) break;
        content += text;
        yield { type: "text", text };
        shown();
      }
      const usage = { inputTokens: 0, outputTokens: 0 };
      yield { type: "done", message: { role: "assistant", content }, usage, model: "typist" };
    },
  });
  const type = (text: string) => new Promise((shown) => keys.emit("text", text, shown));
  return { graph: loop(model, []), type, end: () => keys.emit("text", null) };
}

/** Reads a subscription. `shown` is its text, with `|` for each reset that took some back. */
function read(subscription) {
  const reader = { shown: "", events: [], ended: undefined };
  reader.ended = (async () => {
    for await (const batch of subscription) {
      reader.events.push(...batch);
      for (const { type, text } of batch) {
        if (type === "text.delta") reader.shown += text;
        if (type === "text.reset" && reader.shown) reader.shown += "|";
      }
    }
  })();
  return reader;
}

it("shows a far reader the text of a quick run before its message, as a near one sees it", async () => {
  const { a, b } = await startPair(loop(planningModel(), []));
  const run = await a.send("go");
  const [far, near] = [run, b.runs.follow(t, run.runId)].map(read);
  await b.work();
  await Promise.all([far.ended, near.ended]);
  expect(far.shown).toBe("saw: ");
  expect(far.events.slice(-2).map(({ type }) => type)).toEqual(["message", "run.finished"]);
  expect(far.events.filter(({ seq }) => seq)).toEqual(near.events.filter(({ seq }) => seq));
});

it("gives a late reader the text so far, and fills in what lost messages left out", async () => {
  const { graph, type, end } = typist();
  const { a, b, network } = await startPair(graph);
  const { runId } = await a.send("go");
  const working = a.work();
  await type("one ");
  const far = read(b.runs.follow(t, runId));
  await expect.poll(() => far.shown).toBe("one ");
  network.isCut = true;
  await type("two ");
  await expect.poll(() => network.dropped).toContain("two ");
  network.isCut = false;
  await type("three");
  await expect.poll(() => far.shown).toBe("one two three");
  end();
  await Promise.all([working, far.ended]);
  const late = read(b.runs.follow(t, runId));
  await late.ended;
  expect(late.shown).toBe("");
});

it("keeps the text of an answer that is stopped on a replica which was not following it", async () => {
  const { graph, type } = typist();
  const { a, b } = await startPair(graph);
  await a.send("go");
  void a.work();
  await type("The disk ");
  expect(await b.runs.cancel(t)).toMatchObject({ status: "cancelled", answer: "The disk " });
});

it("takes back the text of a replica that lost the run, and ignores what it still writes", async () => {
  const [first, second] = [typist(), typist()];
  const { a, b, network } = await startPair(first.graph, second.graph);
  const reader = read(await b.send("go"));
  a.isAlive.mockResolvedValue(true);
  void a.work();
  await first.type("old");
  await expect.poll(() => reader.shown).toBe("old");
  network.receivers[0].onMessage = () => {};
  const working = b.work();
  await second.type("new");
  void first.type(" and stale");
  // Its own look at the log, every few seconds, may stop it first.
  await expect.poll(() => network.delivered.includes("stale") || a.runs.runningCount === 0).toBe(true);
  second.end();
  await Promise.all([working, reader.ended]);
  expect(reader.shown).toBe("old|new");
});

it("loses no logged event when no message gets through at all", async () => {
  const { a, b, network } = await startPair(loop(planningModel(), []));
  network.isCut = true;
  const run = await a.send("go");
  await b.work();
  const types = (await collect(run)).flat().map(({ type }) => type);
  expect(types).toEqual(["run.started", "message", "message", "run.finished"]);
});
