import { z } from "zod";
import { agentTool } from "../agents/agent-tool.ts";
import { exitLoopTool, handoffTool } from "../agents/handoff.ts";
import type { Settings } from "../agents/settings.ts";
import { TOOL_NAME, type Tool, type ToolSource } from "../core/tool.ts";
import { calculatorTool } from "../toolbox/calculator.ts";
import { skillsOptions, skillsTool } from "../toolbox/documents/skills.ts";
import { fileOptions, fileTools } from "../toolbox/files/tools.ts";
import { memoryOptions, memoryTool } from "../toolbox/memory.ts";
import { approvalOption, word } from "../toolbox/options.ts";
import { defineCommand } from "../toolbox/shell/define-command.ts";
import { policyOptions } from "../toolbox/shell/shell.ts";
import { shellOptions, shellTools } from "../toolbox/shell/tools.ts";
import { fetchUrlOptions, fetchUrlTool } from "../toolbox/web/fetch-url.ts";
import { vertexAiSearchOptions, vertexAiSearchTool } from "../toolbox/web/vertex-ai-search.ts";
import { webSearchOptions, webSearchTool } from "../toolbox/web/web-search.ts";
import { restricting } from "../util/restricting.ts";
import type { Choice } from "./yaml-choice.ts";

/** What a tool is made from, besides its own settings. */
interface Context {
  name: string;
  settings: Settings;
  /** All of the expert's tools. */
  choices: readonly Choice[];
}

interface Entry {
  /** What may follow its name. */
  written: z.ZodType;
  make(choice: Choice, context: Context): ToolSource;
}

const SHELLS = ["shell", "shell_exec", "shell_exec_background"];

const described = z.strictObject({ description: word.optional() });
const handoffOptions = described.extend({ name: word });
const expertOptions = handoffOptions.extend({ maxDepth: z.int().min(1).optional() });

const commandOptions = z.strictObject({
  name: z.string().regex(TOOL_NAME),
  description: word,
  command: z.union([word, z.array(z.string()).min(1)]),
  schema: z.record(z.string(), z.unknown()).optional(),
  readOnly: restricting(z.boolean()).optional(),
  safe: restricting(z.boolean()).optional(),
  approval: approvalOption.optional(),
  shell: policyOptions.optional(),
});

// To name a tool that writes is to allow it.
const oneFileTool = entry(fileOptions.omit({ write: true }), (options, { name, settings }) =>
  only(fileTools(settings, { ...options, write: true }), name),
);

const CATALOGUE: Record<string, Entry> = {
  files: entry(fileOptions, (options, { settings }) => fileTools(settings, options)),
  ...Object.fromEntries(
    ["ls", "read_file", "glob", "grep", "write_file", "edit_file", "mkdir"].map((name) => [name, oneFileTool]),
  ),
  shell: entry(shellOptions, (options, { settings }) => shellTools(settings, options)),
  shell_exec: entry(shellOptions, (options, { name, settings }) => only(shellTools(settings, options), name)),
  shell_exec_background: entry(shellOptions, (options, { name, settings }) =>
    only(shellTools(settings, options), name, "shell_job"),
  ),
  command: entry(commandOptions, ({ shell: own, ...command }, { settings, choices }) => {
    const shell = own ?? choices.find(({ name }) => SHELLS.includes(name))?.read(shellOptions);
    return defineCommand({ ...command, shell }, settings);
  }),
  fetch_url: entry(fetchUrlOptions, fetchUrlTool),
  web_search: entry(webSearchOptions, webSearchTool),
  vertex_ai_search: entry(vertexAiSearchOptions, (options, { settings }) => vertexAiSearchTool(settings, options)),
  calculator: entry(z.strictObject({}), calculatorTool),
  memory: entry(memoryOptions, memoryTool),
  skills: entry(skillsOptions, (options, { settings }) => skillsTool(settings, options), "folder"),
  expert: entry(expertOptions, ({ name, ...options }) => agentTool(name, options), "name"),
  handoff: entry(handoffOptions, ({ name, ...options }) => handoffTool(name, options), "name"),
  exit_loop: entry(described, exitLoopTool),
};

/** What may follow each tool's name, for editors. */
export function toolSettings(): Record<string, z.ZodType> {
  return Object.fromEntries(Object.entries(CATALOGUE).map(([name, { written }]) => [name, written]));
}

/** The tools that a YAML expert lists. Throws for the first that is wrong. */
export async function yamlTools(choices: readonly Choice[], settings: Settings): Promise<ToolSource[]> {
  const catalogue = Object.fromEntries(
    Object.entries(CATALOGUE).map(([name, { make }]) => [
      name,
      (choice: Choice) => make(choice, { name, settings, choices }),
    ]),
  );
  const sources: ToolSource[] = [];
  const names = new Set<string>();
  for (const choice of choices) {
    const source = await choice.make(catalogue);
    // A tool that is made at each step has no name yet.
    for (const { name } of typeof source === "function" ? [] : [source].flat().filter((each) => "name" in each)) {
      if (names.has(name)) throw choice.error(`the expert has a tool named "${name}" already`);
      names.add(name);
    }
    sources.push(source);
  }
  return sources;
}

/** With a `mainKey`, one word can stand for the settings. */
function entry<S extends z.ZodType>(
  schema: S,
  make: (options: z.output<S>, context: Context) => ToolSource,
  mainKey?: string,
): Entry {
  return {
    written: mainKey ? z.union([word, schema]) : schema,
    make: (choice, context) => make(choice.read(schema, mainKey), context),
  };
}

function only(tools: Tool[], ...names: string[]): Tool[] {
  return tools.filter(({ name }) => names.includes(name));
}
