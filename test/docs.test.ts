import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { marked } from "marked";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
// Compiling the package takes long on a busy machine, and must not count against the first example that runs.
import "belay";
import "belay/testing";
import "./mcp/preload.ts";
import { brokenLinksIn } from "./links.ts";

const ROOT = resolve(import.meta.dirname, "..");
const SCRATCH = join(ROOT, ".belay", "docs");
const pages = [join(ROOT, "README.md"), ...readdirSync(join(ROOT, "docs")).map((name) => join(ROOT, "docs", name))]
  .filter((path) => path.endsWith(".md"))
  .map((path) => ({ path, text: readFileSync(path, "utf8") }));

/** Every block marked `ts`; those marked `ts run` check their own results. */
const blocks = pages.flatMap(({ path, text }) =>
  Array.from(text.matchAll(/^```ts( run)?\n(.*?)^```/gms), ([, runs, code], index) => ({
    file: `${basename(path, ".md")}-${index + 1}.ts`,
    code: `${code}export {};\n`,
    runs: runs !== undefined,
  })),
);

beforeAll(() => {
  for (const folder of ["experts", "mcp-config"]) mkdirSync(join(SCRATCH, folder), { recursive: true });
  const include = ["*.ts", "../../src/cluster/sdk-stand-in.d.ts"];
  writeFileSync(join(SCRATCH, "tsconfig.json"), JSON.stringify({ extends: "../../tsconfig.json", include }));
  for (const { file, code } of blocks) writeFileSync(join(SCRATCH, file), code);
});
afterAll(() => rmSync(SCRATCH, { recursive: true }));

it("compiles the code in the docs", () => {
  const { status, stdout } = spawnSync(`npx --no-install tsc -p "${SCRATCH}"`, { shell: true, encoding: "utf8" });
  expect(blocks.length).toBeGreaterThan(10);
  expect([status, stdout]).toEqual([0, ""]);
});

it.each(blocks.filter(({ runs }) => runs))("runs $file", async ({ file, code }) => {
  // `createBelay` reads the current folder, and a checkout may hold a developer's own settings and servers.
  process.chdir(code.includes("createBelay") ? SCRATCH : ROOT);
  onTestFinished(() => process.chdir(ROOT));
  await expect(import(join(SCRATCH, file))).resolves.toBeDefined();
});

it("links only to files and headings that exist", () => {
  expect(pages.flatMap(({ path }) => brokenLinksIn(path))).toEqual([]);
});

it("has no table row that is cut off from its table", () => {
  const paragraphs = pages.flatMap(({ text }) => marked.lexer(text).filter(({ type }) => type === "paragraph"));
  expect(paragraphs.map(({ raw }) => raw).filter((raw) => raw.startsWith("|"))).toEqual([]);
});
