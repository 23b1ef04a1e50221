import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { join } from "node:path";
import { fileTools } from "belay/tools";
import fc from "fast-check";
import { RE2JS } from "re2js";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { Folder } from "../../src/toolbox/files/folder.ts";
import { compileGlob, compileRegex } from "../../src/toolbox/files/patterns.ts";
import { Workspace } from "../../src/toolbox/files/workspace.ts";
import { projectFolder } from "../service.ts";
import { bench, failure } from "./bench.ts";

function workspace(files = {}, options = { write: true }) {
  const own = Object.entries(files).map(([name, content]) => [`ws/local/${name}`, content]);
  const { dir } = projectFolder({ "outside/secret.txt": "classified", ...Object.fromEntries(own) });
  const at = (path) => join(dir, "ws/local", path);
  fs.mkdirSync(at("."), { recursive: true });
  return { dir, at, ...bench(fileTools({ dir, env: { AGENT_WORKSPACE: "ws" } }, options)) };
}

describe("confinement", () => {
  it("offers nothing that writes unless that is allowed", () => {
    expect(fileTools({}).map(({ name, readOnly }) => [name, readOnly])).toEqual(
      ["ls", "read_file", "glob", "grep"].map((name) => [name, true]),
    );
  });

  it("refuses every way out, for every tool", async () => {
    const { dir, at, call } = workspace();
    fs.symlinkSync(join(dir, "outside"), at("door"));
    fs.symlinkSync("../../outside/secret.txt", at("alias"));
    fs.symlinkSync(join(dir, "outside/new.txt"), at("dangling"));
    fs.symlinkSync("loop", at("loop"));
    const paths = ["..", "../local2", "../../outside/secret.txt", join(dir, "outside"), "door", "door/secret.txt"];
    const rest = { content: "x", old_string: "classified", new_string: "x", pattern: "c" };
    for (const path of [...paths, "door/new/deep", "alias", "dangling", "dangling/below", "loop", "a\0b"]) {
      for (const tool of ["ls", "read_file", "write_file", "edit_file", "mkdir", "glob", "grep"]) {
        expect(await call(tool, { path, ...rest }), `${tool} ${path}`).toMatchObject(failure("inside the workspace"));
      }
    }
    expect((await call("grep", { pattern: "classified" })).text).toBe("No line matches.");
    expect((await call("glob", { pattern: "../../**" })).text).toBe("No file matches.");
    expect(fs.readdirSync(join(dir, "outside"))).toEqual(["secret.txt"]);
    expect(fs.readFileSync(join(dir, "outside/secret.txt"), "utf8")).toBe("classified");
  });

  it("is not led out by a link that appears after the path was checked", async () => {
    const { dir, at } = workspace({ "sub/secret.txt": "harmless" });
    const folder = await Folder.at(at("."));
    const checked = await folder.locate("sub/secret.txt");
    fs.rmSync(at("sub"), { recursive: true });
    fs.symlinkSync(join(dir, "outside"), at("sub"));
    vi.spyOn(folder, "locate").mockResolvedValue(checked);
    await expect(folder.read("sub/secret.txt", (file) => file.readFile())).rejects.toThrow("inside the workspace");
  });

  it("follows links that stay inside, and does not go round in circles", async () => {
    const { at, call } = workspace({ "v2/app.conf": "port=1" });
    fs.symlinkSync("v2", at("current"));
    fs.symlinkSync("..", at("v2/up"));
    expect((await call("read_file", { path: "current/app.conf" })).text).toBe("port=1");
    expect((await call("glob", { pattern: "*.conf" })).text).toBe("current/app.conf\nv2/app.conf");
    expect((await call("ls")).text).toBe("current/\nv2/");
  });

  it("keeps tenants apart, unless the workspace is shared", async () => {
    const { call } = workspace();
    await call("write_file", { path: "a.txt", content: "mine" }, { tenant: "acme" });
    expect(await call("read_file", { path: "a.txt" }, { tenant: "acme" })).toMatchObject({ text: "mine" });
    expect(await call("read_file", { path: "a.txt" }, { tenant: "ACME" })).toMatchObject(
      failure('"a.txt" does not exist'),
    );
    expect(await call("read_file", { path: "../acme/a.txt" })).toMatchObject(failure("inside the workspace"));
    expect((await workspace({}, { shared: true }).call("ls", {}, { tenant: "acme" })).text).toBe("local/");
  });

  it("gives any tenant's name a folder of its own, directly in the workspace", async () => {
    const spaces = new Workspace({ dir: projectFolder().dir, env: {} }, { shared: false });
    const names = new Set([
      "..",
      ".",
      "",
      "a/b",
      "a_b",
      "A",
      "a",
      "x".repeat(400),
      ...fc.sample(fc.string(), { seed: 1, numRuns: 50 }),
    ]);
    for (const tenant of names) await spaces.of({ tenant });
    expect(new Set(fs.readdirSync(spaces.root).map((name) => name.toLowerCase())).size).toBe(names.size);
  });
});

