import { readdirSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { ensureFolder } from "../../src/config/folders.ts";
import { loadProject } from "../../src/config/project.ts";
import { folder, load } from "./folder.ts";

const names = (paths) => paths.map((path) => basename(path));

test("only code and YAML files directly in experts/ are experts", async () => {
  const experts = ["a.ts", "b.mts", "c.js", "d.mjs", "e.yaml", "f.YML"];
  const others = [
    "_a.ts",
    ".#a.ts",
    "a.d.ts",
    "a.test.ts",
    "a.ts~",
    "lib/a.ts",
    "x.js/a.ts",
    "README.md",
    "g.yaml.txt",
  ];
  const { expertFiles, problems } = await load({
    ...Object.fromEntries([...experts, ...others].map((name) => [`experts/${name}`, ""])),
    "mcp-config/.keep": "",
  });
  expect(names(expertFiles)).toEqual(experts);
  expect(problems).toMatchObject([{ severity: "warning", file: "experts/g.yaml.txt" }]);
});

test("the packaged folders stand in for missing ones, and creating the project's own loses nothing", async () => {
  const dir = folder();
  const packaged = await loadProject({ dir, env: {} });
  expect(names(packaged.expertFiles)).toContain("sentinel.ts");
  expect(packaged.servers.system).toMatchObject({ builtin: "system" });

  await Promise.all([ensureFolder(dir, "experts"), ensureFolder(dir, "mcp-config")]);
  const own = await loadProject({ dir, env: {} });
  expect(own.expertFiles).toEqual(names(packaged.expertFiles).map((name) => join(dir, "experts", name)));
  expect(own.servers).toEqual(packaged.servers);
});

test("a folder that exists is left as it is, even if empty", async () => {
  const dir = folder({ "experts/a.ts": "" });
  rmSync(join(dir, "experts/a.ts"));
  expect(readdirSync(await ensureFolder(dir, "experts"))).toEqual([]);
  expect((await loadProject({ dir, env: {} })).expertFiles).toEqual([]);
});
