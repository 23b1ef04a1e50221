import { createBelay, defineTool } from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { loadSdk } from "../../src/cluster/sdk.ts";
import { calls, expectWhole, gate, hangAfter, loop, planningModel } from "../harness.ts";
import { projectFolder } from "../service.ts";
import { log, started } from "../store/entries.ts";
import { startPair, t } from "./pair.ts";

/** A model that says when it has been asked, and replies when it is told what. */
function heldModel() {
  const [asked, reply] = [gate<AbortSignal>(), gate()];
  const model = scriptedModel(({ signal }) => {
    asked.open(signal);
    return reply.opened;
  });
  return { model, asked: asked.opened, reply: reply.open };
}

const starts = async (store) => (await store.read(t, { type: "run.started" })).length;

describe("a run", () => {
  it("is worked on only where the coordinator says, one for each turn, and counted only there", async () => {
    const { a, b, store } = await startPair(loop(planningModel(), []));
    const [first, second] = [await a.send("one"), await a.send("two")];
    expect([a.wake.mock.calls[0], await starts(store)]).toEqual([[t], 0]);
    expect([await b.work(), await starts(store)]).toEqual([true, 1]);
    expect([await b.work(), await starts(store)]).toEqual([false, 2]);
    for (const run of [first, second]) expect((await run.reply()).status).toBe("completed");
    expect(a.observe.mock.calls.map(([entry]) => entry.type)).toEqual(["run.accepted", "run.accepted"]);
    expect(b.observe.mock.calls).toHaveLength((await store.read(t)).length - 2);
    expect([await a.isUsingThread(), await b.isUsingThread()]).toEqual([false, false]);
  });

  it("is not taken back by the replica that lost it, which stops its work at once", async () => {
    const [slow, next] = [heldModel(), heldModel()];
    const { a, b, store } = await startPair(loop(slow.model, []), loop(next.model, []));
    const run = await a.send("go");
    const lost = a.work();
    const signal = await slow.asked;
    const taken = b.work();
    await lost;
    expect(signal.aborted).toBe(true);
    next.reply("mine");
    await taken;
    expect([(await run.reply()).answer, await starts(store)]).toEqual(["mine", 2]);
  });

  it("stays where it is at a second turn on the same replica, and at a stale one on the other", async () => {
    const held = heldModel();
    const { a, b, store } = await startPair(loop(held.model, []));
    await a.send("go");
    const first = a.work();
    await held.asked;
    const second = a.work();
    await b.work(async () => false);
    held.reply("done");
    expect([await first, await second, await starts(store)]).toEqual([false, false, 1]);
  });

  it("is not taken by a replica that was replaced between its question and its claim", async () => {
    const held = heldModel();
    const { a, b, store, network } = await startPair(loop(held.model, []));
    await log(store, t, (await a.send("go")).runId, [started]);
    network.isCut = true;
    await a.work(async () => {
      void b.work();
      await held.asked;
      return true;
    });
    expect(await starts(store)).toBe(2);
  });

  it("is passed on by a replica that lacks its expert, but not for ever", async () => {
    const { a, store } = await startPair(loop(planningModel(), []));
    await a.send("go");
    a.serves.mockReturnValue(false);
    expect([await a.work(), await starts(store)]).toEqual([true, 0]);
    const clock = vi.spyOn(Date, "now").mockReturnValue(Date.now() + 60_000);
    onTestFinished(() => clock.mockRestore());
    expect([await a.work(), await starts(store)]).toEqual([false, 1]);
  });

  it("outlives more lost replicas than would fail it on one machine", async () => {
    const { a, store } = await startPair(loop(planningModel(), []));
    const run = await a.send("go");
    await log(store, t, run.runId, [started, started, started, started]);
    await a.work();
    expect((await run.reply()).status).toBe("completed");
  });
});

describe("a thread that was deleted on one replica", () => {
  it("is not served from the other's cache once it has been begun again", async () => {
    const model = planningModel();
    const { a, b } = await startPair(loop(model, []));
    const turn = async (replica, text: string) => {
      const run = await replica.send(text);
      await replica.work();
      await run.reply();
    };
    await turn(a, "a secret");
    await b.erase();
    await turn(b, "anew");
    await turn(a, "and then");
    expect(model.requests.at(-1)?.messages.map(({ content }) => content)).toEqual(["anew", "saw: ", "and then"]);
  });

  it("takes no entry and no call from a run of its first life, even at the right number", async () => {
    const [old, begun, write] = [heldModel(), gate(), vi.fn()];
    const tool = defineTool({ name: "write", description: "", run: write });
    const fresh = loop(scriptedModel(hangAfter(begun.open)), []);
    const { a, b, store, network } = await startPair(loop(old.model, tool), fresh);
    const run = await a.send("go");
    const working = a.work();
    await old.asked;
    const { length } = await store.read(t);
    network.isCut = true;
    await b.erase();
    await b.send("anew");
    void b.work();
    await begun.opened;
    old.reply(calls("write"));
    await working;
    expect((await run.reply()).status).toBe("cancelled");
    expect(await store.read(t)).toHaveLength(length);
    expect(write).not.toHaveBeenCalled();
    await b.runs.cancel(t);
    expectWhole(await store.read(t));
  });
});

describe("setting up", () => {
  it("refuses Temporal without PostgreSQL", async () => {
    const starting = createBelay({ dir: projectFolder().dir, env: { BELAY_TEMPORAL_ADDRESS: "127.0.0.1:7233" } });
    await expect(starting).rejects.toThrow(/replicas cannot share a SQLite file. Set BELAY_DATABASE_URL/);
  });

  it("says what to install if Temporal's SDK is missing", () => {
    expect(() => loadSdk([projectFolder().dir])).toThrow(/npm install @temporalio\/worker/);
  });
});
