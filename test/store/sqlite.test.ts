import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  chmodSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { sql } from "kysely";
import { afterAll, describe, expect, it, onTestFinished } from "vitest";
import { backupStore, openStore } from "../../src/store/open-store.ts";
import { sqlStore } from "../../src/store/sql-store.ts";
import { connect } from "../../src/store/sqlite/driver.ts";
import { openSqlite } from "../../src/store/sqlite/open.ts";
import { describeStore } from "./contract.ts";
import { accepted, finished, key, log, note, numbered, question, toolCall } from "./entries.ts";

const root = mkdtempSync(join(tmpdir(), "belay-store-"));
afterAll(() => rmSync(root, { recursive: true }));
const newFile = () => join(mkdtempSync(join(root, "case-")), "belay.db");
const t = key("t");

async function open(file: string, readOnly = false) {
  const store = await openStore({ file, readOnly });
  onTestFinished(() => store.close());
  return store;
}

async function edit(file: string, statements: string) {
  const connection = await connect(file);
  connection.exec(statements);
  connection.close();
}

/** Another process, which appends to thread "t" and prints the number of each entry once it is stored. */
function startWriter(file: string) {
  const child = spawn(process.execPath, [fileURLToPath(new URL("writer.mjs", import.meta.url)), file]);
  onTestFinished(() => void child.kill("SIGKILL"));
  const printed = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"]) child[stream].on("data", (text) => (printed[stream] += text));
  return { child, printed, stored: () => printed.stdout.split("\n").length - 1 };
}

describeStore("SQLite in memory", () => openStore({ file: ":memory:" }));
describeStore("SQLite in a file", () => openStore({ file: newFile() }));

describe("opening a file", () => {
  it("creates the folder, and syncs every commit", async () => {
    const engine = await openSqlite(join(dirname(newFile()), "new folder é", "belay.db"));
    onTestFinished(() => engine.close());
    const { rows } = await sql`select * from pragma_journal_mode, pragma_synchronous`.execute(engine.db);
    expect(rows).toEqual([{ journal_mode: "wal", synchronous: 2 }]);
  });

  it("keeps its files from other users, also after a restore that did not", async () => {
    const file = newFile();
    await (await open(file)).close();
    chmodSync(file, 0o644);
    await (await open(file)).probe();
    const modes = readdirSync(dirname(file)).map((name) => statSync(join(dirname(file), name)).mode & 0o777);
    expect(modes).toEqual(Array(5).fill(0o600));
  });

  it.each([
    ["a text file", "invalid_config", (file) => writeFileSync(file, "name: belay\n".repeat(20))],
    ["another program's database", "invalid_config", (file) => edit(file, "create table customers (name)")],
    [
      "a newer format",
      "store_too_new",
      (file) => edit(file, "create table belay_migrations (version); insert into belay_migrations values (999)"),
    ],
  ])("refuses %s untouched", async (_what, code, make) => {
    const file = newFile();
    await make(file);
    const before = readFileSync(file);
    for (const readOnly of [false, true]) {
      await expect(openStore({ file, readOnly })).rejects.toMatchObject({
        code,
        message: expect.stringContaining(file),
      });
    }
    expect(readFileSync(file).equals(before)).toBe(true);
    expect(readdirSync(dirname(file))).toEqual(["belay.db"]);
  });

  it("does not guess at entries of a newer format", async () => {
    const file = newFile();
    const store = await open(file);
    await log(store, t, "r", [accepted()]);
    await edit(file, "update entries set format = format + 1");
    await expect(store.read(t)).rejects.toMatchObject({ code: "store_too_new" });
  });

  it("says what is wrong with a folder, or with a missing file that is only to be read", async () => {
    await expect(openStore({ file: root })).rejects.toThrow(`Cannot open ${root}`);
    const file = newFile();
    await expect(openStore({ file, readOnly: true })).rejects.toMatchObject({ code: "not_found" });
    expect(existsSync(file)).toBe(false);
  });
});

