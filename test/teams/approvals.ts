import { describe, expect, it } from "vitest";
import { call, no, type Start, startTeam, yes } from "./team.ts";

const TWO_OTHERS = { approvers: 2, selfApproval: false };

export function describeApprovals(start: Start) {
  describe("an approval", () => {
    it.each([
      ["an expert's own tool", call("restart")],
      ["an MCP tool", call("ops__drop")],
      ["a sub-agent's tool", call("helper", { message: call("restart") })],
    ])("of %s can need two people, neither of them the asker", async (_what, message) => {
      const { ann, bob, cat, done, server } = await startTeam(start, { approval: TWO_OTHERS, entry: TWO_OTHERS });
      const { id, approvedBy, approval } = await ann.pause(message, { shared: true });
      expect({ approvedBy, ...approval }).toMatchObject({ approvedBy: [], ...TWO_OTHERS, request: message });
      expect((await ann.resume(yes(id))).status).toBe(403);
      expect((await cat.resume(yes(id))).body).toMatchObject({
        status: "interrupted",
        interrupts: [{ id, approvedBy: ["cat"] }],
      });
      expect((await cat.resume(yes(id))).status).toBe(409);
      const inboxes = await Promise.all([ann, cat, bob].map((who) => who.inbox("?answerable=true")));
      expect(inboxes).toMatchObject([[], [], [{ id, approvedBy: ["cat"] }]]);
      expect([...done, ...server.calls]).toEqual([]);

      const { body } = await bob.resume(yes(id));
      expect(body).toMatchObject({ status: "completed", answers: [{ by: "bob", approvedBy: ["cat", "bob"] }] });
      expect([...done, ...server.calls]).toHaveLength(1);
      expect(await ann.writes()).toMatchObject([{ user: "ann", approvedBy: ["cat", "bob"], outcome: "ok" }]);
    });

    it("sends the call once when everyone approves at the same moment", async () => {
      const { ann, bob, cat, root, done } = await startTeam(start, { approval: TWO_OTHERS });
      const { id } = await ann.pause(call("restart"), { shared: true });
      const replies = await Promise.all([bob, cat, root].map((who) => who.resume(yes(id))));
      expect(replies.map(({ status }) => status).sort()).toEqual([200, 200, 409]);
      expect(done).toEqual(["ann"]);
      expect((await ann.writes())[0].approvedBy).toHaveLength(2);
    });

    it.each(["ann", "bob", "cat"])("is ended by one no, from %s", async (name) => {
      const team = await startTeam(start, { approval: TWO_OTHERS });
      const { id } = await team.ann.pause(call("restart"), { shared: true });
      expect((await team.bob.resume({ ...yes(id), wait: false })).body.status).toBe("interrupted");
      expect((await team[name].resume(no(id))).body.toolCalls).toMatchObject([{ outcome: "denied" }]);
      expect([team.done, await team.root.writes()]).toEqual([[], []]);
    });

    it("tells approvers from outside what they need to judge the call, and what came of it, and no more", async () => {
      const { ann, lea, lou, server } = await startTeam(start, { entry: { approverRole: "lead", approvers: 2 } });
      const message = JSON.stringify([[{ name: "whoami" }], [{ name: "ops__drop" }]]);
      const { id } = await ann.pause(message);
      expect(await lea.inbox()).toMatchObject([{ id, approval: { description: "Drops it.", request: message } }]);
      const half = { status: "interrupted", toolCalls: [], interrupts: [{ approvedBy: ["lea"] }] };
      expect((await lea.resume(yes(id))).body).toMatchObject(half);
      server.fail("lose_reply");
      const { body, text } = await lou.resume(yes(id));
      const outcome = "unknown";
      expect(body).toMatchObject({ answer: "", toolCalls: [{ name: "ops__drop", outcome }], gaps: [{ outcome }] });
      expect(text).not.toContain("whoami");
      expect((await lou.get("/threads/t")).status).toBe(404);
    });

    it.each([
      ["a tool that they lack", "vacuum", {}],
      ["a server that is closed to them", "ops__drop", { roles: ["dba"] }],
      ["a call that carries the starter's name", "ops__drop", { inject: { who: "user" } }],
    ])("is not a member's to give for %s", async (_what, tool, entry) => {
      const { cat, bob, root } = await startTeam(start, { entry });
      const { id } = await cat.pause(call(tool), { shared: true });
      expect([(await bob.resume(yes(id))).status, await bob.inbox()]).toEqual([403, []]);
      expect((await root.resume(yes(id))).body.toolCalls).toMatchObject([{ outcome: "ok" }]);
    });

    it("leaves a tool's own question to any member who has that tool, until the thread is closed", async () => {
      const { ann, bob } = await startTeam(start);
      const first = await ann.pause(call("ask"), { shared: true });
      expect(await bob.inbox()).toMatchObject([{ id: first.id, origin: { expert: "probe", tool: "ask" } }]);
      expect((await bob.resume({ answers: { [first.id]: "that" } })).body.answer).toBe("saw: that");
      const own = await bob.pause(call("restart"));
      await ann.patch("t", { shared: false });
      expect([(await bob.resume(yes(own.id))).status, await bob.inbox()]).toEqual([404, []]);
    });
  });
}
