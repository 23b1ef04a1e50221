import { Mutex } from "async-mutex";
import type { AgentFlow, ExpertClass } from "../agents/agent-flow.ts";
import type { Settings } from "../agents/settings.ts";
import type { Modules } from "../config/expert-code.ts";
import { valueAt } from "../config/lenient.ts";
import { resolveModel } from "../config/models.ts";
import { formatProblem, type Problem, problemAt } from "../config/problem.ts";
import type { Project } from "../config/project.ts";
import { about } from "../config/server-entry.ts";
import { LOCAL_IDENTITY } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import type { Middleware } from "../core/middleware.ts";
import type { Model } from "../core/model.ts";
import type { Store } from "../core/store.ts";
import { McpPool, type McpPoolOptions } from "../mcp/pool.ts";
import { getModel } from "../models/get-model.ts";
import { fingerprint } from "../util/json.ts";
import { type Lineup, loadLineup } from "./lineup.ts";

export interface RegistryOptions extends Pick<McpPoolOptions, "wrapTransport"> {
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
      wrapTransport: options.wrapTransport,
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
    const [, lineup] = await Promise.all([this.pool.start(), this.#load(this.project, this.pool)]);
    this.#serve(this.project, lineup);
    this.#logProblems();
  }

  /**
   * Serves the files as they are now; whatever is broken in them stays as it was. Runs at work keep the experts that
   * they have, which are closed once `settled` resolves. Settings, servers and experts all change in one step.
   * If it throws, as it does for a bad `belay.yaml` or `.env`, nothing has changed.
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
        problemAt(read.locate(key.split(".")), `${key} changes only at a restart`, "warning"),
      );
      const project = { ...read, problems: [...read.problems, ...warnings] };
      const retired = this.#lineup;
      const change = this.pool.stage(project.servers);
      const lineup = await this.#load(project, change.pool).catch((error: unknown) => {
        change.discard();
        throw error;
      });
      change.commit();
      this.#serve(project, lineup);
      void settled().then(() => retired?.roster.close(...lineup.roster.all));

      await this.pool.start();
      project.problems.push(...this.#serversThatFailed(before));
      this.#logProblems();
      return this.problems;
    });
  }

  async close(): Promise<void> {
    await this.#lineup?.roster.close();
    await this.pool.close();
  }

  #load(project: Project, pool: McpPool): Promise<Lineup> {
    const { experts: given = [], middleware = [], modules, store } = this.options;
    const services = { memory: store.memory, stepLimit: project.config.limits.steps };
    const settings = this.#settingsOf(project, pool);
    return loadLineup({ project, settings, given, modules, middleware, services, previous: this.#lineup });
  }

  #serve(project: Project, lineup: Lineup): void {
    lineup.overrides.commit();
    this.project = project;
    this.#lineup = lineup;
  }

  #logProblems(): void {
    for (const problem of this.problems)
      this.options.logger[problem.severity === "error" ? "error" : "warn"]({}, formatProblem(problem));
  }

  /** The servers that were added or edited since `before`, and are down. One at an address may yet come up by itself. */
  #serversThatFailed(before: Project): Problem[] {
    const { definitions, servers, problems } = this.project;
    return [...definitions.values()].flatMap(({ name, place, entry }) => {
      const isReported = problems.some(({ server, severity }) => server === name && severity === "error");
      if (isReported || fingerprint(servers[name]) === fingerprint(before.servers[name])) return [];
      const caller = { ...LOCAL_IDENTITY, tenant: entry.tenants?.[0] ?? "", roles: entry.roles ?? [] };
      const { state, reason = "is down" } = this.pool.snapshot(caller).find((server) => server.name === name) ?? {};
      return state === "down" ? [about(name, problemAt(place, reason, entry.command ? "error" : "warning"))] : [];
    });
  }

  #settingsOf({ config, env, dir }: Project, pool: McpPool): Settings {
    const { model, logger } = this.options;
    const made = new Map<string, Model>(model && [["default", model]]);
    const models = (name = "default"): Model => {
      const named = made.get(name) ?? getModel(resolveModel(config, env, name));
      made.set(name, named);
      return named;
    };
    const embedding = config.models.embedding && resolveModel(config, env, "embedding");
    return { ...resolveModel(config, env), models, embedding, pool, logger, dir, env };
  }
}
