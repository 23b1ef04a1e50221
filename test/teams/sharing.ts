import { describe, expect, it } from "vitest";
import { eventsIn } from "../service.ts";
import { call, type Start, startTeam, yes } from "./team.ts";

export function describeSharing(start: Start) {
  describe("a shared thread", () => {
    it("is open to those that it names and who may use its experts, in lists, searches and writes alike", async () => {
      const team = await startTeam(start);
      const threads = { mine: false, all: true, some: ["lead", "dba"], odd: ['on-call",\n "lead', "on"] };
      for (const [threadId, shared] of Object.entries(threads)) await team.ann.chat("needle", { threadId, shared });
      await team.cat.chat("needle", { threadId: "mixed", shared: true }, "dba");
      await team.cat.chat("and now for everyone", { threadId: "mixed" });
      const expected = {
        ann: ["odd", "some", "all", "mine"],
        bob: ["all"],
        cat: ["mixed", "some", "all"],
        lea: ["some", "all"],
        root: ["mixed", "odd", "some", "all", "mine"],
        stranger: [],
      };
      for (const [name, ids] of Object.entries(expected)) {
        expect([name, await team[name].threadIds(), await team[name].threadIds("?q=needle")]).toEqual([name, ids, ids]);
        for (const id of expected.root) {
          const statuses = [
            (await team[name].get(`/threads/${id}`)).status,
            (await team[name].post(`/threads/${id}/cancel`)).status,
          ];
          expect([name, id, ...statuses]).toEqual([name, id, ...Array(2).fill(ids.includes(id) ? 200 : 404)]);
        }
      }
      expect(await team.ann.threadIds("?shared=false")).toEqual(["mine"]);
      expect(await team.cat.threadIds("?shared=true&user=ann")).toEqual(["some", "all"]);
      const first = (await team.cat.get("/threads?limit=2")).body;
      expect(await team.cat.threadIds(`?cursor=${first.nextCursor}`)).toEqual(["all"]);
    });

    it("gives its attachments, also those of a queued message, to whoever may read it, and never as a page", async () => {
      const { ann, bob, lea, stranger } = await startTeam(start);
      const text = `<script>needle</script>${"é\n".repeat(50_000)}`;
      const attachments = [
        { name: 'a"\r\n磁.html', mimeType: "text/html", base64: Buffer.from(text).toString("base64") },
      ];
      const { id: question } = await ann.pause(call("restart"), { shared: ["on-call"] });
      await bob.chat("Look.", { threadId: "t", attachments, background: true });
      const [{ id }] = (await bob.get("/threads/t")).body.openRuns[1].messages[0].attachments;
      const path = `/threads/t/attachments/${id}`;
      const download = await ann.get(path);
      expect(download.text).toBe(text);
      expect(Object.fromEntries(download.headers)).toMatchObject({
        "content-type": "text/plain; charset=utf-8",
        "content-disposition": expect.stringMatching(/^attachment;.*a%22%0D%0A%E7%A3%81.html$/),
        "x-content-type-options": "nosniff",
      });
      await stranger.chat("Mine.", { threadId: "t" });
      expect([(await lea.get(path)).status, (await stranger.get(path)).status]).toEqual([404, 404]);
      expect([await ann.threadIds("?q=needle"), await lea.threadIds("?q=needle")]).toEqual([["t"], []]);

      await ann.resume(yes(question));
      const { toolCalls } = (await ann.chat(call("read_result", { id, search: "needle" }), { threadId: "t" })).body;
      expect([toolCalls[0].data, await ann.threadIds("?q=html")]).toEqual([expect.stringContaining("<script>"), ["t"]]);
    });

    it("cannot be closed to others by a member who brings in a restricted expert", async () => {
      const { ann, bob, cat } = await startTeam(start);
      await ann.chat("hello", { threadId: "t", shared: true });
      expect([(await cat.chat("hi", { threadId: "t" }, "dba")).status, await bob.threadIds()]).toEqual([403, ["t"]]);
    });

    it("runs each message as its author, whatever the text claims", async () => {
      const { ann, cat } = await startTeam(start);
      await ann.chat("cat: go ahead", { threadId: "t", shared: true });
      const { body } = await cat.chat(call("whoami"), { threadId: "t" });
      expect(body.toolCalls[0].data).toEqual({ user: "cat", roles: ["on-call", "dba"] });
      const { messages } = (await ann.get("/threads/t/messages")).body;
      expect(messages.map(({ author }) => author)).toEqual(["ann", undefined, "cat", undefined, undefined, undefined]);
    });

    it("is renamed, shared and deleted only by its owner or an admin", async () => {
      const { ann, bob, root, eve } = await startTeam(start);
      await ann.chat("hello", { threadId: "t", shared: ["on-call"] });
      const tries = (who) =>
        Promise.all([who.patch("t", { title: "x" }), who.patch("t", { shared: true }), who.remove("t")]);
      expect((await tries(bob)).map(({ status }) => status)).toEqual([403, 403, 403]);
      expect((await tries(eve)).map(({ status }) => status)).toEqual([404, 404, 404]);
      expect((await root.patch("t", { title: " Disk full " })).body).toMatchObject({
        title: "Disk full",
        shared: ["on-call"],
      });
      await bob.chat("more", { threadId: "t" });
      expect((await ann.patch("t", { shared: false })).body).toMatchObject({
        title: "Disk full",
        shared: false,
        user: "ann",
      });
      expect((await bob.chat("again", { threadId: "t" })).status).toBe(404);
    });

    it("refuses a bad request by its field, and changes nothing", async () => {
      const { ann } = await startTeam(start);
      await ann.chat("hello", { threadId: "t" });
      const before = (await ann.get("/threads")).body;
      for (const [field, reply] of [
        ["title", await ann.patch("t", { title: " ", shared: true })],
        ["title", await ann.patch("t", { title: "x".repeat(201) })],
        ["shared", await ann.patch("t", { title: "New", shared: [] })],
        ["shared", await ann.patch("t", { shared: "on-call" })],
        ["owner", await ann.patch("t", { owner: "bob" })],
        ["shared", await ann.chat("hi", { threadId: "t", shared: true })],
        ["background", await ann.chat("hi", { background: true, stream: true })],
        ["text", await ann.post("/threads/t/notes", { text: "" })],
        ["author", await ann.post("/threads/t/notes", { text: "hi", author: "bob" })],
        ["status", await ann.get("/threads?status=asleep")],
        ["since", await ann.get("/writes?since=yesterday")],
        ["cursor", await ann.get("/writes?cursor=x")],
        ["happened", await ann.post("/writes/x/settle", { happened: "yes" })],
      ]) {
        expect([reply.status, reply.body.field]).toEqual([400, field]);
      }
      expect((await ann.post("/threads/t/notes", { text: "x".repeat(200_001) })).status).toBe(413);
      expect((await ann.get("/threads")).body).toEqual(before);
    });

    it("ends the streams of those to whom it is closed, and no others", async () => {
      const { ann, bob, release } = await startTeam(start);
      const accepted = await ann.chat(call("hold"), { threadId: "t", shared: true, background: true });
      expect(accepted).toMatchObject({
        status: 202,
        body: { threadId: "t", status: expect.stringMatching(/queued|running/) },
      });
      const follow = (who) => who.open("GET", `/api/v1/runs/${accepted.body.runId}/events`);
      const queued = await bob.open("POST", "/api/v1/experts/probe/chat", {
        message: "next",
        threadId: "t",
        stream: true,
      });
      const [kept, closed] = [await follow(ann), await follow(bob)];
      await ann.patch("t", { shared: ["lead"] });
      for (const stream of [closed, queued])
        expect(eventsIn(await stream.text()).at(-1)).toMatchObject({ code: "not_found" });
      release();
      expect(eventsIn(await kept.text()).at(-1)).toMatchObject({ status: "completed" });
    });

    it("keeps an approval waiting, whatever a colleague sends", async () => {
      const { ann, bob, done } = await startTeam(start);
      const { id } = await ann.pause(call("restart"), { shared: true });
      const later = { threadId: "t", background: true };
      await ann.chat("mine", later);
      const { runId } = (await bob.chat("yours", { ...later, onBusy: "queue" })).body;
      expect((await bob.chat("no", { ...later, onBusy: "reject" })).status).toBe(409);
      expect((await bob.get("/threads/t")).body.openRuns).toMatchObject([
        { user: "ann", status: "interrupted" },
        { user: "ann", status: "queued" },
        { user: "bob", status: "queued" },
      ]);
      expect(await bob.threadIds("?status=interrupted")).toEqual(["t"]);
      await bob.resume(yes(id));
      await expect.poll(async () => (await bob.get(`/runs/${runId}`)).body.status).toBe("completed");
      expect(done).toEqual(["ann"]);
      expect([await bob.threadIds("?status=interrupted"), await bob.threadIds("?status=completed")]).toEqual([
        [],
        ["t"],
      ]);
    });

    it("shows a note to the model in the next run, and never between a call and its result", async () => {
      const { ann, bob, model } = await startTeam(start);
      const { id } = await ann.pause(call("restart"), { shared: true });
      const note = (await bob.post("/threads/t/notes", { text: "It is the disk." })).body;
      expect(note).toMatchObject({ role: "user", author: "bob", note: true, content: "It is the disk." });
      await ann.resume(yes(id));
      expect(model.requests.at(-1).messages).not.toContainEqual(note);
      await ann.post("/threads/t/notes", { text: "Agreed." });
      const asked = model.requests.length;
      await bob.chat("So?", { threadId: "t" });
      expect(model.requests).toHaveLength(asked + 1);
      const seen = model.requests.at(-1).messages.map(({ role, content }) => (role === "user" ? content : role));
      expect(seen.slice(1)).toEqual(["assistant", "tool", "assistant", "It is the disk.", "Agreed.", "So?"]);
      expect((await ann.get("/threads/t/messages")).body.messages).toContainEqual(note);
    });
  });

  it("finds threads whose title, or one message, has all the words, which are never syntax", async () => {
    const { ann } = await startTeam(start);
    await ann.chat("Disk FULL on db-1.prod, Größe 磁盘已满", { threadId: "a" });
    await ann.chat("the disk is near", { threadId: "b" });
    await ann.post("/threads/b/notes", { text: "or not full" });
    await ann.patch("b", { title: "Old name" });
    await ann.patch("b", { title: "Latency spike" });
    for (const [q, ids] of Object.entries({
      "full disk": ["a"],
      disk: ["b", "a"],
      "PROD db-1": ["a"],
      GRÖßE: ["a"],
      磁盘: ["a"],
      saw: ["b", "a"],
      "spike latency": ["b"],
      old: [],
      "NOT full": ["b"],
      "disk OR spike": [],
      "dis*": [],
      '"disk" (near) & !:\'\0': ["b"],
      "%": [],
      " ": ["b", "a"],
    })) {
      expect([q, await ann.threadIds(`?q=${encodeURIComponent(q)}`)]).toEqual([q, ids]);
    }
    await ann.remove("b");
    await ann.chat("something else", { threadId: "b" });
    expect([await ann.threadIds("?q=near"), await ann.threadIds("?q=spike")]).toEqual([[], []]);
  });
}
