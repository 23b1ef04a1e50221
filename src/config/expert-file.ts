import { dirname, resolve } from "node:path";
import { z } from "zod";
import { messageOf } from "../core/errors.ts";
import type { Problem } from "../core/problem.ts";
import { isSlipOf } from "../util/suggest.ts";
import { choiceSchema, middlewareListSchema } from "./choice.ts";
import type { ConfigNode } from "./config-node.ts";
import { readDocument } from "./document.ts";
import { readsOfDotenv } from "./dotenv-reads.ts";
import { importDefault, type Modules } from "./expert-code.ts";
import { displayName } from "./folders.ts";
import { lineInCode, locateError } from "./locate-error.ts";
import { UNAMBIGUOUS } from "./placeholders.ts";
import { failAt, type Locator, type Place } from "./problem.ts";
import { expertProfileSchema } from "./settings.ts";
import { validate } from "./validate.ts";
import { expandAll, readNamedFile, usualForms, type VariableSource } from "./variables.ts";

const YAML_FILE = /\.ya?ml$/i;
const text = z.string().min(1);

/** An expert written in YAML. */
export const expertDefinitionSchema = z.strictObject({
  name: text,
  prompt: text.describe("The system prompt, taken as written; or {file:path} alone, for the text of that file."),
  ...expertProfileSchema.shape,
  mcpServers: z.array(text).optional().describe("Names of servers in mcp-config/."),
  tools: z.array(choiceSchema).optional().describe("Ready-made tools: each a name, or { name: settings }."),
  pattern: choiceSchema.optional().describe("A ready-made graph: its name, or { name: settings }."),
  middleware: middlewareListSchema
    .optional()
    .describe("Around this expert: each a name, { name: settings } or a file."),
});

/** Finds the line of an expert's file that gives one of `keys`, or that gives `name` under one of them. */
export type PlaceFinder = (keys: string[], name?: string) => Place;

export interface YamlExpertFile {
  kind: "yaml";
  definition: z.output<typeof expertDefinitionSchema>;
  locate: Locator;
  warnings: Problem[];
  /** What `listedMiddleware` gives for this file. */
  listed: string[];
}

type ExpertFile = { placeOf: PlaceFinder } & (
  | YamlExpertFile
  | { kind: "code"; exported: unknown; warnings: Problem[] }
);

/** In a ready-made tool's settings these keys hold a script or a schema, in which `$NAME` and `{{name}}` are text. */
const SCRIPT_KEYS = ["command", "allow", "deny", "schema"];

/** Loads a file of `experts/` afresh. Throws `invalid_expert`, whose message starts with the file and line. */
export async function loadExpertFile(
  file: string,
  options: VariableSource & { modules: Modules },
): Promise<ExpertFile> {
  const dir = resolve(options.dir);
  const path = resolve(dir, file);
  const name = displayName(path, dir);
  try {
    if (YAML_FILE.test(path)) return await loadYaml(path, name, { env: options.env, dir, beside: dirname(path) });
    const advice = 'write "export default class ...", or start a helper\'s file name with _';
    const sources = new Map<string, string>();
    const exported = await importDefault(path, dir, options.modules, advice, sources);
    const placeOf: PlaceFinder = (keys, value) => ({ file: name, line: lineInCode(path, keys, value) });
    return { kind: "code", exported, placeOf, warnings: readsOfDotenv(sources, options.env) };
  } catch (error) {
    throw locateError(error, path, dir);
  }
}

async function loadYaml(path: string, file: string, source: VariableSource): Promise<ExpertFile> {
  const { root: written, warnings } = await readDocument(path, file);
  const root = written.with(expandAll(written, source, formsAt));
  const definition = validate(expertDefinitionSchema, root.value, root);
  definition.prompt = promptFrom(definition.prompt, source, root.get("prompt").place);
  const placeOf: PlaceFinder = (keys, name) => (keys.flatMap((key) => nodesWith(root.get(key), name))[0] ?? root).place;
  return { kind: "yaml", definition, locate: root.locate, warnings, placeOf, listed: middlewareIn(written) };
}

/** The entries under `middleware` in an expert's file that may not load. There are none if it cannot be parsed as YAML. */
export async function listedMiddleware(path: string): Promise<string[]> {
  if (!YAML_FILE.test(path)) return [];
  return readDocument(path, path).then(
    ({ root }) => middlewareIn(root),
    () => [],
  );
}

/** Each entry as it is written, also under a misspelt key. */
function middlewareIn(root: ConfigNode): string[] {
  const lists = root.children.filter(({ key }) => isSlipOf(key, "middleware"));
  return lists.flatMap(({ value }) => value ?? []).map((entry) => JSON.stringify(entry));
}

function formsAt(keys: string[]): RegExp[] {
  // A prompt may well mention `${HOME}`, and must never be given a secret.
  if (keys[0] === "prompt") return [];
  // The third key is a tool's name, which can be `command` too.
  const isScript = keys.slice(keys[0] === "tools" ? 3 : 2).some((key) => SCRIPT_KEYS.includes(key));
  return isScript ? UNAMBIGUOUS : usualForms(keys);
}

/** A prompt that is `{file:…}` and nothing else stands for that file's text. */
function promptFrom(written: string, source: VariableSource, place: Place): string {
  const [, file] = /^\s*\{file:([^{}\n]+)\}\s*$/.exec(written) ?? [];
  try {
    const prompt = file === undefined ? written : readNamedFile(file, source);
    if (file !== undefined && !prompt.trim()) throw new Error(`${file} is empty`);
    return prompt;
  } catch (error) {
    failAt(place, "unreadable", `prompt names a bad file: ${messageOf(error)}`);
  }
}

/** The nodes at or under `node` whose value is `text`. With no `text`, any value will do. */
function nodesWith(node: ConfigNode, text: string | undefined): ConfigNode[] {
  if (node.value === undefined || node.value === null) return [];
  if (text === undefined || (typeof node.value !== "object" && node.text === text)) return [node];
  return node.children.flatMap((child) => nodesWith(child, text));
}
