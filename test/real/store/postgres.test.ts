import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { migrateStore } from "../../../src/store/migrate-store.ts";
import { openStore } from "../../../src/store/open-store.ts";
import { Broadcast } from "../../../src/store/postgres/broadcast.ts";
import { openPostgres } from "../../../src/store/postgres/engine.ts";
import { gate } from "../../harness.ts";
import { describeStore } from "../../store/contract.ts";
import { accepted, at, finished, key, log, note, numbered, question, started, toolCall } from "../../store/entries.ts";
import { query, startPostgres } from "./postgres-server.ts";

let postgres: Awaited<ReturnType<typeof startPostgres>>;
let common: string;
let schemas = 0;
beforeAll(async () => {
  postgres = await startPostgres();
  // Servers are mostly set up with a language's order of text, which is not that of SQLite.
  common = await postgres.newDatabase("template template0 locale_provider icu icu_locale 'en-US'");
});
afterAll(() => postgres?.stop());

async function newSchema() {
  const name = `case${++schemas}`;
  await query(common, `create schema ${name}`);
  return `${common}?options=-csearch_path%3D${name}`;
}

async function open(options: Parameters<typeof openStore>[0]) {
  const store = await openStore(options);
  onTestFinished(() => store.close());
  return store;
}

const t = key("t");
const ann = { tenant: "acme", user: "ann" };

describeStore("PostgreSQL", async () => openStore({ url: await newSchema() }));

