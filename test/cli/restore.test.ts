import { copyFileSync, cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { defineTool, openStore } from "belay";
import { expect, onTestFinished, test, vi } from "vitest";
import { backupStore } from "../../src/store/open-store.ts";
import { connect } from "../../src/store/sqlite/driver.ts";
import { expectWhole, plan, planningModel } from "../harness.ts";
import { expertWith, projectFolder, startService } from "../service.ts";
import { damagePages } from "../store/damage.ts";
import { belay } from "./binary.ts";

const FORMAT_1 = join(import.meta.dirname, "../fixtures/format-1/belay.db");
const databaseIn = (dir: string) => join(dir, ".belay/belay.db");

async function open(file: string) {
  const store = await openStore({ file });
  onTestFinished(() => store.close());
  return store;
}

test("asks a person before it repeats a write that was approved after the backup was taken", async () => {
  const { dir: cwd } = projectFolder();
  const run = vi.fn(() => "dropped");
  const serve = (approval: boolean) => {
    const tools = [defineTool({ name: "drop", description: "Drops.", approval, run })];
    return startService({ dir: cwd, model: planningModel(), experts: [expertWith({ tools })] });
  };
  const drop = plan([{ name: "drop", arguments: {} }]);
  const before = await serve(true);
  const { runId, interrupts } = (await before.chat(drop, { threadId: "t" })).body;
  await backupStore(databaseIn(cwd), join(cwd, "backup.db"));
  const backup = readFileSync(join(cwd, "backup.db"));
  await before.post("/threads/t/resume", { answers: { [interrupts[0].id]: { approved: true } } });

  const restore = (...flags: string[]) => belay(["restore", "backup.db", ...flags], { cwd });
  expect(await restore("--force")).toMatchObject({ code: 1, stderr: expect.stringContaining("Stop the service") });
  await before.belay.close();
  expect(await restore()).toMatchObject({ code: 1, stderr: expect.stringContaining("Add --force") });
  const { stdout } = await restore("--force");
  expect(stdout).toContain("1 run in thread t of tenant local");
  expect(readFileSync(join(cwd, "backup.db")).equals(backup)).toBe(true);
  const kept = await open(/kept as (.*)/.exec(stdout)?.[1] ?? "");
  expect(await kept.run("local", runId)).toMatchObject({ status: "completed" });

  const after = await serve(false);
  expect((await after.get(`/runs/${runId}`)).body).toMatchObject({
    status: "cancelled",
    toolCalls: [{ outcome: "unknown" }],
  });
  expect((await after.chat(drop, { threadId: "t" })).body.interrupts[0].text).toContain(
    "may already have taken effect",
  );
  expect(run).toHaveBeenCalledTimes(1);
});

test("backs up and restores the first format, and ends its running, paused and queued runs", async () => {
  const { dir: cwd } = projectFolder();
  cpSync(FORMAT_1, join(cwd, "old.db"));
  await backupStore(join(cwd, "old.db"), join(cwd, "backup.db"));
  expect((await belay(["restore", "backup.db"], { cwd })).stdout).toContain("2 runs in thread crashed");
  const store = await open(databaseIn(cwd));
  expect(await store.openThreads()).toEqual([]);
  const read = (threadId: string) => store.read({ tenant: "acme", threadId });
  const [paused, crashed] = [await read("paused"), await read("crashed")];
  for (const entries of [paused, crashed]) expectWhole(entries);
  expect(JSON.stringify(paused)).not.toContain("was not run");
  const texts = crashed.flatMap((entry) => (entry.type === "message" ? [entry.message.content] : []));
  expect(texts.slice(-2)).toEqual(["queued behind it", expect.stringContaining("restored from a backup")]);
});

const edit = (statements: string) => async (file: string) => {
  const connection = await connect(file);
  connection.exec(statements);
  connection.close();
};

test.each([
  ["is damaged", (file) => damagePages(file, "queued behind it")],
  ["is empty", (file) => writeFileSync(file, "")],
  ["is not a Belay database", edit("drop table belay_migrations")],
  ["has format 999", edit("insert into belay_migrations values (999, '')")],
])("refuses a backup that %s, and leaves the database as it is", async (why, spoil) => {
  const { dir: cwd } = projectFolder();
  await (await open(databaseIn(cwd))).close();
  const state = () => [readdirSync(join(cwd, ".belay")), readFileSync(databaseIn(cwd), "hex")];
  const before = state();
  copyFileSync(FORMAT_1, join(cwd, "backup.db"));
  await spoil(join(cwd, "backup.db"));
  const refusal = { code: 1, stderr: expect.stringContaining(`backup.db ${why}`) };
  expect(await belay(["restore", "backup.db", "--force"], { cwd })).toMatchObject(refusal);
  expect(state()).toEqual(before);
});