describe("read_file", () => {
  it("pages through a long file, and says where to go on", async () => {
    const { call } = workspace({ "a.log": Array.from({ length: 30_000 }, (_, i) => `línea ${i + 1}`).join("\r\n") });
    expect((await call("read_file", { path: "a.log", offset: 20_000, limit: 2 })).text).toBe(
      "línea 20000\nlínea 20001\n[There is more. Go on at offset 20002.]",
    );
    expect((await call("read_file", { path: "a.log", limit: 30_000 })).text.length).toBeLessThan(26_000);
    expect((await call("read_file", { path: "a.log", offset: 40_000 })).text).toBe("[The file has only 30000 lines.]");
  });

  it("cuts a line that never ends", async () => {
    const { text } = await workspace({ "a.json": "x".repeat(3_000_000) }).call("read_file", { path: "a.json" });
    expect(text).toMatch(/^x{24999}… \[The rest of this line is cut\.\]$/);
  });

  it("knows images, UTF-16 and binary files by their content", async () => {
    const { at, call } = workspace();
    const png = Buffer.from("89504e470d0a1a0a0000000d49484452", "hex");
    fs.writeFileSync(at("graph.dat"), png);
    fs.writeFileSync(at("windows.txt"), "\ufeffgrüß", "utf16le");
    fs.writeFileSync(at("core.png"), Buffer.from([1, 0, 2]));
    expect(await call("read_file", { path: "graph.dat" })).toMatchObject({
      text: "[Image: graph.dat, image/png, 16 bytes]",
      images: [{ mimeType: "image/png", base64: png.toString("base64") }],
    });
    expect((await call("read_file", { path: "windows.txt" })).text).toBe("grüß");
    expect(await call("read_file", { path: "core.png" })).toMatchObject(failure("neither text nor an image"));
  });

  it("names a file in a legacy code page, and does not garble it", async () => {
    const { at, call } = workspace();
    fs.writeFileSync(at("old.txt"), "\xcf\xf0\xe8\xe2\xe5\xf2", "latin1");
    const remedy = '"old.txt" is not UTF-8 text; save it as UTF-8';
    expect(await call("read_file", { path: "old.txt" })).toMatchObject(failure(remedy));
    expect((await call("grep", { pattern: "x" })).text).toContain(remedy);
  });

  it("does not wait on a named pipe", async () => {
    const { at, call } = workspace();
    execFileSync("mkfifo", [at("pipe")]);
    expect(await call("read_file", { path: "pipe" })).toMatchObject(failure("not a plain file"));
    expect((await call("grep", { pattern: "x" })).text).toBe("No line matches.");
  });
});

describe("writing", () => {
  it("makes folders, keeps a file's mode, and leaves no draft behind", async () => {
    const { at, call } = workspace();
    await call("write_file", { path: "bin/tools/run.sh", content: "one" });
    fs.chmodSync(at("bin/tools/run.sh"), 0o750);
    await call("write_file", { path: "bin/tools/run.sh", content: "two" });
    expect(await call("write_file", { path: "bin/tools", content: "" })).toMatchObject(failure("is a folder"));
    expect(await call("mkdir", { path: "bin/tools" })).toMatchObject({ outcome: "ok" });
    expect(await call("mkdir", { path: "bin/tools/run.sh" })).toMatchObject(failure("exists already"));
    expect(fs.readFileSync(at("bin/tools/run.sh"), "utf8")).toBe("two");
    expect(fs.statSync(at("bin/tools/run.sh")).mode & 0o777).toBe(0o750);
    expect(fs.readdirSync(at("bin"), { recursive: true })).toEqual(["tools", "tools/run.sh"]);
  });

  it("edits only text that is there once, unless told to replace all", async () => {
    const { at, call } = workspace({ a: "\ufeffx=1\r\ny=1\r\n" });
    const edit = (old_string, new_string, replace_all) =>
      call("edit_file", { path: "a", old_string, new_string, replace_all });
    expect(await edit("z", "")).toMatchObject(failure("is not in"));
    expect(await edit("=1", "=2")).toMatchObject(failure("2 times"));
    expect((await edit("=1", "=$&", true)).text).toBe("Changed 2 places in a.");
    await edit("&\ny", "&\nw\ny");
    expect(fs.readFileSync(at("a"), "utf8")).toBe("\ufeffx=$&\r\nw\r\ny=$&\r\n");
  });

  it("refuses an edit that would damage a file or blow it up", async () => {
    const { at, call } = workspace({ big: "a".repeat(10_000) });
    fs.writeFileSync(at("latin"), "café", "latin1");
    const edit = { old_string: "a", new_string: "b".repeat(1000), replace_all: true };
    expect(await call("edit_file", { path: "latin", ...edit })).toMatchObject(failure("not UTF-8"));
    expect(await call("edit_file", { path: "big", ...edit })).toMatchObject(failure("larger than"));
  });

  it("counts its limit in bytes", async () => {
    const { call } = workspace({ a: "x".repeat(2000) });
    expect(await call("write_file", { path: "b", content: "€".repeat(2_000_000) })).toMatchObject({
      outcome: "invalid",
    });
    const edit = { path: "a", old_string: "x", new_string: "€".repeat(1000), replace_all: true };
    expect(await call("edit_file", edit)).toMatchObject(failure("larger than"));
  });

  it("keeps all the edits that one step makes to one file", async () => {
    const { at, step } = workspace({ a: "a b c d" });
    await step(
      [..."abcd"].map((old_string) => ["edit_file", { path: "a", old_string, new_string: old_string.toUpperCase() }]),
    );
    expect(fs.readFileSync(at("a"), "utf8")).toBe("A B C D");
  });

  it("asks before a write, and not before a read, if approval is on", async () => {
    const { at, call } = workspace({}, { write: true, approval: true });
    expect((await call("write_file", { path: "a", content: "" })).interrupts).toHaveLength(1);
    expect((await call("ls")).outcome).toBe("ok");
    expect(fs.existsSync(at("a"))).toBe(false);
  });
});

