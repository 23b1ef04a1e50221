import type { RunContext } from "../core/context.ts";
import { START, toolsCondition } from "../core/control.ts";
import { BelayError } from "../core/errors.ts";
import type { Message } from "../core/message.ts";
import type { Middleware } from "../core/middleware.ts";
import type { Model } from "../core/model.ts";
import type { Store } from "../core/store.ts";
import type { RefreshRequest, ToolSource } from "../core/tool.ts";
import { list, value } from "../graph/channels.ts";
import { CompiledGraph } from "../graph/compiled-graph.ts";
import type { GraphProgram } from "../graph/graph-program.ts";
import { StateGraph } from "../graph/state-graph.ts";
import type { MCPRuntime } from "../mcp/runtime.ts";
import { getModel } from "../models/get-model.ts";
import { type ModelSettings, modelSettingsFromEnv, modelSettingsSchema } from "../models/settings.ts";
import { makeResilientToolsNode } from "../tools/tools-node.ts";
import { checkTools } from "../tools/toolset.ts";
import { refuseUnknownKeys } from "../util/suggest.ts";
import { noteConstruction } from "./class-origin.ts";
import { ExpertSet } from "./expert-set.ts";
import { makeReasonerNode, type Prompt, type Reasoner } from "./reasoner.ts";
import { OTHER_SETTINGS, type Settings } from "./settings.ts";

export type ExpertClass = new (settings: Settings) => AgentFlow;

/** An expert, its class, or the name that it is registered under. */
export type ExpertRef = string | ExpertClass | AgentFlow;

/** What `build` returns: any compiled graph whose state has `messages`. */
export type ExpertGraph = Pick<CompiledGraph, "program">;

/** The state of an ordinary expert's graph. */
export const EXPERT_STATE = { messages: list<Message>(), output: value<unknown>() };

const references = new WeakMap<object, readonly ExpertRef[]>();

/** Records that a tool or a pattern refers to `experts`, for `AgentFlow.referencedExperts`. */
export function referringTo<Source extends object>(experts: readonly ExpertRef[], source: Source): Source {
  references.set(source, experts);
  return source;
}

/** An expert. One instance serves every user, so it holds nothing about a run: that is all in `ctx`. */
export abstract class AgentFlow {
  /** Its name in URLs and tool names: up to 48 letters, digits, `_` or `-`. */
  abstract name: string;
  /** Shown to people, and to the models of experts that can call on it. */
  abstract description: string;
  nickname?: string;
  /** Its job title. */
  role?: string;
  icon?: string;
  categories: readonly string[] = [];
  tag?: string;
  /** Only these tenants, and only callers with one of these roles, may use it. */
  tenants?: readonly string[];
  roles?: readonly string[];
  /** A name under `models` in `belay.yaml`, a model id, settings, or a model. The default one if not given. */
  model?: string | ModelSettings | Model;
  mcp?: MCPRuntime;
  tools: readonly ToolSource[] = [];
  middleware: readonly Middleware[] = [];
  #model: Model | undefined;
  #program: Promise<GraphProgram> | undefined;
  #experts: ExpertSet<AgentFlow> | undefined;

  constructor(readonly settings: Settings = modelSettingsFromEnv(process.env)) {
    noteConstruction(this);
  }

  /** Called at each step. Belay adds today's date, and any gaps. */
  abstract prompt(ctx: RunContext): string | Promise<string>;

  /** Its MCP tools and its own. */
  readonly getTools = (): ToolSource => [this.mcp?.getTools ?? [], this.tools];

  /** The reasoner and tools loop. Override it to build another graph from the same parts. */
  build(): ExpertGraph | Promise<ExpertGraph> {
    return new StateGraph(EXPERT_STATE)
      .addNode("reasoner", this.reasoner())
      .addNode("tools", this.toolsNode())
      .addEdge(START, "reasoner")
      .addConditionalEdges("reasoner", toolsCondition)
      .addEdge("tools", "reasoner")
      .compile();
  }

  /** Returns the expert as a graph that can be invoked or streamed without a service. */
  async compile(
    options: { store?: Store; middleware?: readonly Middleware[]; experts?: readonly (ExpertClass | AgentFlow)[] } = {},
  ): Promise<CompiledGraph<typeof EXPERT_STATE>> {
    this.#experts ??= new ExpertSet(this.settings);
    for (const expert of [this, ...(options.experts ?? [])]) this.#experts.add(expert);
    const { store, middleware = [] } = options;
    const services = { experts: this.#experts, memory: store?.memory, env: this.settings.env };
    const program = (await this.program()).within(middleware, services);
    return new CompiledGraph(program, { name: this.name, store, logger: this.settings.logger });
  }

  /** @internal Returns the experts that its tools can call or hand over to, and the members of its pattern. */
  referencedExperts(): ExpertRef[] {
    const within = (source: object): ExpertRef[] => [
      ...(references.get(source) ?? []),
      ...(Array.isArray(source) ? source.flatMap(within) : []),
    ];
    return within([this.tools, this]);
  }

  /** @internal Returns the graph from `build`, inside the expert's middleware. It is built again only after a failure. */
  program(): Promise<GraphProgram> {
    this.#program ??= this.#prepare().catch((error: unknown) => {
      this.#program = undefined;
      throw error;
    });
    return this.#program;
  }

  /** Override it to release what the expert holds. It is called at shutdown, and after a reload has replaced it. */
  async close(): Promise<void> {
    const experts = this.#experts;
    this.#experts = undefined;
    await experts?.close(this);
    await this.mcp?.close();
  }

  /** The model that `model` names. */
  protected getModel(): Model {
    const { model, settings } = this;
    if (typeof model === "object")
      this.#model ??= "stream" in model ? model : modelFrom(model, `the model of "${this.name}"`);
    else this.#model ??= settings.models?.(model) ?? getModel({ ...settings, model: model ?? settings.model });
    return this.#model;
  }

  /** A node that asks the expert's model, with its prompt and its tools unless others are given. */
  protected reasoner(tools: ToolSource = this.getTools, prompt: Prompt = (ctx) => this.prompt(ctx)): Reasoner {
    return makeReasonerNode({ model: this.getModel(), prompt, tools });
  }

  /** A node that runs the calls that the reasoner asked for. */
  protected toolsNode(tools: ToolSource = this.getTools): ReturnType<typeof makeResilientToolsNode> {
    return makeResilientToolsNode({
      getTools: tools,
      refresh: async (request: RefreshRequest) => this.mcp?.refresh(request),
    });
  }

  async #prepare(): Promise<GraphProgram> {
    if ("mcpServers" in this) {
      throw new BelayError(
        "invalid_expert",
        "mcpServers is for YAML; a class takes mcp = new MCPRuntime(this.settings, { servers })",
      );
    }
    checkTools(this.tools);
    await this.mcp?.init();
    const { program } = (await this.build()) ?? {};
    if (!program) throw new BelayError("invalid_expert", `build() of "${this.name}" must return a compiled graph`);
    if (!("messages" in program.plan.schema.pick({ messages: [] }))) {
      throw new BelayError("invalid_expert", `the state of "${this.name}" needs the key "messages: list<Message>()"`);
    }
    return program.within(this.middleware, {});
  }
}

/** Refuses a misspelt key, which `getModel` would ignore. The keys of `Settings` pass, so that it can be spread in. */
function modelFrom(settings: ModelSettings, owner: string): Model {
  refuseUnknownKeys(settings, [...Object.keys(modelSettingsSchema.shape), ...OTHER_SETTINGS], owner, "invalid_expert");
  return getModel(settings);
}