describe("opening", () => {
  it("migrates once when replicas start together", async () => {
    const url = await newSchema();
    const stores = await Promise.all([1, 2, 3, 4, 5].map(() => open({ url, shared: true })));
    await Promise.all(stores.map((store) => store.probe()));
    expect(await query(url, "select version from belay_migrations")).toEqual([{ version: 1 }, { version: 2 }]);
  });

  it("lets in one service, or any number of replicas, and readers beside either", async () => {
    const url = await newSchema();
    await expect(open({ url, readOnly: true })).rejects.toThrow(/Start the service on it once/);
    const alone = await open({ url });
    await Promise.all([
      expect(open({ url })).rejects.toThrow(/Replicas need Temporal: set BELAY_TEMPORAL_ADDRESS/),
      expect(open({ url, shared: true })).rejects.toThrow(/runs without Temporal/),
    ]);
    const reader = await open({ url, readOnly: true });
    expect(await reader.read(t)).toEqual([]);
    await expect(reader.probe()).rejects.toThrow(/read-only/);
    await alone.close();
    await open({ url, shared: true });
    await expect(open({ url })).rejects.toMatchObject({ code: "store_locked" });
  });

  it("leaves alone a database that is newer, someone else's, or in another encoding", async () => {
    const [newer, foreign] = [await newSchema(), await newSchema()];
    await (await open({ url: newer })).close();
    await query(newer, "insert into belay_migrations values (99, '')");
    await expect(open({ url: newer })).rejects.toMatchObject({ code: "store_too_new" });
    await query(foreign, "create table runs (miles integer)");
    await expect(open({ url: foreign })).rejects.toThrow(/not Belay's: relation "runs"/);
    const tables = await query(foreign, "select tablename from pg_tables where schemaname = current_schema()");
    expect(tables).toEqual([{ tablename: "runs" }]);
    const latin = await postgres.newDatabase("template template0 encoding 'LATIN1'");
    await expect(open({ url: latin })).rejects.toThrow(/encoded in LATIN1/);
  });

  it("says why it cannot connect, and never with the password", async () => {
    const withPassword = common.replace("belay@", "belay:hunter2@");
    for (const [url, why] of [
      [`${withPassword}_missing`, /does not exist/],
      [withPassword.replace(/:\d+\//, ":port/"), /Invalid URL/],
      [withPassword.replace("postgres:", "mysql:"), /begins with postgres:\/\//],
    ] as const) {
      const error = await open({ url }).catch((thrown) => thrown);
      expect(error.message).toMatch(why);
      expect(JSON.stringify([error.message, error.cause])).not.toContain("hunter2");
    }
  });
});

describe("two replicas", () => {
  const pair = async (url: string) => [await open({ url, shared: true }), await open({ url, shared: true })];

  it("never both win a place in the log, or an idempotency key", async () => {
    const stores = await pair(await newSchema());
    const race = async (append) =>
      (await Promise.allSettled(stores.map(append))).map((result) => result.reason?.code ?? "won").sort();
    for (let n = 0; n < 20; n++) {
      const forPlace = (store, i) => store.append(key(`t${n}`), numbered(1, [accepted()], `r${n}-${i}`));
      expect(await race(forPlace)).toEqual(["store_conflict", "won"]);
      const once = accepted({ idempotency: { key: `k${n}`, fingerprint: "f" } });
      const forKey = (store, i) => store.append(key(`u${n}-${i}`), numbered(1, [once], `s${n}-${i}`));
      expect(await race(forKey)).toEqual(["idempotency_mismatch", "won"]);
    }
  });

  it("leave no entry behind when one deletes a thread as the other adds to it", async () => {
    const [a, b] = await pair(await newSchema());
    for (let n = 0; n < 20; n++) {
      await log(a, t, `r${n}`, [accepted()]);
      await Promise.allSettled([b.append(t, numbered(2, [note()], `r${n}`)), a.deleteThread(t)]);
      expect(await a.read(t)).toEqual([]);
    }
  });

  it("are not held up for good by one that froze in the middle of a write", async () => {
    const url = await newSchema();
    const [frozen, begun, thaw] = [await openPostgres(url, { shared: true }), gate(), gate()];
    onTestFinished(() => frozen.close());
    const stuck = frozen.write(["thread", t.tenant, t.threadId], () => {
      begun.open();
      return thaw.opened;
    });
    await begun.opened;
    expect(await log(await open({ url, shared: true }), t, "r", [accepted()])).toHaveLength(1);
    thaw.open();
    await expect(stuck).rejects.toMatchObject({ code: "store_unavailable", retryable: true });
  });
});

it("does not ask for a retry of a value that the server can never take", async () => {
  const store = await open({ url: await newSchema() });
  const long = Array.from({ length: 400 }, () => crypto.randomUUID()).join("");
  await expect(store.memory.put(ann, long, "")).rejects.toMatchObject({ code: "invalid_request", retryable: false });
  await store.probe();
});

it("goes on after the server has crashed, with all that it had stored and with its lock", async () => {
  const url = await postgres.newDatabase();
  await query(url, `alter database ${new URL(url).pathname.slice(1)} set synchronous_commit = off`);
  const store = await open({ url });
  const entries = await log(store, t, "r", [accepted()]);
  await postgres.restart(() =>
    expect(store.probe()).rejects.toMatchObject({ code: "store_unavailable", retryable: true }),
  );
  expect(await store.read(t)).toEqual(entries);
  await expect.poll(() => query(url, "select from pg_locks where locktype = 'advisory'")).not.toEqual([]);
  await expect(open({ url })).rejects.toMatchObject({ code: "store_locked" });
});

describe("a broadcast", () => {
  async function member(url: string) {
    const [bus, receiver] = [new Broadcast(url), { onMessage: vi.fn(), onReconnect: vi.fn() }];
    await bus.open(receiver);
    onTestFinished(() => bus.close());
    return { bus, ...receiver, heard: () => receiver.onMessage.mock.calls.flat() };
  }

  it("reaches the others whole and in order, however long and repetitive, and after a lost connection", async () => {
    const url = await postgres.newDatabase();
    const [a, b, c] = [await member(url), await member(url), await member(url)];
    const [fromA, fromB] = [["a", "😀é\n ".repeat(30_000), "a"], ["x".repeat(7900 * 3)]];
    await Promise.all([
      b.bus.send(fromB[0]),
      fromA.reduce((sent, text) => sent.then(() => a.bus.send(text)), query(url, "select")),
    ]);
    await expect.poll(() => c.heard().length).toBe(4);
    expect(c.heard().filter((text) => text !== fromB[0])).toEqual(fromA);
    await expect.poll(a.heard).toEqual(fromB);

    const others = "datname = current_database() and pid != pg_backend_pid()";
    await query(url, `select pg_terminate_backend(pid) from pg_stat_activity where ${others}`);
    await expect.poll(() => [a, c].map(({ onReconnect }) => onReconnect.mock.calls.length)).toEqual([2, 2]);
    await a.bus.send("again");
    await expect.poll(() => c.heard().at(-1)).toBe("again");
  });
});

describe("copying a SQLite store", () => {
  const ODD = "a\0b\ud83d\u0001😀";

  async function filled() {
    const folder = mkdtempSync(join(tmpdir(), "belay-copy-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const from = join(folder, "belay.db");
    const store = await open({ file: from });
    const notes = Array.from({ length: 1200 }, (_, n) => note(n));
    const first = accepted({ idempotency: { key: ODD, fingerprint: "f" } }, ODD);
    await log(store, key(ODD), "r1", [first, ...notes, toolCall({ text: "x".repeat(9_000_000) }), finished()]);
    await log(store, t, "r2", [accepted(), started, question("q", { expiresAt: at(5) })], at(1));
    await store.memory.put(ann, ODD, ODD);
    await log(store, t, "r2", [{ type: "thread.updated", by: "ann", title: "A needle", shared: ["sre"] }], at(1));
    const sent = { type: "tool.started", callId: "call", name: "drop", arguments: {}, safe: false };
    const usage = { inputTokens: 7, outputTokens: 3, costUsd: 0.1 };
    const day = { date: "2026-01-01", budget: { usd: 1 } };
    const reserved = { type: "model.started", id: "s", model: "m", estimate: usage, day };
    await log(store, key("gone"), "r3", [accepted(), reserved, sent, toolCall(), { ...finished(), usage }]);
    await store.deleteThread(key("gone"));
    return { from, store };
  }

  const everything = (store) =>
    Promise.all([
      ...[key(ODD), t].map((thread) => store.read(thread)),
      store.threads({ tenant: "acme", limit: 9 }),
      store.threads({ tenant: "acme", limit: 9, q: "needle" }),
      store.writes.list({ tenant: "acme", limit: 9 }),
      store.interrupts({ tenant: "acme", limit: 9 }),
      store.runByIdempotencyKey("acme", "ann", ODD),
      store.unfinishedThreads(),
      store.threadsWithExpiredQuestions(at(9)),
      ...[store.kpi.runs, store.kpi.tools].map((figures) => figures({ tenant: "acme", since: at(0), until: at(9) })),
      store.spend("acme", "2026-01-01"),
      store.memory.list(ann),
    ]);

  it("gives a store that answers as the first did, and refuses one in use or a target with data", async () => {
    const [{ from, store }, to, onProgress] = [await filled(), await newSchema(), vi.fn()];
    const before = await everything(store);
    await expect(migrateStore({ from, to })).rejects.toMatchObject({ code: "store_locked" });
    await store.close();
    await expect(migrateStore({ from: `${from}.missing`, to })).rejects.toMatchObject({ code: "not_found" });
    const counts = await migrateStore({ from, to, onProgress });
    expect(counts).toMatchObject({
      threads: 2,
      runs: 2,
      entries: 1207,
      large_fields: 0,
      tool_calls: 1,
      interrupts: 1,
      memories: 1,
      writes: 1,
      deleted_runs: 1,
      deleted_tool_calls: 1,
      spend: 1,
    });
    expect(onProgress).toHaveBeenCalledWith({ table: "entries", copied: 1207, total: 1207 });
    await expect(migrateStore({ from, to })).rejects.toThrow(/already has data/);
    expect(await everything(await open({ url: to }))).toEqual(before);
  });

  it("copies nothing if it is cut short", async () => {
    const [{ from, store }, to] = [await filled(), await newSchema()];
    await store.close();
    const onProgress = ({ table }) => {
      if (table === "entries") throw new Error("cut short");
    };
    await expect(migrateStore({ from, to, onProgress })).rejects.toThrow("cut short");
    expect(await query(to, "select from threads")).toEqual([]);
  });
});
