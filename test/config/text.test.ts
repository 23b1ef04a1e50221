import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { loadExpertFile } from "../../src/config/expert-file.ts";
import { decodeText } from "../../src/core/decode-text.ts";
import { folder, load, refusal } from "./folder.ts";

const utf16 = (text) => Buffer.from(text, "utf16le");

const SAVED_AS = {
  "UTF-8 with a mark": (text) => `\ufeff${text}`,
  "UTF-16 LE with a mark": (text) => utf16(`\ufeff${text}`),
  "UTF-16 BE with a mark": (text) => utf16(`\ufeff${text}`).swap16(),
  "UTF-16 LE": utf16,
  "UTF-16 BE": (text) => utf16(text).swap16(),
  "Windows-1252": (text) => Buffer.from(text.replaceAll("€", "\x80"), "latin1"),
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
    const options = { dir, env: {}, modules: {} };
    expect((await loadExpertFile("experts/a.yaml", options)).definition).toEqual({ name: "a", prompt: "Café€" });
    expect((await loadExpertFile("experts/b.ts", options)).exported).toBe("éCafé€");
  });
});

test("any UTF-8 text comes back unchanged", () => {
  const text = fc.string({ unit: "grapheme" }).filter((value) => !value.startsWith("\ufeff"));
  fc.assert(
    fc.property(text, (value) => decodeText(Buffer.from(value)) === value),
    { seed: 1 },
  );
});

test("a Windows-1252 line does not garble the UTF-8 lines around it", () => {
  const bytes = Buffer.concat([Buffer.from("\ufeffé\n"), Buffer.from("\x93é\x94\n", "latin1"), Buffer.from("日本")]);
  expect(decodeText(bytes)).toBe("é\n“é”\n日本");
});

test("a file that is not text is named as such", async () => {
  const error = await refusal(load({ "belay.yaml": "{\\rtf1\\ansi port: 1}" }));
  expect(error.message).toBe("belay.yaml: is not plain text; save it as UTF-8 text");
});
