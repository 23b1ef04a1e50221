import type { z } from "zod";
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

type Base = abstract new (settings: Settings) => AgentFlow;

/** The class to extend, and its options. */
type Shape = [base: Base, pattern?: object];

/** But for `rag`, whose settings load the toolbox. */
const PATTERNS: [name: string, base: Base, options: z.ZodObject][] = [
  ["react", ReactExpert, patternOptions],
  ["plan_act_reflect", PlanActReflectExpert, planActReflectOptions],
  ["structured_output", StructuredOutputExpert, structuredOutputOptions],
  ["supervisor", SupervisorExpert, supervisorOptions],
  ["swarm", SwarmExpert, swarmOptions],
  ["loop", LoopExpert, loopOptions],
];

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

/** What may follow each pattern's name, for editors. */
export async function patternSettings(): Promise<Record<string, z.ZodType>> {
  const { schema: rag } = await folderRag();
  return { ...Object.fromEntries(PATTERNS.map(([name, , options]) => [name, options])), rag };
}

function patterns(settings: Settings): Record<string, (choice: Choice) => Shape | Promise<Shape>> {
  return {
    ...Object.fromEntries(
      PATTERNS.map(([name, base, options]) => [name, (choice: Choice): Shape => [base, choice.read(options)]]),
    ),
    rag: async (choice) => (await folderRag()).make(choice, settings),
  };
}

/** In YAML, the retriever is always that of a folder. */
async function folderRag(): Promise<{ schema: z.ZodType; make(choice: Choice, settings: Settings): Shape }> {
  const { folderRetriever, folderRetrieverOptions } = await import("../toolbox/documents/folder-retriever.ts");
  const schema = ragOptions.omit({ retriever: true }).extend(folderRetrieverOptions.shape);
  return {
    schema,
    make(choice, settings) {
      const { folder, extensions, ...options } = choice.read(schema);
      return [RagExpert, { ...options, retriever: folderRetriever(settings, { folder, extensions }) }];
    },
  };
}
