import { describe, expect, it } from "vitest";
import { gate } from "../harness.ts";
import { call, type Start, yes } from "../teams/team.ts";
import { alert, ended, group, startOnCall, startReceiver } from "./harness.ts";

export function describeNotices(start: Start) {
  describe("a webhook notifier", () => {
    it("gets each event of an incident signed and in order, as it was at that moment", async () => {
      const team = await startOnCall(start, { trigger: { prompt: call("restart") } });
      const isUp = gate();
      team.receiver.answer = () => isUp.opened.then(() => 200);
      const first = await team.send(group("g", alert("A")));
      const paused = await team.reaches("interrupted", first);
      const finished = (await team.ann.post(`/threads/${first.threadId}/resume`, yes(paused.interrupts[0].id))).body;
      await team.send(group("g", ended("A")));
      await expect.poll(() => team.receiver.requests).toHaveLength(1);
      isUp.open();

      const about = {
        trigger: "alerts",
        threadId: first.threadId,
        url: `https://belay.example.com/#/threads/${first.threadId}`,
      };
      const timestamp = expect.stringMatching(/^\d{4}-.*Z$/);
      expect((await team.receiver.has(3)).map(({ body }) => JSON.parse(body))).toEqual([
        { type: "run.interrupted", timestamp, data: { ...about, ...paused } },
        { type: "run.finished", timestamp, data: { ...about, ...finished } },
        { type: "incident.resolved", timestamp, data: about },
      ]);
      await expect
        .poll(team.notices)
        .toMatchObject(team.receiver.taken.map(({ id }) => ({ id, status: "sent", attempts: 1 })).reverse());
      expect(team.receiver.requests).toHaveLength(3);
    });

    it("is sent the same notice until it takes it, which holds up only that thread at that notifier", async () => {
      const other = await startReceiver();
      const team = await startOnCall(start, {
        trigger: { notify: ["hook", "other"] },
        notifiers: { other: other.settings },
      });
      let isDown = true;
      team.receiver.answer = ({ data }) =>
        isDown && data.threadId === team.receiver.requests[0].data.threadId ? 503 : 200;
      const stuck = await team.send(group("g", alert("A")));
      await expect.poll(() => team.receiver.requests).toHaveLength(1);
      await team.send(group("g", ended("A")));
      const free = await team.send(group("h", alert("B")));
      await other.has(3);
      expect(await team.receiver.has(1)).toMatchObject([{ data: free }]);
      await expect.poll(() => team.receiver.requests.length).toBeGreaterThan(2);
      expect((await team.root.get(`/notices?notifier=hook&threadId=${stuck.threadId}`)).body).toMatchObject({
        notifiers: [{ name: "hook", type: "webhook", oldestAt: expect.any(String) }, { name: "other" }],
        notices: [
          { type: "incident.resolved", status: "pending", attempts: 0 },
          { type: "run.finished", status: "retrying", error: "the receiver answered with HTTP 503" },
        ],
      });

      isDown = false;
      expect((await team.receiver.has(3)).map(({ type }) => type).sort()).toEqual([
        "incident.resolved",
        "run.finished",
        "run.finished",
      ]);
      const attempts = team.receiver.requests.filter(({ data }) => data.runId === stuck.runId);
      expect(new Set(attempts.map(({ id, body }) => id + body)).size).toBe(1);
      expect(team.receiver.requests.at(-1).type).toBe("incident.resolved");
      expect(team.model.requests).toHaveLength(2);
    });

    it("that says it is gone is given up, until an operator of its tenant retries", async () => {
      const team = await startOnCall(start);
      team.receiver.answer = () => 410;
      await team.send(group("g", alert("A")));
      await expect.poll(() => team.notices("?status=failed")).toHaveLength(1);
      const [{ id }] = await team.notices();
      const retry = async (who) => (await who.post(`/notices/${id}/retry`)).status;
      expect([await retry(team.ann), await retry(team.stranger)]).toEqual([403, 404]);
      expect((await team.stranger.get("/notices")).body).toEqual({ notifiers: [], notices: [] });
      expect((await team.stranger.get("/triggers")).body).toEqual({ triggers: [], receipts: [] });

      team.receiver.answer = () => 200;
      expect(await retry(team.root)).toBe(200);
      await expect.poll(team.notices).toMatchObject([{ id, status: "sent", attempts: 2 }]);
      expect(await retry(team.root)).toBe(409);
    });

    it("with approvalsFor hears of its roles' questions in its tenant's private threads, and of nothing else there", async () => {
      const leads = await startReceiver();
      const team = await startOnCall(start, {
        entry: { approverRole: "lead" },
        notifiers: { leads: { ...leads.settings, approvalsFor: ["lead"] } },
      });
      await team.stranger.pause(call("ops__drop"));
      await team.bob.pause(call("ask"), { threadId: "other" });
      const { id } = await team.ann.pause(JSON.stringify([[{ name: "whoami" }], [{ name: "ops__drop" }]]));
      await team.lea.resume(yes(id));
      const [{ type, data }] = await leads.has(1);
      expect([type, data]).toMatchObject([
        "run.interrupted",
        { url: "https://belay.example.com/#/inbox", interrupts: [{ id, role: "lead" }], toolCalls: [], answer: "" },
      ]);
      expect(await team.notices()).toMatchObject([{ notifier: "leads", threadId: "t" }]);
      expect((await team.stranger.get("/notices")).body.notices).toEqual([]);
    });
  });
}
