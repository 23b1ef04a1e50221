import { scriptedModel } from "belay/testing";
import { memoryTool } from "belay/tools";
import { expect, it } from "vitest";
import { expertWith, projectFolder, startService } from "../service.ts";
import { bench, failure } from "./bench.ts";

const ANN = { tenant: "acme", user: "ann", roles: [] };

/** Each use is a thread of its own. */
async function service(options, dir = projectFolder().dir) {
  const model = scriptedModel(
    ({ messages: [first, , result] }) => result?.content ?? { calls: [{ name: "memory", arguments: first.content }] },
  );
  const { belay } = await startService({ dir, model, experts: [expertWith({ tools: [memoryTool(options)] })] });
  return {
    belay,
    dir,
    use: async (args, as = ANN) => (await belay.chat("probe", JSON.stringify(args), { as })).answer,
  };
}

it("stores, replaces, finds and deletes notes, across threads and restarts", async () => {
  const before = await service();
  await before.use({ action: "store", key: "cluster", text: "Owns staging" });
  await before.use({ action: "store", key: "cluster", text: "Owns the café clusters" });
  await before.use({ action: "store", text: "深夜は電話で連絡" });
  await before.belay.close();
  const { use } = await service({}, before.dir);
  expect(await use({ action: "search", query: "who owns the CAFE?" })).toMatch(
    /^cluster \(.{10}\): Owns the café clusters$/,
  );
  expect(await use({ action: "search", query: "電話" })).toMatch(/^note-.*深夜は電話で連絡$/);
  expect(await use({ action: "search", query: "staging" })).toContain("No note has those words");
  expect(await use({ action: "delete", key: "cluster" })).toBe("Deleted.");
  expect(await use({ action: "search" })).not.toContain("cluster");
});

it("keeps users and tenants apart, whatever the model claims", async () => {
  const { use } = await service();
  await use({ action: "store", key: "k", text: "Ann's" });
  for (const as of [
    { ...ANN, user: "bob" },
    { ...ANN, tenant: "globex" },
  ]) {
    expect(await use({ action: "search", ...ANN }, as)).toBe("There are no notes.");
    expect(await use({ action: "delete", key: "k", ...ANN }, as)).toBe('There is no note "k".');
  }
  expect(await use({ action: "search" })).toContain("Ann's");
});

it("limits the notes, and counts one that is stored twice once", async () => {
  const { use } = await service({ maxNotes: 1 });
  expect(await use({ action: "store", text: "a" })).toBe(await use({ action: "store", text: "a" }));
  expect(await use({ action: "store", text: "b" })).toContain("1 notes already");
});

it("says what a call lacks, and when there is no store", async () => {
  const { call } = bench(memoryTool());
  expect(await call("memory", { action: "store" })).toMatchObject({
    outcome: "invalid",
    text: expect.stringContaining("text: is needed"),
  });
  expect(await call("memory", { action: "search" })).toMatchObject(failure("no store"));
});
