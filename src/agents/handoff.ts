import { z } from "zod";
import { admits, type RunContext } from "../core/context.ts";
import { GRAPHS, type Subgraph } from "../core/ports.ts";
import { EXIT_LOOP } from "../core/state.ts";
import type { Tool, ToolFactory, ToolResult } from "../core/tool.ts";
import { type CompiledSchema, compileSchema } from "../util/schema.ts";
import { type ExpertRef, leadingTo, missingExpert, Roster } from "./roster.ts";

interface Target {
  name: string;
  description: string;
}

const noArguments = compileSchema(z.object({}));

/** A name that is no expert's may be that of a node. */
function targetsOf(refs: readonly ExpertRef[], ctx: RunContext): Target[] {
  return refs.flatMap((ref): Target[] => {
    const expert = Roster.of(ctx).lookUp(ref);
    if (expert) return admits(expert, ctx) ? [expert] : [];
    if (GRAPHS.of(ctx).hasNode(String(ref))) return [{ name: String(ref), description: "" }];
    ctx.reportGap(missingExpert(ref, "take over"));
    return [];
  });
}

function steering(
  name: string,
  description: string,
  schema: CompiledSchema,
  result: (args: unknown) => ToolResult,
): Tool {
  return {
    kind: "local",
    name,
    description,
    parameters: schema.json,
    parse: schema.check,
    safe: true,
    call: async (args) => result(args),
  };
}

function jumpTo(node: string, text: string): ToolResult {
  return { text, jump: { to: [{ node }], escalate: true } };
}

/**
 * `transfer_to_<name>`: hands the conversation to another expert, who sees all of it and answers the user. If this
 * graph, or one around it, has a node of that name, the run goes there instead.
 */
export function handoffTool(expert: ExpertRef, options: { description?: string } = {}): ToolFactory {
  return leadingTo([expert], (ctx: RunContext) =>
    targetsOf([expert], ctx).map(({ name, description }) =>
      steering(
        `transfer_to_${name}`,
        options.description ?? `Hands the conversation over to ${name}. ${description}`.trim(),
        noArguments,
        () => jumpTo(name, `Handing over to ${name}.`),
      ),
    ),
  );
}

/** `transfer_to_agent`: as `handoffTool`, but one tool that names any of `experts`. */
export function transferTool(experts: readonly ExpertRef[]): ToolFactory {
  return leadingTo(experts, (ctx: RunContext) => {
    const targets = targetsOf(experts, ctx);
    if (targets.length === 0) return [];
    const schema = z.object({ agent_name: z.enum(targets.map(({ name }) => name)) });
    const choices = targets.map(({ name, description }) => `- ${name}${description && `: ${description}`}`);
    return steering(
      "transfer_to_agent",
      ["Hands the conversation over to one of:", ...choices].join("\n"),
      compileSchema(schema),
      (args) => {
        const { agent_name: name } = schema.parse(args);
        return jumpTo(name, `Handing over to ${name}.`);
      },
    );
  });
}

/** `exit_loop`: goes to the nearest node named `exit_loop`, in this graph or one around it. With none, the run ends. */
export function exitLoopTool(options: { description?: string } = {}): Tool {
  const { description = "Ends the loop. Call it once the work is done and needs no further round." } = options;
  return steering(EXIT_LOOP, description, noArguments, () => jumpTo(EXIT_LOOP, "The loop has ended."));
}

/** An expert as a node of another's graph. It sees that graph's messages, and adds its own to them. */
export function expertNode(expert: ExpertRef): Subgraph {
  return {
    async enter(entry, ctx) {
      const found = Roster.of(ctx).find(expert, ctx);
      return (await found.program()).enter({ ...entry, expert: found.name }, ctx);
    },
  };
}
