import type { AgentFlow } from "../agents/agent-flow.ts";
import { LoopExpert, loopOptions } from "../agents/patterns/loop.ts";
import { patternOptions } from "../agents/patterns/pattern.ts";
import { PlanActReflectExpert, planActReflectOptions } from "../agents/patterns/plan-act-reflect.ts";
import { RagExpert, ragOptions } from "../agents/patterns/rag.ts";
import { ReactExpert } from "../agents/patterns/react.ts";
import { StructuredOutputExpert, structuredOutputOptions } from "../agents/patterns/structured-output.ts";
import { SupervisorExpert, supervisorOptions } from "../agents/patterns/supervisor.ts";
import { SwarmExpert, swarmOptions } from "../agents/patterns/swarm.ts";
import type { Settings } from "../agents/settings.ts";
import type { ConfigNode } from "../config/config-node.ts";
import { folderRetriever, folderRetrieverOptions } from "../toolbox/documents/folder-retriever.ts";
import { type CatalogueItem, item, makeChoice } from "./yaml-catalogue.ts";

/** The class that a YAML expert extends, and the value of its `pattern` field. */
interface Pattern {
  base: abstract new (settings: Settings) => AgentFlow;
  options: object;
}

export const PATTERNS: Record<string, CatalogueItem<Pattern, Settings>> = {
  react: item(patternOptions, (options) => ({ base: ReactExpert, options })),
  plan_act_reflect: item(planActReflectOptions, (options) => ({ base: PlanActReflectExpert, options })),
  structured_output: item(structuredOutputOptions, (options) => ({ base: StructuredOutputExpert, options })),
  supervisor: item(supervisorOptions, (options) => ({ base: SupervisorExpert, options })),
  swarm: item(swarmOptions, (options) => ({ base: SwarmExpert, options })),
  loop: item(loopOptions, (options) => ({ base: LoopExpert, options })),
  // In YAML, the retriever always searches a folder.
  rag: item(ragOptions.omit({ retriever: true }).extend(folderRetrieverOptions.shape), (written, settings) => {
    const { folder, extensions, ...options } = written;
    return { base: RagExpert, options: { ...options, retriever: folderRetriever(settings, { folder, extensions }) } };
  }),
};

export function yamlPattern(choice: ConfigNode, settings: Settings): Pattern {
  return makeChoice(PATTERNS, choice, settings);
}
