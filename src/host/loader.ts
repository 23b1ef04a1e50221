import { dirname, parse } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { AgentFlow, type ExpertClass } from "../agents/agent-flow.ts";
import { haveSameSource } from "../agents/class-origin.ts";
import type { Settings } from "../agents/settings.ts";
import { ConfigNode } from "../config/config-node.ts";
import type { Modules } from "../config/expert-code.ts";
import { listedMiddleware, loadExpertFile, type PlaceFinder, type YamlExpertFile } from "../config/expert-file.ts";
import { displayName } from "../config/folders.ts";
import { locateError } from "../config/locate-error.ts";
import { resolveModel } from "../config/models.ts";
import { ConfigError, errorAt, type Locator, warningAt } from "../config/problem.ts";
import type { Project } from "../config/project.ts";
import { BelayError } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import type { Middleware } from "../core/middleware.ts";
import type { Model } from "../core/model.ts";
import type { Problem } from "../core/problem.ts";
import type { Budgets } from "../core/spend.ts";
import type { Store } from "../core/store.ts";
import type { McpPool } from "../mcp/pool.ts";
import { getModel } from "../models/get-model.ts";
import { closest, fold } from "../util/suggest.ts";
import { Directory } from "./directory.ts";
import { atUnknownName, likelyMistakes, triggersWithoutExpert, unmatchedOverride } from "./expert-checks.ts";
import { Overrides } from "./overrides.ts";
import { yamlExpert } from "./yaml-expert.ts";
import type { YamlMiddleware } from "./yaml-middleware.ts";

const EXPERT_NAME = /^[a-zA-Z0-9_-]{1,48}$/;
const IN_CODE: PlaceFinder = () => ({ file: "code" });

/** The entries under `middleware` in the file that each YAML expert was built from. */
const listedBy = new WeakMap<AgentFlow, string[]>();

/** What the loader needs besides the project. It stays the same at every reload. */
export interface LoaderOptions {
  store: Store;
  logger: Logger;
  /** What `import "belay"` and the like give an expert's file. */
  modules: Modules;
  /** Experts that were given in code. */
  experts?: readonly (ExpertClass | AgentFlow)[];
  /** Takes the place of the configured default model. */
  model?: Model;
  /** Makes `model` take the place of the models that experts name, too. */
  replacesAllModels?: boolean;
  /** Runs around the middleware of `belay.yaml`, which runs around each expert's own. */
  middleware?: readonly Middleware[];
}

/** One file of `experts/`, after an attempt to load it. It has either an `expert` or an `error`. */
interface FileResult {
  path: string;
  /** A broken file still claims a name. Otherwise a stray copy of it would be served in its place. */
  name: string;
  expert?: AgentFlow;
  error?: unknown;
  /** The expert that this file was serving before the reload. */
  previous?: AgentFlow;
}

/** Builds the experts of a project into a new directory. Nothing that is in use changes before `commit`. */
export class ExpertLoader {
  readonly #settings: Settings;
  readonly #overrides: Overrides;
  readonly #directory: Directory;
  /** The experts that this loader has built, each with the way to find lines in its file. */
  readonly #built = new Map<AgentFlow, PlaceFinder>();
  #yamlMiddleware: Promise<YamlMiddleware> | undefined;

  /** An expert of the `previous` directory stands in for a file that no longer loads. */
  constructor(
    private readonly options: LoaderOptions,
    private readonly project: Project,
    pool: McpPool,
    private readonly previous: Directory,
  ) {
    this.#settings = settingsFor(project, pool, options);
    this.#overrides = new Overrides(project.config.experts);
    this.#directory = new Directory(this.#settings, (expert) => this.#overrides.apply(expert));
  }

