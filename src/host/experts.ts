import type { AgentFlow } from "../agents/agent-flow.ts";
import { formatProblem } from "../config/problem.ts";
import { admits, type Identity } from "../core/context.ts";
import type { Gap } from "../core/gap.ts";
import type { Tool } from "../core/tool.ts";
import { type GraphOutline, outlineOf, toMermaid } from "../graph/outline.ts";
import { inTemporaryRun, oneStep } from "../graph/temporary-run.ts";
import { Toolset } from "../tools/toolset.ts";
import { quoted } from "../util/text.ts";
import { type Caller, notFound } from "./access.ts";
import type { Served } from "./lineup.ts";
import type { Registry } from "./registry.ts";

export type ExpertSummary = Pick<
  AgentFlow,
  "name" | "description" | "nickname" | "role" | "icon" | "categories" | "tag"
> & {
  mcpServers: readonly string[];
};

export interface ExpertDetail extends ExpertSummary {
  tools: (Pick<Tool, "name" | "description" | "parameters" | "kind" | "server" | "tags" | "readOnly"> & {
    approval: NonNullable<Tool["asksApproval"]>;
  })[];
  /** Why tools may be missing from the list. */
  gaps: Gap[];
  /** A Mermaid flowchart. */
  graph: string;
  /** The same graph as JSON. */
  outline: GraphOutline;
}

/** The experts, as each caller may see them. */
export class Experts {
  constructor(private readonly registry: Registry) {}

  list(caller: Identity): ExpertSummary[] {
    const open = [...this.registry.served.values()].filter(({ expert }) => admits(expert, caller));
    return open.map(({ expert }) => this.#summarise(expert, caller)).sort((a, b) => a.name.localeCompare(b.name));
  }

  find(caller: Identity, name: string): Served {
    const served = this.registry.served.get(name);
    if (served && admits(served.expert, caller)) return served;
    const error = notFound("expert", name);
    error.message += `; there are ${quoted(this.list(caller).map((expert) => expert.name))}`;
    const broken = this.registry.problems.filter(
      ({ severity, file }) => severity === "error" && file.startsWith("experts/"),
    );
    if (broken.length > 0 && caller.roles.includes("operator"))
      error.message += `. Not loaded: ${broken.map(formatProblem).join("; ")}`;
    throw error;
  }

  async describe(caller: Caller, name: string): Promise<ExpertDetail> {
    const { expert, program } = this.find(caller, name);
    const { tools, gaps } = await this.toolsOf(caller, name);
    const outline = outlineOf(program.plan.definition);
    return {
      ...this.#summarise(expert, caller),
      tools: tools.map(
        ({ name, description, parameters, kind, server, tags, readOnly = false, approval, asksApproval }) => ({
          name,
          description,
          parameters,
          kind,
          server,
          tags,
          readOnly,
          approval: asksApproval ?? (approval ? "sometimes" : "never"),
        }),
      ),
      gaps,
      graph: toMermaid(outline),
      outline,
    };
  }

  /** A tool set is a function of a run, so this reads it inside one, in which none of the expert's other code runs. */
  async toolsOf(caller: Caller, name: string): Promise<{ tools: Tool[]; gaps: Gap[] }> {
    const { expert, program } = this.find(caller, name);
    const run = { program: oneStep(program), expert: name, caller };
    const { value, gaps } = await inTemporaryRun(run, (ctx) => Toolset.of(expert.getTools, ctx));
    return { tools: value.all, gaps };
  }

  #summarise(
    { name, description, nickname, role, icon, categories, tag, mcp }: AgentFlow,
    caller: Identity,
  ): ExpertSummary {
    const mcpServers = (mcp?.servers ?? []).filter((server) => admits(this.registry.pool.entry(server) ?? {}, caller));
    return { name, description, nickname, role, icon, categories, tag, mcpServers };
  }
}
