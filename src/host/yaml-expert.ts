import { AgentFlow } from "../agents/agent-flow.ts";
import { LoopExpert, loopOptions } from "../agents/patterns/loop.ts";
import { patternOptions } from "../agents/patterns/pattern.ts";
import { PlanActReflectExpert, planActReflectOptions } from "../agents/patterns/plan-act-reflect.ts";
import { RagExpert, ragOptions } from "../agents/patterns/rag.ts";
import { ReactExpert } from "../agents/patterns/react.ts";
import { StructuredOutputExpert, structuredOutputOptions } from "../agents/patterns/structured-output.ts";
import { SupervisorExpert, supervisorOptions } from "../agents/patterns/supervisor.ts";
import { SwarmExpert, swarmOptions } from "../agents/patterns/swarm.ts";
import type { Settings } from "../agents/settings.ts";
import type { LoadedExpert } from "../config/expert-file.ts";
import { MCPRuntime } from "../mcp/runtime.ts";
import { Choice } from "./yaml-choice.ts";

type YamlFile = Extract<LoadedExpert, { kind: "yaml" }>;

/** The class to extend, and its options. */
type Shape = [base: abstract new (settings: Settings) => AgentFlow, pattern?: object];

/** The expert that a YAML file describes. */
export async function yamlExpert({ definition, locate }: YamlFile, settings: Settings): Promise<AgentFlow> {
  const { prompt, mcpServers, tools = [], pattern: chosen, ...profile } = definition;
  const [Base, pattern]: Shape = chosen
    ? await new Choice(chosen, ["pattern"], locate).make(patterns(settings))
    : [AgentFlow];

  class YamlExpert extends Base {
    name = "";
    description = "";

    prompt(): string {
      return prompt;
    }
  }

  const expert = Object.assign(new YamlExpert(settings), profile, pattern && { pattern });
  if (mcpServers) expert.mcp = new MCPRuntime(settings, { servers: mcpServers });
  if (tools.length > 0) {
    const { yamlTools } = await import("./yaml-tools.ts");
    expert.tools = await yamlTools(
      tools.map((tool, index) => new Choice(tool, ["tools", index], locate)),
      settings,
    );
  }
  return expert;
}

function patterns(settings: Settings): Record<string, (choice: Choice) => Shape | Promise<Shape>> {
  return {
    react: (choice) => [ReactExpert, choice.read(patternOptions)],
    async rag(choice) {
      const { folderRetriever, folderRetrieverOptions } = await import("../toolbox/documents/folder-retriever.ts");
      const { folder, extensions, ...options } = choice.read(
        ragOptions.omit({ retriever: true }).extend(folderRetrieverOptions.shape),
      );
      return [RagExpert, { ...options, retriever: folderRetriever(settings, { folder, extensions }) }];
    },
    plan_act_reflect: (choice) => [PlanActReflectExpert, choice.read(planActReflectOptions)],
    structured_output: (choice) => [StructuredOutputExpert, choice.read(structuredOutputOptions)],
    supervisor: (choice) => [SupervisorExpert, choice.read(supervisorOptions)],
    swarm: (choice) => [SwarmExpert, choice.read(swarmOptions)],
    loop: (choice) => [LoopExpert, choice.read(loopOptions)],
  };
}