describe("sharing a file", () => {
  it("refuses a second writer under any name, until the first has closed", async () => {
    const file = newFile();
    const first = await open(file);
    await log(first, t, "r", [accepted()]);
    symlinkSync(file, `${file}-link`);
    await expect(openStore({ file: `${file}-link` })).rejects.toMatchObject({ code: "store_locked" });

    // That refusal must not have loosened the first one's hold against other processes.
    const { child, printed } = startWriter(file);
    await once(child, "close");
    expect(printed.stderr).toContain("in use by another Belay service");

    await first.close();
    expect(await (await open(file)).read(t)).toHaveLength(1);
  });

  it("can be read and backed up while in use, and has lost nothing after kill -9", async () => {
    const file = newFile();
    const { child, printed, stored } = startWriter(file);
    await expect.poll(stored).toBeGreaterThan(20);
    await expect(openStore({ file })).rejects.toMatchObject({ code: "store_locked" });

    const reader = await open(file, true);
    expect((await reader.read(t)).length).toBeGreaterThan(20);
    await expect(reader.probe()).rejects.toMatchObject({ code: "store_unavailable" });
    await reader.close();

    const destination = join(dirname(newFile()), "backups", "copy.db");
    await backupStore(file, destination);
    expect(readdirSync(dirname(destination))).toEqual(["copy.db"]);
    expect(statSync(destination).mode & 0o777).toBe(0o600);
    await expect(backupStore(file, destination)).rejects.toThrow("already exists");
    const copy = await open(destination);
    const copied = await copy.read(t);
    expect(copied.length).toBeGreaterThan(20);
    expect(await copy.run("acme", copied.at(-1).runId)).toMatchObject({ status: "queued" });

    child.kill("SIGKILL");
    await once(child, "close");
    expect((await (await open(file)).read(t)).length).toBeGreaterThanOrEqual(stored());
    expect(printed.stderr).toBe("");
  });
});

describe("writing", () => {
  it("commits the appends of one tick together", async () => {
    const file = newFile();
    const store = await open(file);
    await Promise.all(
      Array.from({ length: 50 }, (_, n) => store.append(key(`t${n}`), numbered(1, [accepted()], `r${n}`))),
    );
    // Every commit adds at least one page to the write-ahead log.
    expect(statSync(`${file}-wal`).size / 4096).toBeLessThan(25);
  });

  it("fails retryably while the disk is full, and goes on once there is room", async () => {
    const engine = await openSqlite(newFile());
    const store = sqlStore(engine);
    onTestFinished(() => store.close());
    const big = numbered(1, [accepted(), note("x".repeat(200_000))]);
    await sql`pragma max_page_count = 1`.execute(engine.db);
    const full = { code: "store_unavailable", retryable: true, message: expect.stringContaining("disk is full") };
    await expect(store.append(t, big)).rejects.toMatchObject(full);
    await expect(store.probe()).rejects.toMatchObject(full);
    expect(await store.read(t)).toEqual([]);

    await sql`pragma max_page_count = 100000`.execute(engine.db);
    await store.probe();
    await store.append(t, big);
    expect(await store.read(t)).toEqual(big);
  });
});

describe("deleting", () => {
  const onDisk = (file: string, text: string) =>
    [file, `${file}-wal`].some((path) => readFileSync(path).includes(text));
  const run = (text: string) => [
    accepted({}, text),
    toolCall({ text: text.repeat(2000) }),
    question("q", { text }),
    finished("interrupted"),
  ];

  it("leaves no text of a thread or a note in any file", async () => {
    const file = newFile();
    const store = await open(file);
    const owner = { tenant: "acme", user: "ann" };
    await log(store, t, "r1", run("hunter2"));
    await log(store, key("kept"), "r2", run("harmless"));
    await store.memory.put(owner, "pin", "swordfish");
    await store.deleteThread(t);
    expect([onDisk(file, "hunter2"), onDisk(file, "harmless"), onDisk(file, "swordfish")]).toEqual([false, true, true]);
    await store.memory.delete(owner, "pin");
    expect(onDisk(file, "swordfish")).toBe(false);
  });

  it("does not wait for a reader, and clears the text once it has gone", async () => {
    const file = newFile();
    const store = await open(file);
    await log(store, t, "r", run("hunter2"));
    const reader = await connect(file, true);
    reader.exec("begin; select count(*) from entries");
    await store.deleteThread(t);
    expect(onDisk(file, "hunter2")).toBe(true);
    reader.close();
    await expect.poll(() => onDisk(file, "hunter2")).toBe(false);
  });
});
