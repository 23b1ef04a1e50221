import { scriptedModel } from "belay/testing";
import { describe, expect, it } from "vitest";
import { MAX_THREADS } from "../../src/cluster/replica.ts";
import { gate, loop, never } from "../harness.ts";
import { log, started } from "../store/entries.ts";
import { startPair, t } from "./pair.ts";

/** A pair whose replica `a` has one slot for triggers, which a run holds for good, and one more for people. */
async function startStorm() {
  const held = gate();
  const model = scriptedModel(({ messages }) => {
    if (messages.at(-1)?.content !== "hold") return "done";
    held.open();
    return never();
  });
  const pair = await startPair(loop(model, []));
  pair.limits.runsPerTenant = 2;
  pair.a.present();
  await pair.a.send("hold", { threadId: "held", trigger: "alerts" });
  await held.opened;
  return pair;
}

describe("a replica whose triggers' runs wait for slots", () => {
  it("does not count one against people's quota when another replica has claimed it", async () => {
    const { a, store } = await startStorm();
    const { runId } = await a.send("go", { trigger: "alerts" });
    await expect.poll(() => a.runs.waitingCount).toBe(1);
    await log(store, t, runId, [{ ...started, replica: "other" }]);
    expect(await a.runs.read(t, ({ openRuns }) => openRuns[0].status)).toBe("running");
    expect(a.runs.busyThreads(t.tenant)).toBe(1);
  });

  it("answers a person in a thread whose waiting run another replica has executed", async () => {
    const { a, b } = await startStorm();
    const alert = await a.send("go", { trigger: "alerts" });
    await expect.poll(() => a.runs.waitingCount).toBe(1);
    await b.work();
    await alert.reply();
    expect(a.runs.waitingCount).toBe(0);
    expect((await (await a.send("why?")).reply()).answer).toBe("done");
  });

  it("still executes a person's run itself, however many wait", async () => {
    const { a } = await startStorm();
    for (let n = 0; n < MAX_THREADS; n++) await a.send("go", { threadId: `alert-${n}`, trigger: "alerts" });
    const run = await a.send("hello");
    expect(a.wake.mock.calls).toEqual([]);
    expect((await run.reply()).answer).toBe("done");
  });
});
