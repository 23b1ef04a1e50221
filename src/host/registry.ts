import { Mutex } from "async-mutex";
import type { AgentFlow, ExpertClass } from "../agents/agent-flow.ts";
import type { Settings } from "../agents/settings.ts";
import type { Modules } from "../config/expert-code.ts";
import { valueAt } from "../config/lenient.ts";
import { resolveModel } from "../config/models.ts";
import { formatProblem, type Problem, problemAt } from "../config/problem.ts";
import type { Project } from "../config/project.ts";
import { BelayError } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import type { Middleware } from "../core/middleware.ts";
import type { Model } from "../core/model.ts";
import type { Store } from "../core/store.ts";
import { McpPool, type McpPoolOptions } from "../mcp/pool.ts";
import { getModel } from "../models/get-model.ts";
import { type Lineup, loadLineup } from "./lineup.ts";

export interface RegistryOptions extends Pick<McpPoolOptions, "wrapWire"> {
  /** As it was read at start. */
  project: Project;
  /** Reads it again. */
  readProject(): Promise<Project>;
  store: Store;
  logger: Logger;
  /** What `import "belay"` and the like give an expert's file. */
  modules: Modules;
  experts?: readonly (ExpertClass | AgentFlow)[];
  /** Takes the place of the configured default model. */
  model?: Model;
  /** Around every expert's own. */
  middleware?: readonly Middleware[];
}

/** These are read once, as the process starts. */
const NEED_A_RESTART = [
  "host",
  "port",
  "database",
  "temporal",
  "secretKey",
  "logLevel",
  "limits.mcpMessageBytes",
  "limits.mcpConnections",
  "limits.mcpIdleMs",
];

/** The project as it is being served: its settings, its MCP connections and its experts. */
export class Registry {
  project: Project;
  readonly pool: McpPool;
  #lineup: Lineup | undefined;
  readonly #reloading = new Mutex();

  constructor(private readonly options: RegistryOptions) {
    const { project, store, logger } = options;
    const {
      mcpConnections: maxConnections,
      mcpIdleMs: idleMs,
      mcpMessageBytes: maxMessageBytes,
    } = project.config.limits;
    this.project = project;
    this.pool = new McpPool({
      servers: project.servers,
      logger,
      limits: { maxConnections, idleMs, maxMessageBytes },
      wrapWire: options.wrapWire,
      builtin: async ({ builtin = "system", env = {} }) =>
        (await import("../ops/index.ts")).createOpsServer(builtin, { env, kpi: store.kpi }),
    });
  }

  get served(): Lineup["served"] {
    return this.#lineup?.served ?? new Map();
  }

  /** What was wrong in the files that are being served. */
  get problems(): Problem[] {
    return [...this.project.problems, ...(this.#lineup?.problems ?? [])];
  }

  async start(): Promise<void> {
    await Promise.all([this.pool.start(), this.#serve(this.project)]);
  }

  /**
   * Serves the files as they are now; whatever is broken in them stays as it was. Runs at work keep the experts that
   * they have, which are closed once `settled` resolves. Throws, and changes nothing, for a bad `belay.yaml` or `.env`.
   */
  reload(settled: () => Promise<void>): Promise<Problem[]> {
    return this.#reloading.runExclusive(async () => {
      const before = this.project;
      const read = (await this.options.readProject()).succeeding(before);
      if (before.config.auth && !read.config.auth) {
        throw new BelayError(
          "invalid_config",
          "belay.yaml no longer has auth; authentication is only turned off by a restart",
        );
      }
      const setting = ({ config }: Project, key: string): string => JSON.stringify(valueAt(config, key.split(".")));
      const late = NEED_A_RESTART.filter((key) => setting(read, key) !== setting(this.options.project, key));
      const warnings = late.map((key) =>
        problemAt({ file: "belay.yaml" }, `${key} changes only at a restart`, "warning"),
      );
      const project = { ...read, problems: [...read.problems, ...warnings] };
      const retired = this.#lineup;
      await this.pool.reconfigure(project.servers);
      const { roster } = await this.#serve(project);
      void settled().then(() => retired?.roster.close(...roster.all));
      return this.problems;
    });
  }

  async close(): Promise<void> {
    await this.#lineup?.roster.close();
    await this.pool.close();
  }

  async #serve(project: Project): Promise<Lineup> {
    const { experts: given = [], middleware = [], modules, store, logger } = this.options;
    const services = { memory: store.memory, stepLimit: project.config.limits.steps };
    const settings = this.#settingsOf(project);
    const lineup = await loadLineup({
      project,
      settings,
      given,
      modules,
      middleware,
      services,
      previous: this.#lineup,
    });
    this.project = project;
    this.#lineup = lineup;
    for (const problem of this.problems)
      logger[problem.severity === "error" ? "error" : "warn"]({}, formatProblem(problem));
    return lineup;
  }

  #settingsOf({ config, env, dir }: Project): Settings {
    const { model, logger } = this.options;
    const made = new Map<string, Model>(model && [["default", model]]);
    const models = (name = "default"): Model => {
      const named = made.get(name) ?? getModel(resolveModel(config, env, name));
      made.set(name, named);
      return named;
    };
    const embedding = config.models.embedding && resolveModel(config, env, "embedding");
    return { ...resolveModel(config, env), models, embedding, pool: this.pool, logger, dir, env };
  }
}
