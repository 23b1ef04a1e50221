import type { AgentFlow } from "../agents/agent-flow.ts";
import { ExpertSet } from "../agents/expert-set.ts";
import type { Settings } from "../agents/settings.ts";
import { formatProblem } from "../config/problem.ts";
import { admits, type Identity } from "../core/context.ts";
import type { ExpertDetail, ExpertSummary } from "../core/expert.ts";
import type { Gap } from "../core/gap.ts";
import type { Middleware } from "../core/middleware.ts";
import type { Problem } from "../core/problem.ts";
import type { Tool } from "../core/tool.ts";
import type { GraphProgram } from "../graph/graph-program.ts";
import { outlineOf, toMermaid } from "../graph/outline.ts";
import { inTemporaryRun, oneStep } from "../graph/temporary-run.ts";
import { Toolset } from "../tools/toolset.ts";
import { quoted } from "../util/text.ts";
import { type Caller, notFound } from "./access.ts";

export interface ServedExpert {
  expert: AgentFlow;
  program: GraphProgram;
  /** An expert that was given in code has no file. */
  file?: string;
}

/** Looks experts up, and checks who may use them. The loader fills a new directory at each reload. */
export class Directory {
  /** The experts that callers can name. Reading this map checks nobody's access. */
  readonly served = new Map<string, ServedExpert>();
  /** The served experts, and also those that only another expert can reach. */
  readonly reachable: ExpertSet<AgentFlow>;
  /** The middleware that is around every served expert. */
  middleware: readonly Middleware[] = [];
  /** What the loader found wrong. */
  readonly problems: Problem[] = [];

  constructor(
    private readonly settings: Settings,
    configure?: (expert: AgentFlow) => void,
  ) {
    this.reachable = new ExpertSet(settings, configure);
  }

  get names(): string[] {
    return [...this.served.keys()];
  }

  usableBy(caller: Identity): string[] {
    return [...this.served].filter(([, { expert }]) => admits(expert, caller)).map(([name]) => name);
  }

  list(caller: Identity): ExpertSummary[] {
    const open = [...this.served.values()].filter(({ expert }) => admits(expert, caller));
    return open.map(({ expert }) => this.#summarise(expert, caller)).sort((a, b) => a.name.localeCompare(b.name));
  }

  /** Throws the same error for an expert that does not exist as for one that `caller` may not use. */
  find(caller: Identity, name: string): ServedExpert {
    const served = this.served.get(name);
    if (served && admits(served.expert, caller)) return served;
    const error = notFound("expert", name);
    error.message += `; there are ${quoted(this.list(caller).map((expert) => expert.name))}`;
    const broken = this.problems.filter(({ severity, file }) => severity === "error" && file.startsWith("experts/"));
    if (broken.length > 0 && caller.roles.includes("operator"))
      error.message += `. Not loaded: ${broken.map(formatProblem).join("; ")}`;
    throw error;
  }

  async describe(caller: Caller, name: string): Promise<ExpertDetail> {
    const { expert, program } = this.find(caller, name);
    const { value: toolset, gaps } = await toolsOf(expert, program, caller, this.settings.logger);
    const tools = toolset.all.map(describeTool);
    const outline = outlineOf(program.plan.definition);
    return { ...this.#summarise(expert, caller), tools, gaps, graph: toMermaid(outline), outline };
  }

  /** The tools that `owner` gives the caller in a run of `expert`. There are none if they may not use either of the two. */
  async tools(caller: Caller, expert: string, owner: string): Promise<Tool[]> {
    const read = async (): Promise<Toolset> =>
      (await toolsOf(this.reachable.find(owner, caller), this.find(caller, expert).program, caller)).value;
    return read().then(
      ({ all }) => all,
      () => [],
    );
  }

  async toolNames(caller: Caller, expert: string, owner: string): Promise<string[]> {
    return (await this.tools(caller, expert, owner)).map(({ name }) => name);
  }

  #summarise(expert: AgentFlow, caller: Identity): ExpertSummary {
    const { name, description, nickname, role, icon, categories, tag, mcp } = expert;
    const mcpServers = (mcp?.servers ?? []).filter((server) => admits(this.settings.pool?.entry(server) ?? {}, caller));
    return { name, description, nickname, role, icon, categories, tag, mcpServers };
  }
}

/** An expert's tools depend on the run, so they are read in a temporary one that executes none of its graph. */
function toolsOf(
  expert: AgentFlow,
  program: GraphProgram,
  caller: Caller,
  logger?: Settings["logger"],
): Promise<{ value: Toolset; gaps: Gap[] }> {
  const run = { program: oneStep(program), expert: expert.name, caller, logger };
  return inTemporaryRun(run, (ctx) => Toolset.of(expert.getTools, ctx));
}

function describeTool(tool: Tool): ExpertDetail["tools"][number] {
  const { name, description, parameters, kind, server, tags, readOnly = false } = tool;
  const approval = tool.asksApproval ?? (tool.approval ? "sometimes" : "never");
  return { name, description, parameters, kind, server, tags, readOnly, approval };
}
