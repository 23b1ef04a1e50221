import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { expectWhole } from "../../harness.ts";
import { eventsIn } from "../../service.ts";
import { follow, post, startFleet } from "./fleet.ts";
import { useServers } from "./servers.ts";

const servers = useServers();
const range = (length: number) => Array.from({ length }, (_, n) => n);
const replyIn = (text: string) => eventsIn(text).at(-1);

it("has the other replica finish a run that was killed in mid-write within 10 s, and sends the write once", async () => {
  const fleet = await startFleet(await servers.newCluster());
  const id = "kill";
  const writing = fleet.world.hold("write", id);
  const runId = await post(fleet.replicas[0], id);
  const [victim, survivor] = fleet.from(await writing.reached);
  const stream = await follow(survivor, runId);
  const killedAt = performance.now();
  await victim.stop("SIGKILL");
  const reply = replyIn(await stream.ended);
  const ms = Math.round(performance.now() - killedAt);
  console.info(`from kill -9 to the reply: ${ms} ms`);

  expect(reply).toMatchObject({ status: "completed", answer: "it was unknown" });
  expect(ms).toBeLessThan(10_000);
  expect(fleet.world.visitors("write", id)).toEqual([victim.pid]);
  expect(fleet.world.visitors("answer", id)).toEqual([survivor.pid]);
  expectWhole(await fleet.entries(id));
});

it("lets a replica that was frozen log nothing more and begin no call when it wakes", async () => {
  const fleet = await startFleet(await servers.newCluster());
  const thinking = fleet.world.hold("think", "frozen");
  const runId = await post(fleet.replicas[0], "frozen");
  const [sleeper, other] = fleet.from(await thinking.reached);
  const onSleeper = await follow(sleeper, runId);
  const answering = fleet.world.hold("answer", "frozen");
  const frozenAt = performance.now();
  process.kill(sleeper.pid, "SIGSTOP");
  // It will wake to a model's request for a write, while its run is still at work elsewhere.
  thinking.release();
  expect(await answering.reached).toBe(other.pid);
  console.info(`from SIGSTOP to the run's last step: ${Math.round(performance.now() - frozenAt)} ms`);
  const before = await fleet.entries("frozen");

  process.kill(sleeper.pid, "SIGCONT");
  await expect.poll(async () => (await sleeper.request("GET", "/metrics")).text).toMatch(/^belay_runs_active 0$/m);
  await expect.poll(() => onSleeper.text).toContain("it was ");
  expect(await fleet.entries("frozen")).toEqual(before);
  answering.release();
  expect(replyIn(await onSleeper.ended)).toMatchObject({ status: "completed", answer: "it was ok" });
  expect(fleet.world.visitors("write", "frozen")).toEqual([other.pid]);
  expect((await fleet.entries("frozen")).filter(({ type }) => type === "run.started")).toHaveLength(2);
});

it("loses no message and repeats no write of 200 conversations under repeated kills", {
  timeout: 420_000,
}, async () => {
  const fleet = await startFleet(await servers.newCluster());
  const KILLS = 4;
  let [kills, replies] = [0, 0];
  fleet.world.delayMs = 1000;

  /** As a careful client does: with a key, to any replica, until there is a reply. */
  async function say(threadId: string, message: string) {
    for (const attempt of range(600)) {
      const headers = { "idempotency-key": message };
      const response = await fleet.replicas[(attempt + message.length + Number(threadId)) % 2]
        .post("/experts/probe/chat", { message, threadId }, { headers })
        .catch(() => undefined);
      if (response?.status === 200) return response.body;
      await sleep(500);
    }
    throw new Error(`${message} got no reply`);
  }

  const talking = range(200).map(async (n) => {
    const said = [];
    while (said.length < 30 && (kills < KILLS || said.length < 2)) {
      const message = `${n}-${said.length}`;
      said.push({ message, reply: await say(String(n), message) });
      replies++;
    }
    return said;
  });
  for (; kills < KILLS; kills++) {
    const seen = replies;
    await expect.poll(() => replies, { timeout: 120_000 }).toBeGreaterThan(seen + 20);
    const victim = fleet.replicas[kills % 2];
    await victim.stop("SIGKILL");
    await fleet.replace(victim);
  }

  let recovered = 0;
  for (const [n, said] of (await Promise.all(talking)).entries()) {
    const entries = await fleet.entries(String(n));
    expectWhole(entries);
    const heard = entries.filter(({ message }) => message?.role === "user").map(({ message }) => message.content);
    expect(heard).toEqual(said.map(({ message }) => message));
    for (const { message, reply } of said) {
      expect(reply).toMatchObject({ status: "completed", answer: expect.stringMatching(/^it was (ok|unknown)$/) });
      expect(reply.answer === "it was ok" ? [1] : [0, 1]).toContain(fleet.world.visitors("write", message).length);
    }
    recovered += entries.filter(({ reason }) => reason === "recover").length;
  }
  console.info(`${replies} turns, ${KILLS} kills, ${recovered} runs taken over`);
  expect(recovered).toBeGreaterThan(KILLS);
});

it("moves a run at SIGTERM with no unknown outcome, and still answers the client that waits there", async () => {
  const fleet = await startFleet(await servers.newCluster());
  const writing = fleet.world.hold("write", "deploy");
  const runId = await post(fleet.replicas[0], "deploy");
  const [leaving, staying] = fleet.from(await writing.reached);
  const stream = await follow(leaving, runId);
  const drained = leaving.drain();
  await expect.poll(async () => (await leaving.request("GET", "/readyz")).status).toBe(503);
  expect((await leaving.chat("late")).body.code).toBe("shutting_down");
  // Longer than Temporal waits for a heartbeat: a replica that is leaving must not be taken for dead.
  await sleep(6000);
  writing.release();
  expect(replyIn(await stream.ended)).toMatchObject({ status: "completed", answer: "it was ok" });
  await drained;
  expect(fleet.world.visitors("write", "deploy")).toEqual([leaving.pid]);
  expect(fleet.world.visitors("answer", "deploy")).toEqual([staying.pid]);
});
