import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { editorSchemas } from "../../src/config/editor-schemas.ts";
import { compileSchema } from "../../src/core/schema.ts";
import { variable } from "./folder.ts";

const shipped = (name) => JSON.parse(readFileSync(new URL(`../../schemas/${name}`, import.meta.url), "utf8"));

test.each(Object.entries(editorSchemas()))("schemas/%s is current (node scripts/schemas.mjs)", (name, schema) => {
  expect(shipped(name)).toEqual(schema);
});

test.each([
  ["belay", { port: variable("PORT"), limits: { steps: 5 } }, { port: "eighty" }],
  ["expert", { name: "a", prompt: "b", tools: ["c", { d: {} }] }, { name: "a", promt: "b" }],
  ["mcp-config", { mcpServers: { a: { command: "b", envFile: ".env" } } }, { mcpServers: { a: { comand: "b" } } }],
])("the %s schema takes a good file and flags a bad one", (name, good, bad) => {
  const { check } = compileSchema(shipped(`${name}.schema.json`));
  expect([check(good).ok, check(bad).ok]).toEqual([true, false]);
});
