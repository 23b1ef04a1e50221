import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { editorSchemas } from "../../src/config/editor-schemas.ts";
import { parse } from "../../src/config/parse-yaml.ts";
import { MIDDLEWARE } from "../../src/host/yaml-middleware.ts";
import { PATTERNS } from "../../src/host/yaml-patterns.ts";
import { TOOLS } from "../../src/host/yaml-tools.ts";
import { compileSchema } from "../../src/util/schema.ts";
import { variable } from "./folder.ts";

const shipped = (name) => JSON.parse(readFileSync(new URL(`../../schemas/${name}`, import.meta.url), "utf8"));

const current = editorSchemas(TOOLS, PATTERNS, MIDDLEWARE);

test.each(Object.entries(current))("schemas/%s is current (node scripts/schemas.mjs)", (name, schema) => {
  expect(shipped(name)).toEqual(schema);
});

test.each([
  ["belay", { port: variable("PORT"), limits: { steps: 5 } }, { port: "eighty" }],
  ["expert", { name: "a", prompt: "b", tools: ["calculator"] }, { name: "a", promt: "b" }],
  ["mcp-config", { mcpServers: { a: { command: "b", envFile: ".env" } } }, { mcpServers: { a: { comand: "b" } } }],
])("the %s schema takes a good file and flags a bad one", (name, good, bad) => {
  const { check } = compileSchema(shipped(`${name}.schema.json`));
  expect([check(good).ok, check(bad).ok]).toEqual([true, false]);
});

test.each([
  ["tools: [files, { files: }, { grep: { shared: true } }, { expert: dba }, { skills: runbooks }]", true],
  [`tools: [{ shell: { allow: [df], timeoutMs: ${variable("MS")} } }]`, true],
  ["pattern: { rag: { folder: docs, maxPassages: 3 } }", true],
  ["tools: [calculater]", false],
  ["tools: [shell]", false],
  ["tools: [{ files: { wirte: true } }]", false],
  ["tools: [{ files: {}, memory: {} }]", false],
  ["pattern: supervisor", false],
  ["pattern: { loop: { maxRounds: 0 } }", false],
])("the expert schema knows the settings in %s", (text, isGood) => {
  const { check } = compileSchema(shipped("expert.schema.json"));
  expect(check({ name: "a", prompt: "b", ...parse(text).value }).ok).toBe(isGood);
});

test.each([
  ["[redact, { redact: { patterns: ['a+'] } }, middleware/freeze.ts, { file: freeze.ts }]", true],
  ["[redcat]", false],
  ["[{ validate_messages: { maxChar: 5 } }]", false],
])("both schemas know the middleware in %s", (text, isGood) => {
  const { value } = parse(`middleware: ${text}`);
  expect(compileSchema(shipped("belay.schema.json")).check(value).ok).toBe(isGood);
  expect(compileSchema(shipped("expert.schema.json")).check({ name: "a", prompt: "b", ...value }).ok).toBe(isGood);
});

test("the expert schema takes the examples", () => {
  const { check } = compileSchema(shipped("expert.schema.json"));
  const folder = new URL("../../examples/experts/", import.meta.url);
  const names = readdirSync(folder).filter((name) => name.endsWith(".yaml"));
  expect(names).not.toEqual([]);
  for (const name of names) {
    expect(check(parse(readFileSync(new URL(name, folder), "utf8")).value), name).toMatchObject({ ok: true });
  }
});
