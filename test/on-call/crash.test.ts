import { openStore } from "belay";
import { expect, it, onTestFinished } from "vitest";
import { BelayError } from "../../src/core/errors.ts";
import { expectWhole } from "../harness.ts";
import { startService } from "../service.ts";
import { call, yes } from "../teams/team.ts";
import { alert, clientsAt, ended, group, onCallOptions } from "./harness.ts";

/** One process's view of the store. The process dies just after its commit number `fatal`, and never learns of that commit. */
function mountUntil(store, fatal: number) {
  const process = { commits: 0, isDead: false, claimed: [] };
  const death = new BelayError("store_unavailable", "the process has died");
  const committing =
    (write, hasWritten = (_result) => true) =>
    async (...args) => {
      if (process.isDead) throw death;
      const result = await write(...args);
      if (hasWritten(result) && ++process.commits === fatal) process.isDead = true;
      if (process.isDead) throw death;
      return result;
    };
  const { notices, triggers } = store;
  const claim = committing(notices.claim, (claimed) => process.claimed.push(...claimed) && claimed.length > 0);
  const mounted = {
    ...store,
    append: committing(store.append),
    triggers: { ...triggers, record: committing(triggers.record) },
    notices: { ...notices, claim, finishAttempt: committing(notices.finishAttempt) },
  };
  return { process, mounted };
}

/** An alert, a repeat, a second alert, two approvals and the recovery. Gives false if there were fewer commits than `fatal`. */
async function crashAfter(fatal: number) {
  const store = await openStore({ file: ":memory:" });
  onTestFinished(() => store.close());
  const { options, done, receiver } = await onCallOptions({ trigger: { prompt: call("restart") }, drainMs: 0 });
  const { process, mounted } = mountUntil(store, fatal);
  const first = await startService({ ...options, store: mounted });
  let [service, team] = [first, clientsAt([first.url])];

  /** Tries until it works, as a sender or a person would, and restarts the service if it has died. */
  const persist = async (attempt: () => Promise<unknown>) => {
    let result: unknown;
    const tryOnce = async () => {
      if (process.isDead && service === first) {
        await first.belay.close();
        // This stands for the time that it takes the dead process's claims to run out.
        for (const notice of process.claimed) await store.notices.extendClaim(notice, "");
        service = await startService({ ...options, store });
        team = clientsAt([service.url]);
      }
      result = await attempt();
      return result;
    };
    await expect.poll(tryOnce).toBeTruthy();
    return result;
  };
  const send = (...alerts) => persist(() => team.send(group("g", ...alerts)));
  const approve = async () => {
    const { id } = await persist(
      async () =>
        (await team.ann.get(`/threads/${threadId}`)).body.status === "interrupted" && (await team.ann.inbox())[0],
    );
    await persist(async () =>
      [200, 409].includes((await team.ann.post(`/threads/${threadId}/resume`, yes(id))).status),
    );
  };

  const { threadId } = await send(alert("A"));
  await persist(async () => (await team.ann.inbox()).length > 0);
  expect(await send(alert("A"))).toEqual({ threadId, skipped: "duplicate" });
  await send(alert("A"), alert("B"));
  await send(alert("A"), alert("B"), alert("C"));
  await approve();
  await approve();
  await persist(async () => (await team.ann.get(`/threads/${threadId}`)).body.status === "completed");
  await send(ended("A"), ended("B"), ended("C"));
  await persist(
    async () =>
      (await team.notices()).every(({ status }) => status === "sent") && (!process.isDead || service !== first),
  );

  const entries = await store.read({ tenant: "acme", threadId });
  expectWhole(entries);
  const asked = (await team.messagesOf({ threadId })).filter(({ role }) => role === "user");
  expect(asked.map(({ content }) => content.match(/(?<="alertname":")\w/g).join(""))).toEqual(["A", "BC", "ABC"]);
  expect(await team.root.threadIds()).toEqual([threadId]);
  const outcomes = (await team.root.writes()).map(({ outcome }) => outcome);
  expect(outcomes).toEqual(Array(2).fill(expect.stringMatching(/^(ok|unknown)$/)));
  expect(done.length).toBeGreaterThanOrEqual(outcomes.filter((outcome) => outcome === "ok").length);
  expect(done.length).toBeLessThanOrEqual(2);
  const eachRun = ["run.interrupted", "run.finished"];
  expect(receiver.taken.map(({ type }) => type)).toEqual([...eachRun, ...eachRun, "incident.resolved"]);
  await service.belay.close();
  return process.isDead;
}

it("looks into each alert once, and tells the team of it, after a crash at every single commit", async () => {
  const batch = (from: number) => Promise.all(Array.from({ length: 8 }, (_, n) => crashAfter(from + n)));
  let commits = 1;
  while ((await batch(commits)).every(Boolean) && commits < 200) commits += 8;
  expect(commits).toBeGreaterThan(24);
  expect(commits).toBeLessThan(200);
});
