import { describe, expect, it } from "vitest";
import { call, type Start, startTeam, yes } from "./team.ts";

const csv = { headers: { accept: "text/csv" } };

export function describeWrites(start: Start) {
  describe("the record of writes", () => {
    it("outlives its thread, with the KPI figures, and is seen only by those whom it concerns", async () => {
      const team = await startTeam(start, { approval: { role: "lead" } });
      const { ann, bob, lea } = team;
      const { id, runId, toolCall } = await ann.pause(call("restart", { host: "db-1" }), { shared: ["on-call"] });
      await lea.resume(yes(id));
      await bob.chat(call("whoami"), { threadId: "t" });
      const write = {
        id: expect.stringMatching(/^write_/),
        ...{ threadId: "t", runId, callId: toolCall.id, expert: "probe", name: "restart", arguments: { host: "db-1" } },
        ...{ user: "ann", approvedBy: ["lea"], outcome: "ok", startedAt: expect.stringMatching(/Z$/) },
      };
      const expectSeenBy = async (names: string[], expected: object) => {
        for (const name of ["ann", "bob", "lea", "lou", "eve", "root", "audrey", "stranger"]) {
          expect([name, await team[name].writes()]).toEqual([name, names.includes(name) ? [expected] : []]);
        }
      };
      await expectSeenBy(["ann", "bob", "lea", "root", "audrey"], write);
      const figures = `/kpi?until=${new Date(Date.now() + 1).toISOString()}`;
      const before = (await ann.get(figures)).body;
      expect(before).toMatchObject({ total: { runs: 2 }, byTool: [{ calls: 1 }, { calls: 1 }] });

      await ann.remove("t");
      expect((await ann.get(figures)).body).toEqual(before);
      await team.eve.chat("the same id", { threadId: "t", shared: true });
      await expectSeenBy(["ann", "lea", "root", "audrey"], { ...write, threadDeleted: true });
      expect((await team.eve.get(`/runs/${runId}`)).status).toBe(404);
    });

    it("is filtered and paged, newest first, and has safe writes too", async () => {
      const { ann, bob, audrey } = await startTeam(start, { entry: { approval: "never" } });
      await ann.chat(call("scale"));
      await bob.chat(call("ops__drop"));
      await ann.chat(call("pay"));
      const names = async (query: string) => (await audrey.writes(query)).map(({ name }) => name);
      const { writes, nextCursor } = (await audrey.get("/writes?limit=2")).body;
      const middle = writes[1].startedAt;
      expect(writes).toMatchObject([{ name: "pay" }, { name: "ops__drop", server: "ops", approvedBy: [] }]);
      for (const [query, expected] of Object.entries({
        [`cursor=${nextCursor}`]: ["scale"],
        "user=ann": ["pay", "scale"],
        "server=ops": ["ops__drop"],
        "outcome=unknown": ["pay"],
        [`since=${middle}`]: ["pay", "ops__drop"],
        [`until=${middle}`]: ["scale"],
      })) {
        expect([query, await names(`?${query}`)]).toEqual([query, expected]);
      }
    });

    it("lets a person settle an unknown write once, tells the model, and still asks before a repeat", async () => {
      const { ann, bob, eve, audrey, model, done } = await startTeam(start);
      await ann.chat(call("scale"), { threadId: "t", shared: ["on-call"] });
      await ann.chat(call("pay", { amount: 5 }), { threadId: "t" });
      const [unknown, known] = await ann.writes();
      const settle = (who, { id }) => who.post(`/writes/${id}/settle`, { happened: true, note: "The bank has it." });
      const refused = [await settle(eve, unknown), await settle(audrey, unknown), await settle(ann, known)];
      expect(refused.map(({ status }) => status)).toEqual([404, 403, 409]);
      const replies = await Promise.all([settle(bob, unknown), settle(ann, unknown)]);
      expect(replies.map(({ status }) => status).sort()).toEqual([200, 409]);
      const by = replies[0].status === 200 ? "bob" : "ann";
      const settled = { happened: true, note: "The bank has it.", by, at: expect.any(String) };
      expect((await audrey.writes())[0]).toEqual({ ...unknown, outcome: "unknown", settled });

      expect((await ann.pause(call("pay", { amount: 5 }))).approval.repeatsUnknown).toBe(true);
      const told = expect.stringMatching(/pay with \{"amount":5\}.*: it happened\.\nThe bank has it\./);
      expect(model.requests.at(-1).messages.filter(({ note }) => note)).toMatchObject([{ author: by, content: told }]);
      expect(done).toHaveLength(2);
    });

    it("settles a write whose thread is gone, and tells no thread that has its id", async () => {
      const { ann, bob } = await startTeam(start);
      await ann.chat(call("pay"), { threadId: "t" });
      await ann.remove("t");
      await bob.chat("mine", { threadId: "t" });
      const [{ id }] = await ann.writes();
      const settle = () => ann.post(`/writes/${id}/settle`, { happened: false });
      expect((await settle()).body.settled).toMatchObject({ happened: false, by: "ann" });
      expect((await settle()).status).toBe(409);
      expect((await bob.get("/threads/t/messages")).body.messages).toHaveLength(2);
    });

    it("comes as CSV, in which users' text stays text", async () => {
      const { ann } = await startTeam(start);
      const empty = await ann.get("/writes", csv);
      expect(empty.text).toMatch(/^"?id"?,.*callId"?\r\n$/);
      await ann.chat(call("pay", { to: 'a,"b"\né' }), { threadId: "=cmd|' /C calc'!A0" });
      const [{ id }] = await ann.writes();
      await ann.post(`/writes/${id}/settle`, { happened: false, note: "@SUM(1)\r\n+2" });
      const { text, headers } = await ann.get("/writes", csv);
      expect(headers.get("content-type")).toBe("text/csv; charset=utf-8");
      expect(text).toContain(String.raw`"pay","{""to"":""a,\""b\""\né""}","unknown",false,"ann"`);
      expect(text).toContain(`"'@SUM(1)\r\n+2","'=cmd|' /C calc'!A0"`);
    });
  });
}
