import {
  copyFileSync,
  cpSync,
  existsSync,
  readFileSync,
  renameSync,
  rmSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { pino } from "pino";
import { describe, expect, it, onTestFinished } from "vitest";
import { backupStore, openStore } from "../../src/store/open-store.ts";
import { yamlExpert } from "../cli/binary.ts";
import { projectFolder, startService } from "../service.ts";
import { damagePages } from "./damage.ts";
import { accepted, key, log, note } from "./entries.ts";

const newProject = () => projectFolder({ "experts/probe.yaml": yamlExpert("probe") }).dir;
const databaseIn = (dir: string) => join(dir, ".belay/belay.db");

async function serve(dir: string) {
  const errors: { msg: string; database?: string }[] = [];
  const logger = pino({ level: "error" }, { write: (line) => void errors.push(JSON.parse(line)) });
  const service = await startService({ dir, logger });
  return { ...service, errors, readiness: async () => (await service.request("GET", "/readyz")).status };
}

async function open(file: string) {
  const store = await openStore({ file });
  onTestFinished(() => store.close());
  return store;
}

describe("a database that is lost", () => {
  it.each([
    ["its file is removed", (file) => rmSync(file), "removed"],
    ["its folder is removed", (file) => rmSync(dirname(file), { recursive: true }), "removed"],
    ["its file is emptied", (file) => truncateSync(file), "emptied"],
    ["its log is emptied", (file) => truncateSync(`${file}-wal`), "emptied"],
  ])("takes no message and is not ready once %s", async (_what, lose, cause) => {
    const dir = newProject();
    const { chat, readiness, errors } = await serve(dir);
    expect((await chat("hi")).status).toBe(200);
    lose(databaseIn(dir));
    expect([(await chat("hi")).status, await readiness()]).toEqual([503, 503]);
    const msg = expect.stringMatching(`${cause}.*belay restore`);
    expect(errors).toContainEqual(expect.objectContaining({ msg, database: expect.stringContaining("belay.db") }));
  });

  it("is served again once its folder has been moved back", async () => {
    const dir = newProject();
    const { chat, readiness } = await serve(dir);
    renameSync(join(dir, ".belay"), join(dir, "moved"));
    expect(await readiness()).toBe(503);
    renameSync(join(dir, "moved"), join(dir, ".belay"));
    expect([await readiness(), (await chat("hi")).status]).toEqual([200, 200]);
  });

  it.each([
    ["removed", rmSync],
    ["emptied", truncateSync],
  ])("is not replaced by a new one at the next start, if it was %s", async (cause, lose) => {
    const dir = newProject();
    await (await serve(dir)).belay.close();
    lose(databaseIn(dir));
    await expect(serve(dir)).rejects.toThrow(new RegExp(`has been ${cause}.*belay restore.*remove .*belay.db.reserve`));
    rmSync(`${databaseIn(dir)}.reserve`);
    expect(await (await serve(dir)).readiness()).toBe(200);
  });
});

it("is not ready with a damaged page, says why, and serves the other threads", async () => {
  const dir = newProject();
  const before = await serve(dir);
  await before.chat(`${"-".repeat(10_000)} ${"damaged ".repeat(1000)} ${"-".repeat(10_000)}`, { threadId: "bad" });
  await before.chat("hi", { threadId: "good" });
  await before.belay.close();
  damagePages(databaseIn(dir), "damaged damaged");

  const { chat, readiness, errors } = await serve(dir);
  expect(errors).toMatchObject([{ msg: expect.stringMatching(/is damaged: .*belay restore/) }]);
  expect(await readiness()).toBe(503);
  expect((await chat("hi", { threadId: "bad" })).body.detail).toContain("is damaged");
  expect((await chat("hi", { threadId: "good" })).body.status).toBe("completed");
  expect(await readiness()).toBe(503);
});

it("finds a page that is damaged while the store is open, although it has the page in its cache", async () => {
  const file = databaseIn(newProject());
  const store = await open(file);
  await log(store, key("t"), "r", [accepted({}, "the last words")]);
  // A delete moves the write-ahead log into the file.
  await store.deleteThread(key("other"));
  await store.probe();
  damagePages(file, "the last words");
  await expect(store.probe()).rejects.toMatchObject({
    message: expect.stringContaining("is damaged"),
    retryable: false,
  });
});

describe("the write-ahead log", () => {
  it("is gone after a clean stop, so that the one file is the whole database", async () => {
    const [file, copy] = [databaseIn(newProject()), join(newProject(), "copy.db")];
    const store = await open(file);
    const entries = await log(store, key("t"), "r", [accepted()]);
    await store.close();
    expect(existsSync(`${file}-wal`)).toBe(false);
    copyFileSync(file, copy);
    expect(await (await open(copy)).read(key("t"))).toEqual(entries);
  });

  it("that a crash left is not applied to a backup that was copied over the database", async () => {
    const [file, crashed] = [databaseIn(newProject()), databaseIn(newProject())];
    const store = await open(file);
    const entries = await log(store, key("t"), "r", [accepted()]);
    await backupStore(file, `${file}.backup`);
    await log(store, key("t"), "r", [note("x".repeat(100_000))]);
    cpSync(dirname(file), dirname(crashed), { recursive: true });
    writeFileSync(crashed, readFileSync(`${file}.backup`));
    const restored = await open(crashed);
    await restored.probe();
    expect(await restored.read(key("t"))).toEqual(entries);
  });
});
