import { AgentFlow } from "../agents/agent-flow.ts";
import type { Settings } from "../agents/settings.ts";
import type { LoadedExpert } from "../config/expert-file.ts";
import { MCPRuntime } from "../mcp/runtime.ts";

type YamlFile = Extract<LoadedExpert, { kind: "yaml" }>;

class PlainExpert extends AgentFlow {
  name = "";
  description = "";

  prompt(): string {
    return "";
  }
}

/** The expert that a YAML file describes. */
export async function yamlExpert({ definition }: YamlFile, settings: Settings): Promise<AgentFlow> {
  const { prompt, mcpServers, tools: _tools, pattern: _pattern, ...profile } = definition;
  const expert = Object.assign(new PlainExpert(settings), profile, { prompt: () => prompt });
  if (mcpServers) expert.mcp = new MCPRuntime(settings, { servers: mcpServers });
  return expert;
}
