import { z } from "zod";
import type { RunContext } from "../core/context.ts";
import { GRAPHS, type Subgraph } from "../core/ports.ts";
import { EXIT_LOOP } from "../core/state.ts";
import type { Tool, ToolFactory } from "../core/tool.ts";
import { type CompiledSchema, compileSchema } from "../util/schema.ts";
import { type ExpertRef, referringTo } from "./agent-flow.ts";
import { expertsOf, usableExpert } from "./find-expert.ts";

const noArguments = compileSchema(z.object({}));

/**
 * Makes the tool `transfer_to_<name>`. It hands the conversation to another expert, who sees all of it and answers the
 * user. If this graph, or one around it, has a node of that name, the run goes there instead.
 */
export function handoffTool(expert: ExpertRef, options: { description?: string } = {}): ToolFactory {
  return referringTo([expert], (ctx: RunContext) =>
    targetsOf([expert], ctx).map(({ name, description }) => {
      const about = options.description ?? `Hands the conversation over to ${name}. ${description}`.trim();
      return jumpTool(`transfer_to_${name}`, about, noArguments, () => name);
    }),
  );
}

/** Makes the tool `transfer_to_agent`. It works as `handoffTool` does, but its argument names any of `experts`. */
export function transferTool(experts: readonly ExpertRef[]): ToolFactory {
  return referringTo(experts, (ctx: RunContext) => {
    const targets = targetsOf(experts, ctx);
    if (targets.length === 0) return [];
    const schema = z.object({ agent_name: z.enum(targets.map(({ name }) => name)) });
    const choices = targets.map(({ name, description }) => `- ${name}${description && `: ${description}`}`);
    const about = ["Hands the conversation over to one of:", ...choices].join("\n");
    return jumpTool("transfer_to_agent", about, compileSchema(schema), (args) => schema.parse(args).agent_name);
  });
}

/** Makes the tool `exit_loop`. It goes to the nearest node of that name, in this graph or one around it, or ends the run. */
export function exitLoopTool(options: { description?: string } = {}): Tool {
  const { description = "Ends the loop. Call it once the work is done and needs no further round." } = options;
  return jumpTool(EXIT_LOOP, description, noArguments, () => EXIT_LOOP);
}

/** Makes an expert a node of another's graph. It sees that graph's messages, and adds its own to them. */
export function expertNode(expert: ExpertRef): Subgraph {
  return {
    async enter(entry, ctx) {
      const found = expertsOf(ctx).find(expert, ctx);
      return (await found.program()).enter({ ...entry, expert: found.name }, ctx);
    },
  };
}

/** Returns the experts that this caller can be handed to. A name that no expert has may be that of a node. */
function targetsOf(refs: readonly ExpertRef[], ctx: RunContext): { name: string; description: string }[] {
  return refs.flatMap((ref) => {
    const isNode = typeof ref === "string" && !expertsOf(ctx).lookUp(ref) && GRAPHS.of(ctx).hasNode(ref);
    return isNode ? { name: ref, description: "" } : (usableExpert(ref, "take over", ctx) ?? []);
  });
}

/** Makes a tool that sends the run to the node or expert that `targetOf` names. */
function jumpTool(
  name: string,
  description: string,
  schema: CompiledSchema,
  targetOf: (args: unknown) => string,
): Tool {
  const call: Tool["call"] = async (args) => {
    const node = targetOf(args);
    const text = name === EXIT_LOOP ? "The loop has ended." : `Handing over to ${node}.`;
    return { text, jump: { to: [{ node }], escalate: true } };
  };
  const { json: parameters, check: parse } = schema;
  const harmless = { safe: true, isInternal: true, staysInRun: true, changesNothing: () => true };
  return { kind: "local", name, description, parameters, parse, ...harmless, call };
}
