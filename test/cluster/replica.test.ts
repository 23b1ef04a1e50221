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
  it("is executed by the replica that accepted it, with no call to the coordinator", async () => {
    const { a, store } = await startPair(loop(planningModel(), []));
    a.present();
    for (const run of [await a.send("one"), await a.send("two")]) expect((await run.reply()).status).toBe("completed");
    expect([a.wake, a.ensure, a.isAlive].flatMap(({ mock }) => mock.calls)).toEqual([]);
    expect(await store.read(t, { type: "run.started" })).toMatchObject([
      { replica: a.peers.id },
      { replica: a.peers.id },
    ]);
  });

  it("goes where the coordinator says if its replica may be taken for dead, and is counted only there", async () => {
    const { a, b, store } = await startPair(loop(planningModel(), []));
    const [first, second] = [await a.send("one"), await a.send("two")];
    expect([a.wake.mock.calls[0], await starts(store)]).toEqual([[t], 0]);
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
    a.isAlive.mockResolvedValue(true);
    const lost = a.work();
    const signal = await slow.asked;
    const taken = b.work();
    await lost;
    expect(signal.aborted).toBe(true);
    next.reply("mine");
    await taken;
    expect([(await run.reply()).answer, await starts(store)]).toEqual(["mine", 2]);
  });

  it("stays where it is at a second turn on the same replica, and on the other while it is alive or may be", async () => {
    const held = heldModel();
    const { a, b, store } = await startPair(loop(held.model, []));
    await a.send("go");
    const first = a.work();
    await held.asked;
    const second = a.work();
    b.isAlive.mockResolvedValueOnce(true).mockRejectedValueOnce(new Error("no answer"));
    expect([await b.work(), await b.work(), b.isAlive.mock.calls]).toEqual([
      false,
      false,
      [[a.peers.id], [a.peers.id]],
    ]);
    held.reply("done");
    expect([await first, await second, await starts(store)]).toEqual([false, false, 1]);
  });

  it("is not taken by a replica that was replaced between its question and its claim", async () => {
    const held = heldModel();
    const { a, b, store, network } = await startPair(loop(held.model, []));
    await log(store, t, (await a.send("go")).runId, [{ ...started, replica: "dead" }]);
    network.isCut = true;
    a.isAlive.mockResolvedValue(true).mockImplementationOnce(async () => {
      void b.work();
      await held.asked;
      return false;
    });
    await a.work();
    expect(await starts(store)).toBe(2);
  });

  it("is taken over at a sweep once its replica is dead, and not before", async () => {
    const { a, b, store } = await startPair(loop(planningModel(), []));
    const run = await a.send("go");
    await log(store, t, run.runId, [{ ...started, replica: "other" }]);
    b.present();
    b.isAlive.mockResolvedValueOnce(true);
    await b.sweep();
    expect([await b.isUsingThread(), await starts(store)]).toEqual([false, 1]);
    await b.sweep();
    expect([(await run.reply()).status, b.wake.mock.calls, b.ensure.mock.calls]).toEqual(["completed", [], []]);
  });

  it.each([
    ["was never claimed", []],
    ["was claimed by an older release", [started]],
    ["was let go by a replica that is still alive", [{ ...started, replica: "other" }, { type: "run.suspended" }]],
  ])("is handed to the coordinator at a sweep if it %s", async (_how, facts) => {
    const { a, b, store } = await startPair(loop(planningModel(), []));
    const run = await a.send("go");
    await log(store, t, run.runId, facts);
    b.isAlive.mockResolvedValue(true);
    await b.sweep();
    expect(b.ensure.mock.calls).toEqual([[t]]);
    await b.work();
    expect((await run.reply()).status).toBe("completed");
  });

  it("is tried again by its replica after a failed read, since no other would take it", async () => {
    const { a, store } = await startPair(loop(planningModel(), []));
    const run = await a.send("go");
    await log(store, t, run.runId, [{ ...started, replica: a.peers.id }]);
    a.isAlive.mockResolvedValue(true);
    a.read.mockRejectedValueOnce(new Error("no connection"));
    expect([await a.work(), (await run.reply()).status]).toEqual([false, "completed"]);
  });

  it.each([
    ["ends each attempt at once", async (_key, mayTake) => mayTake({ id: "run", accepted: {} }, {})],
    ["cannot be read", () => Promise.reject(new Error("no connection"))],
  ])("that %s is tried again after pauses that double, up to five seconds", async (_how, attempt) => {
    const { a } = await startPair(loop(planningModel(), []));
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const times: number[] = [];
    vi.spyOn(a.runs, "workOn").mockImplementation(async (...args) => times.push(Date.now()) < 10 && attempt(...args));
    const working = a.work();
    await vi.advanceTimersByTimeAsync(60_000);
    await working;
    const pauses = times.slice(1).map((time, n) => time - times[n]);
    expect(pauses.filter(Boolean).slice(0, 8)).toEqual([100, 200, 400, 800, 1600, 3200, 5000, 5000]);
  });

  it("is handed to the coordinator by a replica that is leaving", async () => {
    const held = heldModel();
    const { a } = await startPair(loop(held.model, []));
    a.present();
    await a.send("one");
    await a.send("two");
    await held.asked;
    a.peers.retire();
    held.reply("done");
    await expect.poll(() => a.wake.mock.calls[0]).toEqual([t]);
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
    a.isAlive.mockResolvedValue(true);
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
