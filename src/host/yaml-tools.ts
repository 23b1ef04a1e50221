import { z } from "zod";
import { agentTool } from "../agents/agent-tool.ts";
import { exitLoopTool, handoffTool } from "../agents/handoff.ts";
import type { Settings } from "../agents/settings.ts";
import type { ConfigNode } from "../config/config-node.ts";
import { validate } from "../config/validate.ts";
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
import { type CatalogueItem, item, makeChoice, optionsOf, refuse } from "./yaml-catalogue.ts";

/** What a tool is made from, besides its own options. */
interface Context {
  settings: Settings;
  /** The options of the expert's shell tool, if it has one. */
  shell?: ConfigNode;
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
const oneFileTool = (name: string): CatalogueItem<ToolSource, Context> =>
  item(fileOptions.omit({ write: true }), (options, { settings }) =>
    only(fileTools(settings, { ...options, write: true }), name),
  );

export const TOOLS: Record<string, CatalogueItem<ToolSource, Context>> = {
  files: item(fileOptions, (options, { settings }) => fileTools(settings, options)),
  ...Object.fromEntries(
    ["ls", "read_file", "glob", "grep", "write_file", "edit_file", "mkdir"].map((name) => [name, oneFileTool(name)]),
  ),
  shell: item(shellOptions, (options, { settings }) => shellTools(settings, options)),
  shell_exec: item(shellOptions, (options, { settings }) => only(shellTools(settings, options), "shell_exec")),
  shell_exec_background: item(shellOptions, (options, { settings }) =>
    only(shellTools(settings, options), "shell_exec_background", "shell_job"),
  ),
  command: item(commandOptions, ({ shell: own, ...command }, { settings, shell }) =>
    defineCommand({ ...command, shell: own ?? (shell && validate(shellOptions, shell.value ?? {}, shell)) }, settings),
  ),
  fetch_url: item(fetchUrlOptions, fetchUrlTool),
  web_search: item(webSearchOptions, webSearchTool),
  vertex_ai_search: item(vertexAiSearchOptions, (options, { settings }) => vertexAiSearchTool(settings, options)),
  calculator: item(z.strictObject({}), calculatorTool),
  memory: item(memoryOptions, memoryTool),
  skills: item(skillsOptions, (options, { settings }) => skillsTool(settings, options), "folder"),
  expert: item(expertOptions, ({ name, ...options }) => agentTool(name, options), "name"),
  handoff: item(handoffOptions, ({ name, ...options }) => handoffTool(name, options), "name"),
  exit_loop: item(described, exitLoopTool),
};

/** Makes the tools that a YAML expert lists. Throws for the first that is wrong. */
export function yamlTools(choices: ConfigNode[], settings: Settings): ToolSource[] {
  const shell = choices.map(optionsOf).find(({ key }) => SHELLS.includes(key));
  const names = new Set<string>();
  return choices.map((choice) => {
    const source = makeChoice(TOOLS, choice, { settings, shell });
    // A tool that is made at each step has no name yet.
    for (const { name } of typeof source === "function" ? [] : [source].flat().filter((each) => "name" in each)) {
      if (names.has(name)) refuse(choice, `the expert has a tool named "${name}" already`);
      names.add(name);
    }
    return source;
  });
}

function only(tools: Tool[], ...names: string[]): Tool[] {
  return tools.filter(({ name }) => names.includes(name));
}
