import { AgentFlow } from "../agents/agent-flow.ts";
import type { Settings } from "../agents/settings.ts";
import { ConfigNode } from "../config/config-node.ts";
import type { YamlExpertFile } from "../config/expert-file.ts";
import type { Middleware } from "../core/middleware.ts";
import { MCPRuntime } from "../mcp/runtime.ts";

/** Builds the expert that a YAML file describes. The toolbox is large, so it is imported only if the file needs it. */
export async function yamlExpert(
  { definition, locate }: YamlExpertFile,
  settings: Settings,
  middleware: readonly Middleware[],
): Promise<AgentFlow> {
  const { prompt, mcpServers, tools = [], pattern, middleware: _listed, ...profile } = definition;
  const root = new ConfigNode(definition, locate);
  const chosen = pattern ? (await import("./yaml-patterns.ts")).yamlPattern(root.get("pattern"), settings) : undefined;

  class YamlExpert extends (chosen?.base ?? AgentFlow) {
    name = "";
    description = "";

    prompt(): string {
      return prompt;
    }
  }

  const expert = Object.assign(
    new YamlExpert(settings),
    profile,
    { middleware },
    chosen && { pattern: chosen.options },
  );
  if (mcpServers) expert.mcp = new MCPRuntime(settings, { servers: mcpServers });
  if (tools.length > 0)
    expert.tools = (await import("./yaml-tools.ts")).yamlTools(root.get("tools").children, settings);
  return expert;
}
