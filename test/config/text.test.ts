import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { loadExpertFile } from "../../src/config/expert-file.ts";
import { formatProblem } from "../../src/config/problem.ts";
import { decodeText } from "../../src/util/decode-text.ts";
import { folder, load, refusal } from "./folder.ts";

const utf16 = (text) => Buffer.from(text, "utf16le");

const SAVED_AS = {
  "UTF-8 with a mark": (text) => `\ufeff${text}`,
  "UTF-16 LE with a mark": (text) => utf16(`\ufeff${text}`),
  "UTF-16 BE with a mark": (text) => utf16(`\ufeff${text}`).swap16(),
  CRLF: (text) => text.replaceAll("\n", "\r\n"),
  CR: (text) => text.replaceAll("\n", "\r"),
  "no-break spaces": (text) => text.replaceAll(" ", "\u00a0"),
  "trailing spaces": (text) => text.replaceAll("\n", " \t\n"),
};

describe.each(Object.entries(SAVED_AS))("saved with %s", (_name, save) => {
  test("settings files read like clean ones", async () => {
    const { config, env, servers, problems } = await load({
      "belay.yaml": save("experts:\n  a:\n    nickname: Café€\n"),
      ".env": save("A=Café€\nB=2\n"),
      "mcp-config/a.json": save('{\n  "a": { "command": "x", "description": "Café€" }\n}\n'),
    });
    expect(problems).toEqual([]);
    expect([config.experts.a.nickname, env.A, servers.a.description]).toEqual(["Café€", "Café€", "Café€"]);
  });

  test("expert files, and the files they import, read like clean ones", async () => {
    const dir = folder({
      "experts/a.yaml": save("name: a\nprompt: Café€\n"),
      "experts/b.ts": save('import { word } from "./_word.ts";\nexport default "é" + word;\n'),
      "experts/_word.ts": save('// A word.\nexport const word: string = "Café€";\n'),
    });
    const options = { dir, env: {}, modules: async () => ({}) };
    expect((await loadExpertFile("experts/a.yaml", options)).definition).toEqual({ name: "a", prompt: "Café€" });
    expect((await loadExpertFile("experts/b.ts", options)).exported).toBe("éCafé€");
  });
});

test("any UTF-8 text comes back unchanged", () => {
  const text = fc.string({ unit: "grapheme" }).filter((value) => !value.startsWith("\ufeff"));
  fc.assert(
    fc.property(text, (value) => decodeText(Buffer.from(value), "a") === value),
    { seed: 1 },
  );
});

describe.each([
  ["Windows-1251", (text) => Buffer.from(text.replace("WORD", "\xcf\xf0\xe8\xe2\xe5\xf2"), "latin1")],
  ["Windows-1252", (text) => Buffer.from(text.replace("WORD", "Café"), "latin1")],
  ["UTF-16 with no mark", utf16],
])("a file in %s is named, with the remedy", (_name, save) => {
  const said = (file) => `${file}: is not UTF-8 text; save it as UTF-8`;

  test.each(["belay.yaml", ".env"])("if it is %s", async (file) => {
    expect((await refusal(load({ [file]: save("# WORD\n") }))).message).toBe(said(file));
  });

  test("if it holds servers", async () => {
    const { problems } = await load({ "mcp-config/a.toml": save("# WORD\n") });
    expect(problems.map(formatProblem)).toEqual([said("mcp-config/a.toml")]);
  });

  test("if it is an expert, or a file that an expert imports", async () => {
    const dir = folder({
      "experts/a.yaml": save("name: a\nprompt: WORD\n"),
      "experts/b.ts": save('export default "WORD";\n'),
      "experts/c.ts": '// An expert.\nexport { default } from "./b.ts";\n',
    });
    const messageFor = async (file) =>
      (await refusal(loadExpertFile(file, { dir, env: {}, modules: async () => ({}) }))).message;
    expect(await messageFor("experts/a.yaml")).toBe(said("experts/a.yaml"));
    expect(await messageFor("experts/b.ts")).toBe(said("experts/b.ts"));
    expect(await messageFor("experts/c.ts")).toBe(`experts/c.ts:2: ${said("experts/b.ts")}`);
  });
});

describe("a prompt", () => {
  const line = "\u200fשלום\u200e a\u200bb\u2060c\ufeffd 10\u00a0GB\u202f!\u3000Note:\u00a0rule\u00a0#1\u200f";
  const definitionIn = async (text) =>
    (
      await loadExpertFile("experts/a.yaml", {
        dir: folder({ "experts/a.yaml": text }),
        env: {},
        modules: async () => ({}),
      })
    ).definition;

  test.each([
    ["plain", `prompt: ${line}`, line],
    ["in double quotes", `prompt: " ${line} "`, ` ${line} `],
    ["in single quotes", `"prompt": '${line}'`, line],
    ["in curly quotes", "prompt: “Be brief.”", "“Be brief.”"],
    ["in a block", `prompt: |\n  ${line}\n\n  \u3000${line}`, `${line}\n\n\u3000${line}\n`],
    ["in a block that is indented with no-break spaces", `prompt:\u00a0|-\n\u00a0\u00a0${line}`, line],
    ["folded", `prompt: >-\n  ${line}\n  description: ${line}`, `${line} description: ${line}`],
  ])("is kept as written %s, while the settings around it are cleaned", async (_form, yaml, prompt) => {
    const text = `name:\u00a0a\u200b\n${yaml}\ntenants:\n\u00a0\u00a0-\u00a0acme\u200e\n`;
    expect(await definitionIn(text)).toEqual({ name: "a", prompt, tenants: ["acme"] });
  });

  test("is kept as written in JSON, whatever it holds", async () => {
    const unit = fc.oneof(fc.constantFrom(...`${line}"'\\\n\${}`), fc.string({ unit: "grapheme", maxLength: 1 }));
    const property = fc.asyncProperty(fc.string({ unit, minLength: 20 }), async (prompt) => {
      expect(await definitionIn(JSON.stringify({ name: "a", prompt }))).toEqual({ name: "a", prompt });
    });
    await fc.assert(property, { seed: 1 });
  });
});

test("a file that is not text is named as such", async () => {
  const error = await refusal(load({ "belay.yaml": "{\\rtf1\\ansi port: 1}" }));
  expect(error.message).toBe("belay.yaml: is not plain text; save it as UTF-8 text");
});