describe("searching", () => {
  it.each([
    ["*.log", ["a.log", "x/y/.b.log"], ["a.logs", "axlog"]],
    ["./x/*.log", ["x/a.log"], ["x/y/a.log", "y/x/a.log"]],
    ["x/**/*.{yaml,js{,on}}", ["x/a.yaml", "x/y/z/a.json", "x/a.js"], ["a.yaml", "x/a.yml"]],
    ["log-[0-9][!a]?", ["log-1bc"], ["log-1ac", "log-1b/"]],
    ["a(1),+\\*}", ["a(1),+*}"], ["a1,+*}", "a(1),+x}"]],
  ])("reads the glob %s", async (glob, fitting, others) => {
    const { test } = await compileGlob(glob);
    expect([...fitting, ...others].filter(test)).toEqual(fitting);
  });

  it("greps by path, glob and case, and passes over binary files and .git", async () => {
    const { call } = workspace({
      "logs/a.log": "ok\nERROR disk",
      "logs/b.txt": "error",
      "c.log": "error\0",
      ".git/d.log": "error",
    });
    expect((await call("grep", { pattern: "^error", glob: "*.log", ignore_case: true })).text).toBe(
      "logs/a.log:2: ERROR disk",
    );
    expect((await call("grep", { pattern: "r{2}", path: "logs/b.txt" })).text).toBe("logs/b.txt:1: error");
    expect((await call("glob", { pattern: "./*.txt", path: "logs" })).text).toBe("logs/b.txt");
    expect(await call("grep", { pattern: "a", path: "nowhere" })).toMatchObject(failure("does not exist"));
  });

  it("answers patterns that would keep a backtracking engine busy for ever", async () => {
    const { call } = workspace({ [`${"a".repeat(200)}!`]: `${"a".repeat(5000)}!` });
    expect((await call("grep", { pattern: "^(a+)+$" })).text).toBe("No line matches.");
    expect((await call("glob", { pattern: `${"*a".repeat(40)}b` })).text).toBe("No file matches.");
    expect(await call("grep", { pattern: "a{1000}".repeat(9) })).toMatchObject(failure("too large"));
    expect(await call("grep", { pattern: "(a)\\1" })).toMatchObject(failure("cannot be used"));
  });

  it("refuses a pattern that would be slow to compile, without compiling it", async () => {
    const compile = vi.spyOn(RE2JS, "compile");
    onTestFinished(() => compile.mockRestore());
    const wide = `[${"B-\u{1e942}".repeat(70)}]`;
    const many = "a?".repeat(130);
    const counts = ["{1000}", "{999,}", "?(?s){1000}", "\\Q\\E{1000}"].map((count) => `(${many})${count}`);
    const groups = [`((${many}){30}){2,30}`, `(${many}[(]\\(\\Q(\\E){1000}`, `(${"()".repeat(130)}){1000}`];
    for (const source of [...counts, ...groups, `(?i)${wide}`]) {
      await expect(compileRegex(source), source).rejects.toThrow("too large");
    }
    await expect(compileRegex(wide, { ignoreCase: true })).rejects.toThrow("too large");
    expect(compile).not.toHaveBeenCalled();
    for (const source of [wide, "([0-9a-f]{1,4}:){1,7}".repeat(12), `${"word ".repeat(50)}.{1000}`, "(?i)[一-龥]+"]) {
      await compileRegex(source);
    }
  });

  it("matches a long line as it does a short one", async () => {
    const { test, reach } = await compileRegex("\\bid=\\d+$");
    for (const start of [" ", " ".repeat(reach - 10)]) {
      expect([`${start}id=7`, `${start}xid=7`, `${start}id=7x`].map(test)).toEqual([true, false, false]);
    }
  });

  it("says what it left out", async () => {
    const { call } = workspace({ many: "hit\n".repeat(1000), wide: `${"x".repeat(2_000_000)}needle` });
    const lines = (await call("grep", { pattern: "hit" })).text.split("\n");
    expect(lines.slice(199)).toEqual(["many:200: hit", "[There are more matches. Narrow the search.]"]);
    expect((await call("grep", { pattern: "needle" })).text).toContain("characters of long lines were searched");
  });
});

it("says that the settings come first, when the options are put in their place", () => {
  expect(() => fileTools({ write: true })).toThrow("write it as fileTools(this.settings, options)");
});
