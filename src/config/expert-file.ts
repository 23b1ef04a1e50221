import { resolve } from "node:path";
import { z } from "zod";
import { isObject } from "../core/json.ts";
import { readDocument } from "./document.ts";
import { importExpert, type Modules } from "./expert-code.ts";
import { displayName } from "./folders.ts";
import { errorFrom, formatPath, type Locator, orThrow, type Path, type Problem, problemAt } from "./problem.ts";
import { expertProfileSchema } from "./settings.ts";
import { check } from "./validate.ts";
import { expand, needs, type Scope } from "./variables.ts";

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
  prompt: text.describe("The system prompt, taken as written."),
  ...expertProfileSchema.shape,
  mcpServers: z.array(text).optional().describe("Names of servers in mcp-config/."),
  tools: z.array(choice).optional().describe("Ready-made tools: each a name, or { name: settings }."),
  pattern: choice.optional().describe("A ready-made graph: its name, or { name: settings }."),
});

type ExpertDefinition = z.output<typeof expertDefinitionSchema>;

export type LoadedExpert =
  | { kind: "code"; exported: unknown }
  | {
      kind: "yaml";
      definition: ExpertDefinition;
      locate: Locator;
      warnings: Problem[];
    };

/** Loads a file of `experts/` afresh. Throws `invalid_expert`, whose message starts with the file and line. */
export async function loadExpertFile(file: string, options: Scope & { modules: Modules }): Promise<LoadedExpert> {
  const dir = resolve(options.dir);
  const path = resolve(dir, file);
  if (!/\.ya?ml$/i.test(path)) return { kind: "code", exported: await importExpert(path, dir, options.modules) };

  const { value, locate, warnings } = orThrow("invalid_expert", await readDocument(path, displayName(path, dir)));
  const { value: expanded, unset } = expand(value, { env: options.env, dir }, isPrompt);
  if (unset.length > 0) {
    const problems = unset.map(({ name, path }) => problemAt(locate(path), `${formatPath(path)} ${needs(name)}`));
    throw errorFrom("invalid_expert", problems);
  }
  if (isObject(expanded)) delete expanded.$schema;
  const definition = orThrow("invalid_expert", check(expertDefinitionSchema, expanded, locate));
  return { kind: "yaml", definition, locate, warnings };
}

/** It may well speak of `${HOME}`, and must not be given a secret. */
function isPrompt([key]: Path): boolean {
  return String(key).trim() === "prompt";
}