  /**
   * A file that fails becomes one of the directory's problems. This throws, and closes what it had built, if an expert
   * that was given in code fails, or if `belay.yaml` has wrong middleware or a restriction that names no expert.
   */
  async load(): Promise<void> {
    const { experts: given = [], middleware = [] } = this.options;
    const { config, locate } = this.project;
    this.#directory.middleware = [...middleware, ...(await this.#middlewareOf(config.middleware, locate))];
    const inCode = given.map((source) => this.#build(source, IN_CODE));
    const reading = Promise.all(this.project.expertFiles.map((path) => this.#read(path)));
    const [read] = await Promise.all([reading, Promise.allSettled(inCode)]);
    const files = read.filter((file) => file !== undefined);
    try {
      for (const expert of await Promise.all(inCode)) await this.#serve(expert);
      for (const file of files) await this.#serveFile(file, files);
      this.#checkOverrides(files);
      for (const expert of this.#directory.reachable.all) this.#checkExpert(expert);
      this.#directory.problems.push(...triggersWithoutExpert(this.project, this.#directory));
      if (this.#budgets) {
        const { unpricedModels } = await import("./unpriced-models.ts");
        this.#directory.problems.push(
          ...unpricedModels(this.#directory.reachable.all, this.project, this.options.model),
        );
      }
    } catch (error) {
      const inUse = [...given, ...this.previous.reachable.all];
      const unused = this.#all.filter((expert) => !inUse.includes(expert));
      await Promise.allSettled(unused.map(async (expert) => expert.close()));
      throw error;
    }
  }

  /** Applies `belay.yaml` to the experts that outlast the reload, and gives the directory to serve. */
  commit(): Directory {
    this.#overrides.commit();
    return this.#directory;
  }

  get #budgets(): Budgets | undefined {
    const { budgets } = this.project.config;
    return budgets.run || budgets.tenantPerDay ? budgets : undefined;
  }

  get #all(): AgentFlow[] {
    return [...new Set([...this.#built.keys(), ...this.#directory.reachable.all])];
  }

  /** Gives nothing for the file of a class that was also given in code. */
  async #read(path: string): Promise<FileResult | undefined> {
    const previous = [...this.previous.served.values()].find(({ file }) => file === path)?.expert;
    try {
      const loaded = await loadExpertFile(path, { ...this.project, modules: this.options.modules });
      // Several experts may import the same file.
      const { problems } = this.#directory;
      problems.push(...loaded.warnings.filter((each) => !problems.some((other) => isDeepStrictEqual(each, other))));
      const source = loaded.kind === "code" ? loaded.exported : await this.#fromYaml(loaded, path);
      const expert = instantiate(source, this.#settings, loaded.placeOf);
      if (this.#isGivenInCode(expert)) {
        await Promise.allSettled([expert.close()]);
        return undefined;
      }
      await this.#build(expert, loaded.placeOf);
      return { path, name: expert.name, expert, previous };
    } catch (error) {
      return { path, name: previous?.name ?? parse(path).name, error, previous };
    }
  }

  async #fromYaml(file: YamlExpertFile, path: string): Promise<AgentFlow> {
    const middleware = await this.#middlewareOf(file.definition.middleware ?? [], file.locate, dirname(path));
    const expert = await yamlExpert(file, this.#settings, middleware);
    listedBy.set(expert, file.listed);
    return expert;
  }

  /** Makes what a file has under `middleware`. The code for that is loaded only if some file has an entry there. */
  async #middlewareOf(list: unknown[], locate: Locator, beside?: string): Promise<Middleware[]> {
    if (list.length === 0) return [];
    const { env, dir } = this.project;
    this.#yamlMiddleware ??= import("./yaml-middleware.ts").then(
      ({ YamlMiddleware }) => new YamlMiddleware(this.options.modules),
    );
    return (await this.#yamlMiddleware).of(new ConfigNode(list, locate, ["middleware"]), { env, dir, beside });
  }

  #isGivenInCode(expert: AgentFlow): boolean {
    return [...this.#built].some(
      ([given, placeOf]) => placeOf === IN_CODE && given.name === expert.name && haveSameSource(given, expert),
    );
  }

  async #build(source: unknown, placeOf: PlaceFinder): Promise<AgentFlow> {
    const expert = instantiate(source, this.#settings, placeOf);
    this.#built.set(expert, placeOf);
    this.#overrides.apply(expert);
    if (this.#overrides.isDisabled(expert)) return expert;
    await expert.program().catch((error: unknown) => {
      throw placeOf === IN_CODE ? error : atUnknownName(error, expert, placeOf, this.project);
    });
    return expert;
  }

  async #serveFile({ path, expert, error, previous }: FileResult, files: FileResult[]): Promise<void> {
    try {
      if (!expert) throw error;
      const owner = ownerOf(expert.name, files);
      if (owner !== path) throw this.#nameTaken(expert, owner);
      await this.#serve(expert, path);
    } catch (cause) {
      this.#directory.problems.push(...locateError(cause, path, this.project.dir).problems);
      if (previous && !this.#directory.served.has(previous.name)) await this.#standIn(previous, path);
    }
  }

  /** Serves the last good version of a file, unless that would run without middleware that the file now lists. */
  async #standIn(previous: AgentFlow, path: string): Promise<void> {
    const has = listedBy.get(previous) ?? [];
    if ((await listedMiddleware(path)).every((entry) => has.includes(entry))) return this.#serve(previous, path);
    const message = `"${previous.name}" is not served, since its last good version lacks middleware that this file lists`;
    this.#directory.problems.push(errorAt({ file: displayName(path, this.project.dir) }, "expert_failed", message));
  }

  async #serve(expert: AgentFlow, file?: string): Promise<void> {
    const { served, reachable, middleware } = this.#directory;
    const { store } = this.options;
    if (served.has(expert.name)) throw this.#nameTaken(expert, served.get(expert.name)?.file);
    this.#overrides.apply(expert);
    if (this.#overrides.isDisabled(expert)) return;
    reachable.register(expert);
    const services = {
      memory: store.memory,
      stepLimit: this.project.config.limits.steps,
      experts: reachable,
      budgets: this.#budgets,
      env: this.project.env,
    };
    served.set(expert.name, { expert, file, program: (await expert.program()).within(middleware, services) });
  }

  #checkOverrides(files: FileResult[]): void {
    const names = [...new Set([...files, ...this.#all].map(({ name }) => name))];
    const unmatched = Object.keys(this.project.config.experts).filter((name) => !names.includes(name));
    const problems = unmatched.map((name) => unmatchedOverride(name, names, this.project));
    const errors = problems.filter(({ severity }) => severity === "error");
    // An unmatched name may belong to a file that did not load, and one broken file must not stop the other experts.
    const mayBeInBrokenFile =
      files.some(({ expert }) => !expert) && !unmatched.some((name) => closest(name, this.#directory.names));
    if (errors.length > 0 && !mayBeInBrokenFile) throw new ConfigError(errors);
    this.#directory.problems.push(...problems);
  }

  #checkExpert(expert: AgentFlow): void {
    const { served, problems } = this.#directory;
    const path = served.get(expert.name)?.file;
    const placeOf = this.#built.get(expert) ?? (path ? () => ({ file: displayName(path, this.project.dir) }) : IN_CODE);
    problems.push(...likelyMistakes(expert, placeOf, this.project, this.#directory));
    if (this.#overrides.keepingTheirModel.has(expert)) {
      const message = `"${expert.name}" was not loaded anew, so it keeps its model until it is, or until a restart`;
      problems.push(warningAt(this.project.locate(["experts", expert.name, "model"]), "needs_restart", message));
    }
  }

  #nameTaken(expert: AgentFlow, byFile: string | undefined): BelayError {
    const where = byFile ? displayName(byFile, this.project.dir) : "code";
    return badName(
      "duplicate",
      `the name "${expert.name}" is taken by the expert in ${where}`,
      this.#built.get(expert),
    );
  }
}

/** What each expert gets as `this.settings`. Experts that name the same model share one instance of it. */
function settingsFor({ config, env, dir }: Project, pool: McpPool, options: LoaderOptions): Settings {
  const { model, replacesAllModels, logger } = options;
  const instances = new Map<string, Model>(model && [["default", model]]);
  const models = (name = "default"): Model => {
    if (model && replacesAllModels) return model;
    const instance = instances.get(name) ?? getModel(resolveModel(config, env, name));
    instances.set(name, instance);
    return instance;
  };
  const embedding = config.models.embedding && resolveModel(config, env, "embedding");
  return { ...resolveModel(config, env), models, embedding, pool, logger, dir, env };
}

/** Of the files that claim a name, the owner is the one that was serving it, or the one named after it, or the first. */
function ownerOf(name: string, files: FileResult[]): string | undefined {
  const rivals = files.filter((file) => file.name === name);
  const serving = rivals.find(({ previous }) => previous?.name === name);
  return (serving ?? rivals.find(({ path }) => fold(parse(path).name) === fold(name)) ?? rivals[0])?.path;
}

function badName(code: Problem["code"], message: string, placeOf = IN_CODE): BelayError {
  if (placeOf === IN_CODE) return new BelayError("invalid_expert", message);
  return new ConfigError([errorAt(placeOf(["name"]), code, message)]);
}

/** An expert's file runs with no type check, so this checks what the compiler would have. */
function instantiate(source: unknown, settings: Settings, placeOf: PlaceFinder): AgentFlow {
  const isClass = (value: unknown): value is ExpertClass =>
    typeof value === "function" && value.prototype instanceof AgentFlow;
  const expert = isClass(source) ? new source(settings) : source;
  if (!(expert instanceof AgentFlow))
    throw new BelayError("invalid_expert", "an expert must be a class that extends AgentFlow");
  if (typeof expert.name !== "string" || !EXPERT_NAME.test(expert.name)) {
    const rule = 'an expert needs a name of 1 to 48 letters, digits, "_" or "-"';
    throw badName("invalid_value", `${rule}, not ${JSON.stringify(expert.name)}`, placeOf);
  }
  if (typeof expert.prompt !== "function")
    throw new BelayError("invalid_expert", `"${expert.name}" needs a prompt() method`);
  expert.description ??= "";
  expert.categories = [expert.categories ?? []].flat();
  return expert;
}
