import { dirname, resolve } from "node:path";
import { z } from "zod";
import { isObject } from "../util/json.ts";
import { readDocument } from "./document.ts";
import { importExpert, type Modules } from "./expert-code.ts";
import { displayName } from "./folders.ts";
import { valueAt } from "./lenient.ts";
import { lineInCode } from "./locate-error.ts";
import { type Syntax, UNAMBIGUOUS } from "./placeholders.ts";
import {
  errorFrom,
  formatProblem,
  type Locator,
  orThrow,
  type Path,
  type Place,
  type Problem,
  problemAt,
} from "./problem.ts";
import { expertProfileSchema } from "./settings.ts";
import { check } from "./validate.ts";
import { expand, readNamedFile, type Scope, unfilledProblems, usualSyntaxes } from "./variables.ts";

const text = z.string().min(1);

const choice = z.union([
  text,
  z
    .record(text, z.unknown())
    .refine((map) => Object.keys(map).length === 1, "must be one name, with its settings indented under it"),
]);

/** An expert written in YAML. */
export const expertDefinitionSchema = z.strictObject({
  name: text,
  prompt: text.describe("The system prompt, taken as written; or {file:path} alone, for the text of that file."),
  ...expertProfileSchema.shape,
  mcpServers: z.array(text).optional().describe("Names of servers in mcp-config/."),
  tools: z.array(choice).optional().describe("Ready-made tools: each a name, or { name: settings }."),
  pattern: choice.optional().describe("A ready-made graph: its name, or { name: settings }."),
});

type ExpertDefinition = z.output<typeof expertDefinitionSchema>;

/** Finds the line of an expert's file that gives one of `keys`, or that gives `name` under one of them. */
export type PlaceFinder = (keys: string[], name?: string) => Place;

export type LoadedExpert = { placeOf: PlaceFinder } & (
  | { kind: "code"; exported: unknown }
  | { kind: "yaml"; definition: ExpertDefinition; locate: Locator; warnings: Problem[] }
);

/** In a ready-made tool's settings these hold a script or a schema, whose `$NAME` and `{{name}}` are its own. */
const SCRIPT_KEYS = ["command", "allow", "deny", "schema"];

/** Loads a file of `experts/` afresh. Throws `invalid_expert`, whose message starts with the file and line. */
export async function loadExpertFile(file: string, options: Scope & { modules: Modules }): Promise<LoadedExpert> {
  const dir = resolve(options.dir);
  const path = resolve(dir, file);
  const name = displayName(path, dir);
  if (!/\.ya?ml$/i.test(path)) {
    const exported = await importExpert(path, dir, options.modules);
    return { kind: "code", exported, placeOf: (keys, value) => ({ file: name, line: lineInCode(path, keys, value) }) };
  }

  const { value, locate, warnings } = orThrow("invalid_expert", await readDocument(path, name));
  const scope = { env: options.env, dir, beside: dirname(path) };
  const { value: expanded, unfilled } = expand(value, scope, syntaxesAt);
  if (unfilled.length > 0) throw errorFrom("invalid_expert", unfilledProblems(unfilled, locate));
  if (isObject(expanded)) delete expanded.$schema;
  const definition = orThrow("invalid_expert", check(expertDefinitionSchema, expanded, locate));
  definition.prompt = promptFrom(definition.prompt, scope, locate(["prompt"]));
  const placeOf: PlaceFinder = (keys, wanted) =>
    locate(keys.map((key) => pathTo(valueAt(expanded, [key]), wanted, [key])).find(Boolean) ?? []);
  return { kind: "yaml", definition, locate, warnings, placeOf };
}

/** A prompt may well speak of `${HOME}`, and must not be given a secret. */
function syntaxesAt(path: Path): Syntax[] {
  const keys = path.map((key) => String(key).trim());
  if (keys[0] === "prompt") return [];
  // The third key is a tool's name, which can be `command` too.
  const isScript = keys.slice(keys[0] === "tools" ? 3 : 2).some((key) => SCRIPT_KEYS.includes(key));
  return isScript ? UNAMBIGUOUS : usualSyntaxes(path);
}

/** A prompt that is `{file:…}` and nothing else is that file's text. */
function promptFrom(written: string, scope: Scope, place: Place): string {
  const [, file] = /^\s*\{file:([^{}\n]+)\}\s*$/.exec(written) ?? [];
  if (file === undefined) return written;
  const read = readNamedFile(file.trim(), scope);
  if (read.ok && read.value.trim()) return read.value;
  const fault = read.ok ? `${file} is empty` : read.problems.map(formatProblem).join("; ");
  throw errorFrom("invalid_expert", [problemAt(place, `prompt names a bad file: ${fault}`)]);
}

/** Where `wanted` is in `value`, which lies at `path`. With nothing wanted, any value will do. */
function pathTo(value: unknown, wanted: string | undefined, path: Path): Path | undefined {
  if (value === undefined || value === null) return undefined;
  if (wanted === undefined || (typeof value !== "object" && String(value).trim() === wanted)) return path;
  const children = Array.isArray(value) ? [...value.entries()] : Object.entries(isObject(value) ? value : {});
  return children.map(([key, child]) => pathTo(child, wanted, [...path, key])).find(Boolean);
}
