import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { projectFolder, startService } from "../service.ts";
import { belay } from "./binary.ts";

const TSC = fileURLToPath(new URL("../../node_modules/typescript/bin/tsc", import.meta.url));

test("makes a project whose experts type-check and load, with no node_modules", async () => {
  const { dir: parent, write } = projectFolder();
  const dir = join(parent, "my project");
  const made = await belay(["init", "my project"], { cwd: parent });
  expect(made.code).toBe(0);
  expect(made.stdout).not.toMatch(/npm|npx/);
  await belay(["new", "2nd-line", "--mcp", "system", "--description", 'Says "hi": twice'], { cwd: dir });
  await belay(["new", "plain", "--yaml"], { cwd: dir });

  const typeCheck = () => spawnSync(process.execPath, [TSC, "-p", dir], { encoding: "utf8" });
  expect(typeCheck()).toMatchObject({ status: 0, stdout: "" });
  write(
    "my project/experts/_wrong.ts",
    `import { defineTool } from "belay";
    import { z } from "zod";
    defineTool({ name: "a", description: "", schema: z.object({ n: z.number() }), run: ({ n }) => n.trim() });`,
  );
  expect(typeCheck().stdout).toMatch(/^\S.*Property 'trim' does not exist on type 'number'.\n$/);

  const { experts } = (await (await startService({ dir })).get("/experts")).body;
  expect(experts.map(({ name }) => name)).toEqual(["2nd-line", "generalist", "plain", "sentinel"]);
  expect(experts[0]).toMatchObject({ description: 'Says "hi": twice', mcpServers: ["system"] });
});

test("keeps the user's files, and says what they lack", async () => {
  const files = { "belay.yml": "port: 1", "tsconfig.json": "{}", ".gitignore": "x", "experts/mine.ts": "// mine" };
  const { dir } = projectFolder(files);
  const { stdout } = await belay(["init"], { cwd: dir });
  expect(stdout).toMatch(/kept +tsconfig.json +for Belay's types, add "extends"/);
  expect(await belay(["new", "Mine", "--yaml"], { cwd: dir })).toMatchObject({
    code: 1,
    stderr: "belay: experts/mine.ts exists already: choose another name\n",
  });
  for (const [name, text] of Object.entries(files)) expect(readFileSync(join(dir, name), "utf8")).toBe(text);
  expect(readdirSync(dir)).not.toContain("belay.yaml");
  expect(readdirSync(join(dir, "experts"))).toEqual(["mine.ts"]);
});

test("writes nothing for a bad name or server, and keeps the packaged experts beside a first new one", async () => {
  const { dir } = projectFolder();
  rmSync(join(dir, "experts"), { recursive: true });
  expect((await belay(["new", "../up"], { cwd: dir })).stderr).toContain("cannot be an expert's name");
  expect((await belay(["new", "a", "--mcp", "nope"], { cwd: dir })).stderr).toContain('has no server "nope"');
  expect(readdirSync(dir)).toEqual(["mcp-config"]);
  await belay(["new", "a"], { cwd: dir });
  expect(readdirSync(join(dir, "experts"))).toEqual(["a.ts", "generalist.ts", "sentinel.ts"]);
});
