import { hooks } from "belay";
import { scriptedModel } from "belay/testing";
import { skillsTool } from "belay/tools";
import { expect, it } from "vitest";
import { expertWith, projectFolder } from "../service.ts";
import { bench, failure } from "./bench.ts";

const FILES = {
  "skills/disk/SKILL.md":
    "\ufeff---\r\nname: disk-full\r\ndescription: Use when: a disk fills\r\n---\r\nFirst, look.\r\n",
  "skills/disk/ref/limits.md": "85 percent",
  "skills/disk/.env": "KEY=1",
  "skills/db/failover/SKILL.md": "# Fail over the database\nPromote the replica.",
};

it("lists skills to the model, loads one on demand, and shows hooks a skill call", async () => {
  const model = scriptedModel([{ calls: [{ name: "load_skill", arguments: { name: "disk-full" } }] }, "Done."]);
  const seen = [];
  const middleware = [hooks({ beforeSkill: () => void seen.push("skill"), beforeTool: () => void seen.push("tool") })];
  const Expert = expertWith({ model, middleware, tools: [skillsTool(projectFolder(FILES))] });
  await (await new Expert().compile()).invoke({ messages: [{ role: "user", content: "Disk?" }] });
  const [first, second] = model.requests;
  expect(first.tools[0].description).toContain(
    "- failover: Fail over the database\n- disk-full: Use when: a disk fills",
  );
  expect(JSON.stringify([first.system, first.tools])).not.toContain("First, look.");
  expect(second.messages.at(-1).content).toBe("First, look.\n\n[This skill's other files: ref/limits.md]");
  expect(seen).toEqual(["skill"]);
});

it("reads a skill's own files, and no others", async () => {
  const { dir } = projectFolder(FILES);
  const { call } = bench(skillsTool({ dir }));
  const read = (file) => call("load_skill", { name: "disk-full", file });
  expect((await read("ref/limits.md")).text).toBe("85 percent");
  for (const file of ["../db/failover/SKILL.md", ".env", `${dir}/skills/db/failover/SKILL.md`]) {
    expect(await read(file)).toMatchObject(failure("load_skill failed"));
  }
  expect((await call("load_skill", { name: "nothing" })).outcome).toBe("invalid");
});

it("loses only a broken skill, says so, and takes it up once it is mended", async () => {
  const { dir, write } = projectFolder({ ...FILES, "skills/new/SKILL.md": "---\nname: [\n---\nText" });
  const { call } = bench(skillsTool({ dir }));
  expect(await call("load_skill", { name: "failover" })).toMatchObject({
    outcome: "ok",
    gaps: [{ reason: expect.stringContaining("a skill is missing: new/SKILL.md") }],
  });
  write("skills/new/SKILL.md", "Mended.");
  await expect.poll(async () => (await call("load_skill", { name: "new" })).text, { interval: 200 }).toBe("Mended.");
});

it("gives a skill's text as it was written, and names one that is in a legacy code page", async () => {
  const text = "    \u200fשלום\u200b 10\u00a0GB";
  const { dir } = projectFolder({
    "skills/a/SKILL.md": `---\nname:\u00a0a\n---\n\n${text}\n`,
    "skills/b/SKILL.md": Buffer.from("\xcf\xf0\xe8\xe2\xe5\xf2", "latin1"),
  });
  expect(await bench(skillsTool({ dir })).call("load_skill", { name: "a" })).toMatchObject({
    text,
    gaps: [{ reason: 'a skill is missing: "b/SKILL.md" is not UTF-8 text; save it as UTF-8' }],
  });
});

it("refuses a folder that is not there", () => {
  expect(() => skillsTool(projectFolder(), { folder: "runbooks" })).toThrow('there is no folder "runbooks"');
});
