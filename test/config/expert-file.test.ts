import { readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { loadExpertFile } from "../../src/config/expert-file.ts";
import { locateError } from "../../src/config/locate-error.ts";
import { validate } from "../../src/config/validate.ts";
import { folder, refusal, variable, write } from "./folder.ts";

class Base {}

const open = (dir, name, more = {}) =>
  loadExpertFile(join(dir, "experts", name), { dir, env: {}, modules: async () => ({ belay: { Base } }), ...more });

describe("code", () => {
  test.each(["a.ts", "a.mts", "a.js", "a.mjs"])(
    "%s imports the running package, with no node_modules",
    async (name) => {
      const source = 'import { Base } from "belay";\nexport default class extends Base { name = "a"; }';
      const { kind, exported } = await open(
        folder({ [`experts/${name}`]: source, "package.json": { type: "module" } }),
        name,
      );
      expect(kind).toBe("code");
      expect(new exported()).toBeInstanceOf(Base);
    },
  );

  test("CommonJS does too", async () => {
    const dir = folder({
      "experts/a.js": 'module.exports = class extends require("./_base.js") {};',
      "experts/_base.js": 'module.exports = require("belay").Base;',
    });
    expect(new (await open(dir, "a.js")).exported()).toBeInstanceOf(Base);
  });

  test("a lazy module is loaded only by an expert that imports it", async () => {
    const tools = vi.fn(async () => ({ shell: "shell" }));
    const dir = folder({
      "experts/a.ts": "export default 1;",
      "experts/b.ts": 'export { shell as default } from "belay/tools";',
    });
    const modules = async () => ({ "belay/tools": tools });
    await open(dir, "a.ts", { modules });
    expect(tools).not.toHaveBeenCalled();
    expect((await open(dir, "b.ts", { modules })).exported).toBe("shell");
  });

  test("loading again runs the edited code, of imported files too, while packages load once", async () => {
    const files = (n) => ({
      "experts/a.ts": `import { a } from "./_a.js"; import { b } from "../lib/b.mjs"; import c from "./_c.json";
        import { d } from "../lib/d.cjs"; import { once } from "once"; export default [${n}, a, b, c.n, d, once];`,
      "experts/_a.ts": `export const a: number = await Promise.resolve(${n});`,
      "lib/b.mjs": `export const b = ${n};`,
      "lib/d.cjs": `module.exports = { d: ${n} };`,
      "experts/_c.json": { n },
      "node_modules/once/index.js": `exports.once = ${n};`,
    });
    const dir = folder(files(1));
    expect((await open(dir, "a.ts")).exported).toEqual([1, 1, 1, 1, 1, 1]);
    write(dir, files(2));
    expect((await open(dir, "a.ts")).exported).toEqual([2, 2, 2, 2, 2, 1]);
  });

  test("files may import each other", async () => {
    const dir = folder({
      "experts/a.ts": 'import { b } from "./_b.ts"; export const a = 1; export default b();',
      "experts/_b.ts": 'import { a } from "./a.ts"; export const b = () => a + 1;',
    });
    expect((await open(dir, "a.ts")).exported).toBe(2);
  });

  test("compiled code is kept in the project, or in the temporary folder if that cannot be written", async () => {
    const [writable, temporary] = [folder({ "experts/a.ts": "export default 1;", ".belay/x": "" }), folder()];
    await open(writable, "a.ts");
    expect(readdirSync(join(writable, ".belay/cache"))).toHaveLength(1);
    vi.stubEnv("TMPDIR", temporary);
    const blocked = join(writable, "blocked");
    write(blocked, { "experts/a.ts": "export default 2;", ".belay": "a file" });
    const { exported } = await open(blocked, "a.ts").finally(() => vi.unstubAllEnvs());
    expect(exported).toBe(2);
    expect(readdirSync(temporary, { recursive: true })).toHaveLength(2);
  });

  test.each([
    ["\n\nconst a = ;", "3: syntax error: Unexpected token"],
    ['interface A {\n  a: 1;\n}\nthrow new Error("no licence");', "4: no licence"],
    ['\nawait 1;\nJSON.parse("{");', "3: "],
    ['throw "text";', "1: text"],
    ['import "node:fs";\nimport "left-pad";', '2: cannot find "left-pad"; install it'],
    ['\nimport "./gone.ts";', '2: cannot find "./gone.ts"; check the path'],
    ['\nimport "./_broken.ts";', "2: experts/_broken.ts:3: syntax error"],
    ['\nimport { Bse } from "belay";\nexport default class extends Bse {}', "3: Class extends value undefined"],
    ["export const a = 1;", "1: has no default export"],
    ["", "1: has no default export"],
  ])("%j is reported by file and line", async (source, message) => {
    const dir = folder({ "experts/x.ts": source, "experts/_broken.ts": "export {};\n\nlet = = 1;" });
    const error = await refusal(open(dir, "x.ts"));
    const details = { file: "experts/x.ts", line: Number.parseInt(message, 10) };
    expect(error).toMatchObject({ code: "invalid_expert", details });
    expect(error.message.slice(0, 13 + message.length)).toBe(`experts/x.ts:${message}`);
  });

  test("a file that never finishes loading is given up on", async () => {
    const dir = folder({ "experts/x.ts": "await new Promise(() => {});\nexport default 1;" });
    vi.useFakeTimers({ toFake: ["setTimeout"] });
    onTestFinished(() => vi.useRealTimers());
    const refused = refusal(open(dir, "x.ts"));
    await vi.waitUntil(() => vi.getTimerCount() > 0, { timeout: 20_000 });
    vi.runAllTimers();
    expect((await refused).message).toContain("experts/x.ts:1: did not load within 30 s");
  });

  test("an error thrown later is traced to its line, through a cause and a linked folder", async () => {
    const source = 'export default class {\n  async build(): Promise<void> {\n    throw new Error("no graph");\n  }\n}';
    const dir = join(folder(), "link");
    symlinkSync(folder({ "experts/x.ts": source }), dir);
    const cause = await refusal(new (await open(dir, "x.ts")).exported().build());
    const error = locateError(new Error("build failed", { cause }), join(dir, "experts/x.ts"), dir);
    expect(error.message).toContain("experts/x.ts:3: build failed; caused by: no graph");
  });
});

describe("YAML", () => {
  const read = (yaml, env = {}) => open(folder({ "experts/x.yaml": yaml }), "x.yaml", { env });

  test("variables are filled in settings, but prompts stay text", async () => {
    const [home, root] = [variable("HOME"), variable("ROOT")];
    const yaml = `name: x\nprompt: Explain ${home}.\nmcpServers: logs\ntools: [calculator, { files: { root: ${root} } }]`;
    expect((await read(yaml, { ROOT: "/data", HOME: "/home" })).definition).toEqual({
      name: "x",
      prompt: `Explain ${home}.`,
      mcpServers: ["logs"],
      tools: ["calculator", { files: { root: "/data" } }],
    });
  });

  test.each([
    ["name: x\npromt: y", '2: promt is not a known key; did you mean "prompt"?'],
    ["name: x", "1: prompt is required"],
    ["", "1: name is required\nexperts/x.yaml:1: prompt is required"],
    [`name: x\nprompt: y\nmodel: ${variable("M")}`, "3: model needs M, which is not set"],
    [
      "name: x\nprompt: y\ntools:\n  - files:\n    root: a",
      "4: tools[0] must be one name, with its settings indented under it",
    ],
    ["name: x\nprompt: y\ntools:\n  - [a]", "4: tools[0] must be text, or a map of keys and values"],
  ])("%j is reported by line and key", async (yaml, message) => {
    expect(await refusal(read(yaml))).toMatchObject({ code: "invalid_expert", message: `experts/x.yaml:${message}` });
  });

  test("variables are filled in under a key that merely ends in prompt", async () => {
    const env = `{ GIT_TERMINAL_PROMPT: ${variable("ASK:-0")} }`;
    const { definition } = await read(`name: x\nprompt: y\ntools: [{ shell: { env: ${env} } }]`);
    expect(definition.tools).toEqual([{ shell: { env: { GIT_TERMINAL_PROMPT: "0" } } }]);
  });

  test("a number in a tool's settings keeps its spelling where text is wanted", async () => {
    const { definition, locate } = await read("name: x\nprompt: y\ntools: [{ a: [007, 1.10] }]");
    const words = validate(z.array(z.string()), definition.tools[0].a, { locate, path: ["tools", 0, "a"] });
    expect(words).toEqual(["007", "1.10"]);
  });

  test("a tool's settings can be checked later, as leniently and by line", async () => {
    const yaml = 'name: x\nprompt: y\ntools:\n  - a:\n      limit: "5"\n  - b:\n      limt: 5\n  - c:';
    const { definition, locate } = await read(yaml);
    const schema = z.strictObject({ limit: z.number().default(1) });
    const settings = (i, name) => validate(schema, definition.tools[i][name], { locate, path: ["tools", i, name] });
    expect([settings(0, "a"), settings(2, "c")]).toEqual([{ limit: 5 }, { limit: 1 }]);
    expect(() => settings(1, "b")).toThrow(
      'experts/x.yaml:7: tools[1].b.limt is not a known key; did you mean "limit"?',
    );
  });
});
