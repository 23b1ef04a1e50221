import fc from "fast-check";
import { afterEach, beforeEach, describe, expect, it } from "vitest";
import type { Store } from "../../src/core/store.ts";
import { abridged, withSizes } from "../../src/log/large-fields.ts";
import { messageFact } from "../../src/log/quotes.ts";
import { encodeJson, LongInteger } from "../../src/util/json-text.ts";
import { accepted, answer, at, finished, key, log, note, numbered, question, started, toolCall } from "./entries.ts";

const ODD = "a\0b\ud83d\u0001 0000\udc00😀'\"\\";
const DAY = { tenant: "acme", since: at(0), until: at(86_400) };
const t = key("t");

async function allPages(list) {
  const items = [];
  let cursor: string | undefined;
  do {
    const page = await list(cursor);
    items.push(...page.items);
    cursor = page.nextCursor;
  } while (cursor && items.length < 100);
  return items;
}

/** What every store must do. `open` gives an empty one. */
export function describeStore(name: string, open: () => Promise<Store>): void {
  let store: Store;
  const suite = (topic: string, tests: () => void) =>
    describe(`${name}: ${topic}`, () => {
      beforeEach(async () => {
        store = await open();
      });
      afterEach(() => store.close());
      tests();
    });

  suite("the log", () => {
    it("keeps a tool list once for its tenant, apart from the entries that name it", async () => {
      const tools = [{ name: "read", description: "Reads.", parameters: {}, approval: "never" }];
      const setup = { type: "setup", expert: "sentinel", promptHash: "p", toolsHash: "h", prompt: "Look.", tools };
      await Promise.all(["a", "b"].map((id) => log(store, key(id), id, [accepted(), setup])));
      expect((await store.read(key("b")))[1]).not.toHaveProperty("tools");
      expect([await store.toolList("acme", "h"), await store.toolList("other", "h")]).toEqual([tools, undefined]);
    });

    it("gives back what was appended, and nothing of another tenant's thread with the same id", async () => {
      const entries = await log(store, t, "r", [accepted(), started, note({ deep: [1, null] })]);
      await log(store, key("t", "other"), "r", [accepted()]);
      expect(await store.read(t)).toStrictEqual(entries);
      expect(await store.read(key("missing"))).toEqual([]);
    });

    it("filters by position, run, branch and type", async () => {
      await log(store, t, "r1", [accepted(), note(), { ...note(), branch: "side" }]);
      await log(store, t, "r2", [accepted(), note()]);
      const seqs = async (query) => (await store.read(t, query)).map((entry) => entry.seq);
      expect(await seqs({ after: 1, limit: 2 })).toEqual([2, 3]);
      expect(await seqs({ runId: "r2" })).toEqual([4, 5]);
      expect(await seqs({ branch: "side" })).toEqual([3]);
      expect(await seqs({ type: "custom", runId: "r1", branch: "main" })).toEqual([2]);
    });

    it.each([
      ["a number that is taken", numbered(1, [note()])],
      ["a hole", numbered(3, [note()])],
      [
        "a hole after a good entry",
        [...numbered(2, [accepted({ expert: "other" })], "second"), ...numbered(4, [note()])],
      ],
    ])("refuses %s and keeps nothing of that append", async (_what, entries) => {
      await log(store, t, "run", [accepted()]);
      await expect(store.append(t, entries)).rejects.toMatchObject({ code: "store_conflict", retryable: false });
      expect(await store.read(t)).toHaveLength(1);
      expect([(await store.thread(t))?.expert, await store.run("acme", "second")]).toEqual(["sentinel", undefined]);
    });

    it("refuses an entry of a run that the thread never had, as from before it was deleted", async () => {
      await log(store, t, "new", [accepted()]);
      await expect(log(store, t, "old", [note()])).rejects.toMatchObject({ code: "store_conflict" });
    });

    it("lets one of two writers win, and spares the appends made at the same moment", async () => {
      const results = await Promise.allSettled(
        ["a", "t", "t", "b"].map((id, index) => store.append(key(id), numbered(1, [accepted()], `r${index}`))),
      );
      expect(results.map((result) => result.reason?.code)).toEqual([undefined, undefined, "store_conflict", undefined]);
      expect((await store.threads({ tenant: "acme", limit: 9 })).items).toHaveLength(3);
    });

    it("refuses a value that is not JSON, and does not ask for a retry", async () => {
      await expect(log(store, t, "r", [note(1n)])).rejects.toMatchObject({ code: "invalid_update", retryable: false });
    });

    it("keeps NULs and half surrogate pairs, in bodies and in every name", async () => {
      const thread = key(ODD, ODD);
      const entries = await log(store, thread, ODD, [
        accepted({ user: ODD, expert: ODD, idempotency: { key: ODD, fingerprint: ODD } }, ODD),
        toolCall({ name: ODD, text: ODD }),
        question(ODD, { role: ODD }),
      ]);
      expect(await store.read(thread, { runId: ODD })).toEqual(entries);
      expect(await store.thread(thread)).toMatchObject({ id: ODD, user: ODD, expert: ODD, title: ODD });
      expect(await store.runByIdempotencyKey(ODD, ODD, ODD)).toMatchObject({ id: ODD, fingerprint: ODD });
      expect(await store.unfinishedThreads()).toEqual([thread]);
      expect(await store.kpi.tools({ ...DAY, tenant: ODD, groupBy: "tool" })).toMatchObject([{ group: ODD }]);
      const waiting = await store.interrupts({ tenant: ODD, for: { user: "bob", roles: [ODD] }, limit: 1 });
      expect(waiting.items).toMatchObject([{ id: ODD, threadId: ODD }]);
    });

    it("never takes two different names for the same", async () => {
      const text = fc.string({ unit: fc.constantFrom("\0", "\u0001", "0000", "\ud800", "\udc00", "\ufffd", "a") });
      const names = [...new Set(fc.sample(text, { numRuns: 300, seed: 1 }))];
      await Promise.all(names.map((id) => log(store, key(id), id, [accepted()])));
      const { items } = await store.threads({ tenant: "acme", limit: 1000 });
      expect(items.map((thread) => thread.id).sort()).toEqual(names.sort());
    });

    it("finishes the appends in hand when it closes, and takes no more", async () => {
      await store.probe();
      await Promise.all([store.append(t, numbered(1, [accepted()])), store.close()]);
      await expect(store.probe()).rejects.toMatchObject({ code: "store_unavailable" });
      await expect(store.read(t)).rejects.toMatchObject({ code: "store_unavailable" });
    });
  });

  suite("large and repeated values", () => {
    const rows = (count) => Array.from({ length: count }, (_, n) => ({ n, note: `${ODD} é` }));
    const id = new LongInteger("7340032118845512193");
    const images = [{ mimeType: "image/png", base64: "A".repeat(100_000) }];
    const ALL = ["context", "input", "text", "data", "images"] as const;

    it.each([
      ["a long text", toolCall({ text: `${"x".repeat(29_999)}😀${ODD.repeat(9000)}` })],
      ["small data that its text spells out", toolCall({ text: `Done.\n${encodeJson([id])}`, data: [id] })],
      [
        "large data that its text spells out",
        toolCall({ text: JSON.stringify(rows(5000), null, 2), data: rows(5000) }),
      ],
      ["large data beside a short text", toolCall({ text: "Done.", data: rows(5000) })],
      ["small data beside a long text", toolCall({ text: `${"x".repeat(70_000)}[1]`, data: [1] })],
      ["images", toolCall({ text: "[image]", images })],
      ["a large request", accepted({ context: { id, rows: rows(500) } }, "x".repeat(9000))],
    ])("gives back %s whole when asked, and otherwise without its large fields", async (_what, fact) => {
      const facts = fact.type === "run.accepted" ? [fact] : [accepted(), fact];
      const entries = numbered(1, facts).map(withSizes);
      await store.append(t, entries);
      expect(await store.read(t, { large: ALL })).toEqual(entries);
      expect(await store.read(t)).toEqual(entries.map(abridged));
    });

    it("gives back a message that quotes a result, also when it is read alone", async () => {
      const [, result] = await log(store, t, "r", [accepted(), toolCall({ text: ODD.repeat(99) })]);
      const message = { role: "tool", toolCallId: "call", content: `${ODD.repeat(50)}[Cut]`, id: "m" };
      const entries = await log(store, t, "r", [messageFact(message, result)]);
      expect(entries[0].quotes).toEqual({ seq: 2, chars: 50 * ODD.length });
      expect(await store.read(t, { type: "message" })).toEqual(entries);
    });

    it("leaves nothing of them to a thread that is begun after a delete", async () => {
      const large = (text) => numbered(1, [accepted(), toolCall({ text: text.repeat(70_000) })]).map(withSizes);
      await store.append(t, large("a"));
      await store.deleteThread(t);
      await store.append(key("u", "other"), large("b"));
      expect((await store.read(key("u", "other"), { large: ALL }))[1].text).not.toContain("a");
    });
  });

  suite("threads and runs", () => {
    it("follows a run through a pause to its end", async () => {
      const steps = [
        [[accepted()], "queued", true],
        [[started], "running", true],
        [[question("q"), finished("interrupted")], "interrupted", false],
        [[answer("q")], "queued", true],
        [[started], "running", true],
        [[finished()], "completed", false],
      ] as const;
      for (const [facts, status, unfinished] of steps) {
        await log(store, t, "r", [...facts]);
        expect(await store.run("acme", "r")).toStrictEqual({
          id: "r",
          threadId: "t",
          user: "ann",
          expert: "sentinel",
          status,
        });
        expect(await store.unfinishedThreads()).toEqual(unfinished ? [t] : []);
      }
      expect(await store.run("other", "r")).toBeUndefined();
    });

    it("finds a run whose answer came before its pause was logged", async () => {
      await log(store, t, "r", [accepted(), started, question("q"), answer("q"), finished("interrupted")]);
      expect(await store.unfinishedThreads()).toEqual([t]);
    });

    it("sums a thread up by its first message, its latest expert and its oldest open run", async () => {
      await log(store, t, "r1", [accepted({}, `${"x".repeat(79)}😀 and more`), started], at(1));
      await log(store, t, "r2", [accepted({ user: "bob", expert: "generalist" }, "Second")], at(2));
      const summary = {
        id: "t",
        shared: false,
        user: "ann",
        expert: "generalist",
        title: "x".repeat(79),
        createdAt: at(1),
      };
      expect(await store.thread(t)).toStrictEqual({ ...summary, status: "running", updatedAt: at(2) });
      await log(store, t, "r2", [finished("cancelled")], at(3));
      await log(store, t, "r1", [finished()], at(4));
      expect(await store.thread(t)).toEqual({ ...summary, status: "cancelled", updatedAt: at(4) });
    });

    it("has no title for an input without messages", async () => {
      await log(store, t, "r", [accepted({ input: { count: 1 } })]);
      expect(await store.thread(t)).toMatchObject({ title: "" });
    });

    it("pages threads newest first, through ties, by user and by expert", async () => {
      for (const n of [0, 1, 2, 3, 4]) {
        const run = accepted({ user: n % 2 ? "bob" : "ann", expert: n < 2 ? "early" : "late" });
        await log(store, key(`t${n}`), `r${n}`, [run], at(n >> 1));
      }
      await log(store, key("foreign", "other"), "r", [accepted()]);
      const ids = async (filter) =>
        (await allPages((cursor) => store.threads({ tenant: "acme", limit: 2, cursor, ...filter }))).map((x) => x.id);
      expect(await ids({})).toEqual(["t4", "t3", "t2", "t1", "t0"]);
      expect(await ids({ user: "ann" })).toEqual(["t4", "t2", "t0"]);
      expect(await ids({ user: "bob", expert: "early" })).toEqual(["t1"]);
      expect(await store.threads({ tenant: "acme", limit: 5 })).not.toHaveProperty("nextCursor");
    });

    it.each(["", "nonsense", btoa("[1,2]"), btoa("null")])("refuses the cursor %j", async (cursor) => {
      const query = { tenant: "acme", limit: 1, cursor };
      await expect(store.threads(query)).rejects.toMatchObject({ code: "invalid_request" });
      await expect(store.interrupts(query)).rejects.toMatchObject({ code: "invalid_request" });
    });

    it("allows one run for each user's idempotency key, and for each run id", async () => {
      const idempotency = { key: "k", fingerprint: "f" };
      await log(store, t, "r1", [accepted({ idempotency })]);
      await log(store, key("bobs"), "r2", [accepted({ idempotency, user: "bob" })]);
      const again = key("again");
      await expect(log(store, again, "r3", [accepted({ idempotency })])).rejects.toMatchObject({
        code: "idempotency_mismatch",
      });
      await expect(log(store, again, "r1", [accepted()])).rejects.toMatchObject({ code: "store_conflict" });
      expect(await store.read(again)).toEqual([]);
      expect(await store.runByIdempotencyKey("acme", "ann", "k")).toMatchObject({ id: "r1", fingerprint: "f" });
      expect(await store.runByIdempotencyKey("other", "ann", "k")).toBeUndefined();
    });

    it("offers for retention only old threads with no open run, oldest first", async () => {
      await log(store, key("old"), "r1", [accepted(), finished()], at(2));
      await log(store, key("older", "other"), "r2", [accepted(), finished()], at(1));
      await log(store, key("paused"), "r3", [accepted(), question("q"), finished("interrupted")], at(1));
      await log(store, key("new"), "r4", [accepted(), finished()], at(5));
      expect(await store.idleThreads(at(5), 9)).toEqual([key("older", "other"), key("old")]);
      expect(await store.idleThreads(at(5), 1)).toHaveLength(1);
    });

    it("keeps a thread that has grown since its deleter looked", async () => {
      await log(store, t, "r", [accepted(), finished()]);
      await expect(store.deleteThread(t, 1)).rejects.toMatchObject({ code: "thread_busy" });
      expect(await store.read(t)).toHaveLength(2);
      await store.deleteThread(t, 2);
      expect(await store.read(t)).toEqual([]);
    });

    it("deletes a thread with all that was derived from it but its figures, and no other", async () => {
      const run = [accepted({ idempotency: { key: "k", fingerprint: "f" } }), toolCall(), question("q")];
      await log(store, t, "r", run);
      await log(store, key("t", "other"), "r", run);
      await store.deleteThread(t);
      expect([await store.thread(t), await store.run("acme", "r")]).toEqual([undefined, undefined]);
      expect([await store.read(t), await store.kpi.tools(DAY)]).toMatchObject([[], [{ calls: 1 }]]);
      expect(await store.interrupts({ tenant: "acme", limit: 9 })).toEqual({ items: [] });
      expect(await store.unfinishedThreads()).toEqual([key("t", "other")]);
      expect((await log(store, t, "r", run))[0].seq).toBe(1);
    });
  });

  suite("what teams use", () => {
    const said = (content: string, createdAt = at(0)) => ({
      type: "message",
      message: { id: "m", role: "user", content, createdAt },
    });
    const sent = (callId: string) => ({
      type: "tool.started",
      callId,
      name: ODD,
      arguments: { ODD },
      safe: false,
      approvedBy: [ODD],
    });

    it("gives a message's time back as it was written", async () => {
      const times = [at(-5), at(9), "2026-01-01T01:00:00+01:00", "yesterday"];
      const entries = await log(store, t, "r", [accepted(), ...times.map((time) => said("hi", time))]);
      expect(await store.read(t)).toStrictEqual(entries);
    });

    it("pages a search alike for a word that few messages have, and for one that very many have", async () => {
      await log(store, key("old"), "old", [accepted(), said("common rare")], at(9));
      await log(store, key("a"), "a", [accepted(), ...Array(1001).fill(said("common")), said("rare")], at(1));
      await log(store, key("b"), "b", [accepted(), said("other")], at(2));
      await log(store, key("c"), "c", [accepted(), said("common rare")], at(3));
      await log(store, key("d", "other"), "d", [accepted(), said("common rare")], at(4));
      for (const q of ["common", "rare"]) {
        const found = await allPages((cursor) => store.threads({ tenant: "acme", q, limit: 1, cursor }));
        expect(found.map(({ id }) => id)).toEqual(["old", "c", "a"]);
      }
    });

    it("indexes a message of very many different words", async () => {
      const words = Array.from({ length: 120_000 }, (_, n) => `w${n}`).join(" ");
      await log(store, t, "r", [accepted(), said(words)]);
      expect((await store.threads({ tenant: "acme", q: "w7 w49000", limit: 1 })).items).toHaveLength(1);
    });

    it("records any name in a write, and calls it unknown if its thread is deleted while it runs", async () => {
      await log(store, t, "r", [accepted(), sent("done"), toolCall({ callId: "done" }), sent("open")]);
      const list = async (user: string) =>
        (await store.writes.list({ tenant: "acme", limit: 9, reader: { user, roles: [], experts: [] } })).items;
      expect(await list(ODD)).toMatchObject([{ name: ODD, arguments: { ODD }, outcome: "running" }, { outcome: "ok" }]);
      await store.deleteThread(t);
      expect([await list(ODD), await list("a")]).toMatchObject([[{ outcome: "unknown" }, { outcome: "ok" }], []]);
      expect([await store.prune("writes", at(0), 1), await store.prune("writes", at(1), 9)]).toEqual([false, true]);
      expect(await list("ann")).toEqual([]);
    });

    it("pages the writes that someone may see, each once, as the thread's sharing changes", async () => {
      const write = (callId: string, approvedBy = []) => ({ ...sent(callId), approvedBy });
      const share = (shared) => log(store, t, "r", [{ type: "thread.updated", by: "ann", shared }]);
      const roles = [...Array.from({ length: 600 }, (_, n) => `group${n}`), ODD];
      const seenBy = async (user: string, filter = {}) => {
        const query = { tenant: "acme", limit: 1, reader: { user, roles, experts: ["sentinel"] }, ...filter };
        return (await allPages((cursor) => store.writes.list({ ...query, cursor }))).map(({ callId }) => callId);
      };
      await log(store, t, "r", [accepted(), write("1"), write("2", ["bob"])]);
      await log(store, t, "s", [accepted({ user: "bob" }), write("3")], at(1));
      expect([await seenBy("ann"), await seenBy("bob"), await seenBy("eve")]).toEqual([
        ["3", "2", "1"],
        ["3", "2"],
        [],
      ]);
      await share([ODD, "lead"]);
      await log(store, t, "s", [write("4")], at(2));
      for (const user of ["bob", "eve"]) expect(await seenBy(user)).toEqual(["4", "3", "2", "1"]);
      expect(await seenBy("eve", { user: "ann" })).toEqual(["2", "1"]);
      await share(true);
      expect(await seenBy("eve", { reader: { user: "eve", roles: [], experts: ["sentinel"] } })).toHaveLength(4);
      await share(false);
      expect([await seenBy("bob"), await seenBy("eve")]).toEqual([["4", "3", "2"], []]);
    });

    it("does not leave a notice due while the one before it waits for its next attempt", async () => {
      const hook = { tenant: "acme", notifier: "hook" };
      const [later, notify] = ["9999-01-01T00:00:00.000Z", [{ notifier: "hook" }]];
      for (const runId of ["r", "s"]) await log(store, t, runId, [accepted(), { ...finished(), notify }]);
      const [first] = await store.notices.claim(hook, 9, later);
      await store.notices.finishAttempt(first, { error: "down", retryAt: later });
      const { items } = await store.notices.list({ tenant: "acme", limit: 9 });
      expect(items.map(({ nextAttemptAt }) => nextAttemptAt)).toEqual([later, later]);

      await store.notices.retry("acme", first.id);
      const again = await store.notices.claim(hook, 9, later);
      expect(again).toMatchObject([{ runId: "r" }]);
      await store.notices.finishAttempt(again[0], {});
      expect(await store.notices.claim(hook, 9, later)).toMatchObject([{ runId: "s" }]);
    });

    it("lets one renew a session, and brings back none that was deleted or has expired", async () => {
      const { sessions } = store;
      await sessions.add("old", "x", at(0));
      await sessions.add("s", "first", "9999-01-01T00:00:00.000Z");
      const claims = await Promise.all([1, 2, 3].map(() => sessions.claim("s", "first", 60_000)));
      expect(claims.filter(Boolean)).toHaveLength(1);
      await sessions.replace("s", "second");
      expect([await sessions.claim("s", "first", 1), await sessions.get("s")]).toEqual([false, "second"]);
      await sessions.delete("s");
      await sessions.replace("s", "third");
      expect([await sessions.get("s"), await sessions.get("old")]).toEqual([undefined, undefined]);
    });
  });

  suite("questions", () => {
    const ids = async (filter = {}) =>
      (await allPages((cursor) => store.interrupts({ tenant: "acme", limit: 1, cursor, ...filter }))).map((x) => x.id);

    it("lists each once, in the order asked, until it is answered or its run ends", async () => {
      await log(store, t, "r", [accepted(), question("z"), question("y"), question("x"), question("z")], at(1));
      expect(await ids()).toEqual(["z", "y", "x"]);
      await log(store, t, "r", [finished("interrupted"), answer("z"), answer("x")]);
      const place = { threadId: "t", runId: "r", expert: "sentinel", user: "ann", createdAt: at(1) };
      expect(await store.interrupts({ tenant: "acme", limit: 9 })).toStrictEqual({
        items: [{ ...question("y").interrupt, ...place }],
      });
      await log(store, t, "r", [finished("cancelled")]);
      expect(await ids()).toEqual([]);
    });

    it("shows people the questions of their own runs, and those for their roles", async () => {
      await log(store, t, "r0", [accepted(), finished()]);
      await log(store, t, "r1", [accepted({ user: "admin" }), question("admins")], at(1));
      await log(store, key("v"), "r3", [accepted(), question("anns")], at(1));
      await log(store, key("u"), "r2", [accepted({ user: "bob" }), question("sre", { role: "sre" })], at(2));
      expect(await ids({ reader: { user: "ann", roles: [], experts: [] } })).toEqual(["anns"]);
      expect(await ids({ reader: { user: "ann", roles: ["dba", "sre"], experts: [] } })).toEqual(["anns", "sre"]);
      expect(await ids({ reader: { user: "eve", roles: ["dba"], experts: [] } })).toEqual([]);
      expect(await ids({ tenant: "other", reader: { user: "ann", roles: ["sre"], experts: [] } })).toEqual([]);
    });

    it("finds each thread with an expired question once", async () => {
      const expiring = ["a", "b"].map((id) => question(id, { expiresAt: "2026-01-01T01:00:05+01:00" }));
      await log(store, t, "r1", [accepted(), ...expiring]);
      await log(store, key("patient"), "r2", [accepted(), question("c")]);
      expect(await store.threadsWithExpiredQuestions(at(4))).toEqual([]);
      expect(await store.threadsWithExpiredQuestions(at(5))).toEqual([t]);
    });
  });

  suite("KPIs", () => {
    it("counts a run once, when it ends, in its own tenant and window", async () => {
      await log(store, t, "r1", [accepted(), finished("interrupted", 1), finished("completed", 30)], at(0));
      await log(store, t, "r2", [accepted({ expert: "other" }), finished("failed", 10)], at(3600));
      await log(store, t, "r3", [accepted(), finished("cancelled", 20)], at(3661));
      await log(store, t, "late", [accepted(), finished()], DAY.until);
      await log(store, t, "paused", [accepted(), finished("interrupted")]);
      await log(store, key("t", "other"), "r", [accepted(), finished()]);
      const counts = { runs: 3, completed: 1, failed: 1, cancelled: 1, inputTokens: 21, outputTokens: 9 };
      expect(await store.kpi.runs({ ...DAY, since: "2026-01-01T00:00:00Z" })).toEqual([
        { group: "all", ...counts, errorRate: 1 / 3, latencyMs: { p50: 20, p95: 30, p99: 30, max: 30 } },
      ]);
      const groups = async (query) =>
        Object.fromEntries((await store.kpi.runs({ ...DAY, ...query })).map((row) => [row.group, row.runs]));
      expect(await groups({ groupBy: "expert" })).toEqual({ other: 1, sentinel: 2 });
      expect(await groups({ groupBy: "day" })).toEqual({ [at(0)]: 3 });
      expect(await groups({ groupBy: "hour" })).toEqual({ [at(0)]: 1, [at(3600)]: 2 });
      expect(await groups({ groupBy: "minute", expert: "sentinel" })).toEqual({ [at(0)]: 1, [at(3660)]: 1 });
      expect(await groups({ expert: "nobody" })).toEqual({});
    });

    it("counts calls by outcome, tool and server", async () => {
      await log(store, t, "r", [
        accepted(),
        toolCall({ attempts: 3 }),
        toolCall({ outcome: "unknown" }),
        toolCall({ outcome: "denied", attempts: 0 }),
        toolCall({ name: "add", server: undefined, outcome: "invalid", attempts: 0 }),
      ]);
      expect(await store.kpi.tools({ ...DAY, groupBy: "server" })).toMatchObject([
        { group: "(local)", calls: 1, errorRate: 1, retries: 0 },
        { group: "logs", calls: 3, outcomes: { ok: 1, unknown: 1, denied: 1 }, errorRate: 1 / 3, retries: 2 },
      ]);
      expect(await store.kpi.tools({ ...DAY, tool: "add", expert: "sentinel" })).toMatchObject([{ calls: 1 }]);
      expect(await store.kpi.tools({ ...DAY, server: "logs" })).toMatchObject([{ calls: 3 }]);
    });

    it("gives nearest-rank percentiles", async () => {
      const samples = fc.sample(fc.array(fc.nat(40), { minLength: 1, maxLength: 220, size: "max" }), {
        numRuns: 10,
        seed: 2,
      });
      for (const [n, durations] of samples.entries()) {
        const name = `tool${n}`;
        await log(store, key(name), name, [accepted(), ...durations.map((ms) => toolCall({ name, durationMs: ms }))]);
        const rank = (p) => durations.toSorted((a, b) => a - b)[Math.ceil((p * durations.length) / 100) - 1];
        const [row] = await store.kpi.tools({ ...DAY, tool: name });
        expect(row.latencyMs).toEqual({ p50: rank(50), p95: rank(95), p99: rank(99), max: rank(100) });
      }
    });
  });

  suite("memory", () => {
    it("keeps each user's notes apart, last written first", async () => {
      const ann = { tenant: "acme", user: "ann" };
      await Promise.all([
        store.memory.put(ann, "a", "old"),
        store.memory.put(ann, ODD, ODD),
        store.memory.put(ann, "z", "last by name"),
        store.memory.put(ann, "a", "new"),
        store.memory.put({ ...ann, user: "bob" }, "a", "Bob's"),
        store.memory.put({ ...ann, tenant: "other" }, "a", "another Ann's"),
      ]);
      expect((await store.memory.list(ann)).map((memory) => memory.text)).toEqual(["new", "last by name", ODD]);
      expect([await store.memory.delete(ann, "a"), await store.memory.delete(ann, "a")]).toEqual([true, false]);
      expect(await store.memory.list({ ...ann, user: "bob" })).toMatchObject([{ key: "a", text: "Bob's" }]);
    });
  });
}
