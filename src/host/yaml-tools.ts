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
import type { Choice } from "./yaml-choice.ts";

type Catalogue = Record<string, (choice: Choice) => ToolSource>;

const SHELLS = ["shell", "shell_exec", "shell_exec_background"];

const described = z.strictObject({ description: word.optional() });
const handoffOptions = described.extend({ name: word });
const expertOptions = handoffOptions.extend({ maxDepth: z.int().min(1).optional() });

const commandOptions = z.strictObject({
  name: z.string().regex(TOOL_NAME),
  description: word,
  command: z.union([word, z.array(z.string()).min(1)]),
  schema: z.record(z.string(), z.unknown()).optional(),
  readOnly: z.boolean().optional(),
  safe: z.boolean().optional(),
  approval: approvalOption.optional(),
  shell: policyOptions.optional(),
});

/** The tools that a YAML expert lists. Throws for the first that is wrong. */
export async function yamlTools(choices: readonly Choice[], settings: Settings): Promise<ToolSource[]> {
  const catalogue = catalogueFor(choices, settings);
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

function catalogueFor(choices: readonly Choice[], settings: Settings): Catalogue {
  const only = (tools: Tool[], ...names: string[]): Tool[] => tools.filter(({ name }) => names.includes(name));
  // To name a tool that writes is to allow it.
  const oneFileTool = (choice: Choice): Tool[] =>
    only(fileTools(settings, { ...choice.read(fileOptions.omit({ write: true })), write: true }), choice.name);
  const shell = (choice: Choice): Tool[] => shellTools(settings, choice.read(shellOptions));
  return {
    files: (choice) => fileTools(settings, choice.read(fileOptions)),
    ...Object.fromEntries(
      ["ls", "read_file", "glob", "grep", "write_file", "edit_file", "mkdir"].map((name) => [name, oneFileTool]),
    ),
    shell,
    shell_exec: (choice) => only(shell(choice), "shell_exec"),
    shell_exec_background: (choice) => only(shell(choice), "shell_exec_background", "shell_job"),
    command(choice) {
      const { shell: own, ...command } = choice.read(commandOptions);
      const policy = own ?? choices.find(({ name }) => SHELLS.includes(name))?.read(shellOptions);
      return defineCommand({ ...command, shell: policy }, settings);
    },
    fetch_url: (choice) => fetchUrlTool(choice.read(fetchUrlOptions)),
    web_search: (choice) => webSearchTool(choice.read(webSearchOptions)),
    vertex_ai_search: (choice) => vertexAiSearchTool(settings, choice.read(vertexAiSearchOptions)),
    calculator(choice) {
      choice.read(z.strictObject({}));
      return calculatorTool();
    },
    memory: (choice) => memoryTool(choice.read(memoryOptions)),
    skills: (choice) => skillsTool(settings, choice.read(skillsOptions, "folder")),
    expert(choice) {
      const { name, ...options } = choice.read(expertOptions, "name");
      return agentTool(name, options);
    },
    handoff(choice) {
      const { name, ...options } = choice.read(handoffOptions, "name");
      return handoffTool(name, options);
    },
    exit_loop: (choice) => exitLoopTool(choice.read(described)),
  };
}
