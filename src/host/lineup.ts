import { parse } from "node:path";
import { AgentFlow, type ExpertClass } from "../agents/agent-flow.ts";
import { expertsNamedBy, Roster } from "../agents/roster.ts";
import type { Settings } from "../agents/settings.ts";
import type { Modules } from "../config/expert-code.ts";
import { loadExpertFile, type PlaceFinder } from "../config/expert-file.ts";
import { displayName } from "../config/folders.ts";
import { locateError } from "../config/locate-error.ts";
import { errorFrom, type Problem, problemAt } from "../config/problem.ts";
import type { Project } from "../config/project.ts";
import { BelayError } from "../core/errors.ts";
import type { Middleware } from "../core/middleware.ts";
import type { Services } from "../core/ports.ts";
import type { GraphProgram } from "../graph/graph-program.ts";
import { closest, didYouMean, fold } from "../util/suggest.ts";
import { atUnknownName, slipsIn, strayOverrides } from "./expert-slips.ts";
import { Overrides } from "./overrides.ts";
import { yamlExpert } from "./yaml-expert.ts";

const EXPERT_NAME = /^[a-zA-Z0-9_-]{1,48}$/;

export interface Served {
  expert: AgentFlow;
  program: GraphProgram;
  /** Missing for one that was given in code. */
  file?: string;
}

/** The experts that are served, as of one reading of the project. */
export interface Lineup {
  served: ReadonlyMap<string, Served>;
  roster: Roster;
  /** To be committed when it begins to be served. */
  overrides: Overrides;
  problems: Problem[];
}

export interface LineupOptions {
  project: Project;
  settings: Settings;
  given: readonly (ExpertClass | AgentFlow)[];
  modules: Modules;
  middleware: readonly Middleware[];
  services: Services;
  /** Its experts stand in for files that no longer load. */
  previous?: Lineup;
}

/** The name that a file lays claim to, and the expert that it was serving. */
interface Claim {
  file: string;
  name: string;
  lastGood?: AgentFlow;
}

/**
 * A file that fails costs only itself. It throws for an expert that was given in code and fails, and for a restriction
 * in `belay.yaml` that names no expert. The `previous` lineup is then as it was.
 */
export async function loadLineup(options: LineupOptions): Promise<Lineup> {
  const loader = new LineupLoader(options);
  try {
    return await loader.load();
  } catch (error) {
    await loader.abandon();
    throw error;
  }
}

const IN_CODE: PlaceFinder = () => ({ file: "code" });

/** Builds the experts of one reading of the project. */
class LineupLoader {
  readonly #overrides: Overrides;
  readonly #roster: Roster;
  readonly #served = new Map<string, Served>();
  readonly #problems: Problem[] = [];
  /** The experts that were made for this reading, and the way to the lines of their files. */
  readonly #made = new Map<AgentFlow, PlaceFinder>();

  constructor(private readonly options: LineupOptions) {
    this.#overrides = new Overrides(options.project.config.experts);
    this.#roster = new Roster(options.settings, (expert) => this.#overrides.apply(expert));
  }

  async load(): Promise<Lineup> {
    const { project, given } = this.options;
    const [inCode, inFiles] = await Promise.all([
      Promise.allSettled(given.map((made) => this.#prepare(made))),
      Promise.allSettled(project.expertFiles.map((file) => this.#read(file))),
    ]);
    for (const result of inCode) await this.#enlist(orReason(result));
    const claims = await this.#enlistFiles(inFiles);

    this.#checkOverrides(
      claims,
      inFiles.some(({ status }) => status === "rejected"),
    );
    for (const expert of this.#roster.all) this.#problems.push(...this.#doubtsAbout(expert));
    return { served: this.#served, roster: this.#roster, overrides: this.#overrides, problems: this.#problems };
  }

  /** Closes the experts that were made and will never be served. */
  async abandon(): Promise<void> {
    const { given, previous } = this.options;
    const inUse = [...given, ...(previous?.roster.all ?? [])];
    const made = [...new Set([...this.#made.keys(), ...this.#roster.all])].filter((expert) => !inUse.includes(expert));
    await Promise.allSettled(made.map(async (expert) => expert.close()));
  }

  async #read(file: string): Promise<AgentFlow> {
    const { project, modules, settings } = this.options;
    const loaded = await loadExpertFile(file, { ...project, modules });
    if (loaded.kind === "yaml") this.#problems.push(...loaded.warnings);
    return this.#prepare(loaded.kind === "code" ? loaded.exported : await yamlExpert(loaded, settings), loaded.placeOf);
  }

  async #prepare(made: unknown, placeOf?: PlaceFinder): Promise<AgentFlow> {
    const { project, settings } = this.options;
    const expert = instanceOf(made, settings, placeOf);
    this.#made.set(expert, placeOf ?? IN_CODE);
    this.#overrides.apply(expert);
    if (this.#overrides.isDisabled(expert)) return expert;
    await expert.program().catch((error: unknown) => {
      throw placeOf ? atUnknownName(error, expert, placeOf, project) : error;
    });
    return expert;
  }

  async #enlist(expert: AgentFlow, file?: string): Promise<void> {
    const { middleware, services } = this.options;
    const rival = this.#served.get(expert.name);
    if (rival) throw this.#nameTaken(expert, rival.file);
    this.#overrides.apply(expert);
    if (this.#overrides.isDisabled(expert)) return;
    this.#roster.register(expert);
    const program = (await expert.program()).within(middleware, { ...services, experts: this.#roster });
    this.#served.set(expert.name, { expert, file, program });
  }

  /** Serves each file's expert, or else the one that the file was serving. */
  async #enlistFiles(results: PromiseSettledResult<AgentFlow>[]): Promise<Claim[]> {
    const { project, previous } = this.options;
    const claims = project.expertFiles.map((file, index): Claim => {
      const result = results[index];
      const lastGood = [...(previous?.served.values() ?? [])].find((each) => each.file === file)?.expert;
      // A broken file holds on to its name, or a stray copy would be served in its place.
      const name = result?.status === "fulfilled" ? result.value.name : (lastGood?.name ?? parse(file).name);
      return { file, name, lastGood };
    });
    for (const [index, result] of results.entries()) {
      const { file = "", lastGood } = claims[index] ?? {};
      try {
        const expert = orReason(result);
        const owner = ownerOf(expert.name, claims);
        if (owner !== file) throw this.#nameTaken(expert, owner);
        await this.#enlist(expert, file);
      } catch (error) {
        this.#problems.push(problemOf(error, file, project.dir));
        if (lastGood && !this.#served.has(lastGood.name)) await this.#enlist(lastGood, file);
      }
    }
    return claims;
  }

  #checkOverrides(claims: Claim[], hasBrokenFile: boolean): void {
    const { project } = this.options;
    const names = [...new Set([...claims, ...this.#made.keys(), ...this.#roster.all].map(({ name }) => name))];
    const stray = Object.keys(project.config.experts).filter((name) => !names.includes(name));
    const problems = strayOverrides(project, names);
    const errors = problems.filter(({ severity }) => severity === "error");
    // The name may be that of an expert whose file did not load, which must not cost the others.
    const mayBeBroken = hasBrokenFile && !stray.some((name) => closest(name, this.#served.keys()));
    if (errors.length > 0 && !mayBeBroken) throw errorFrom("invalid_config", errors);
    this.#problems.push(...problems);
  }

  #doubtsAbout(expert: AgentFlow): Problem[] {
    const { project } = this.options;
    const served = this.#served.get(expert.name);
    const file = served?.file && displayName(served.file, project.dir);
    const placeOf = this.#made.get(expert) ?? (file ? () => ({ file }) : IN_CODE);
    const problems = slipsIn(expert, placeOf, project);

    const isUnknown = (name: string): boolean =>
      !this.#roster.lookUp(name) && served?.program.plan.definition.nodes.has(name) === false;
    for (const name of new Set(
      expertsNamedBy(expert)
        .filter((ref) => typeof ref === "string")
        .filter(isUnknown),
    )) {
      const message = `"${expert.name}" calls on the expert "${name}", which is not served${didYouMean(name, this.#served.keys())}`;
      problems.push(problemAt(placeOf(["tools", "pattern"], name), message, "warning"));
    }
    if (this.#overrides.keepingTheirModel.has(expert)) {
      const message = `"${expert.name}" was not loaded anew, so it keeps its model until it is, or until a restart`;
      problems.push(problemAt(project.locate(["experts", expert.name, "model"]), message, "warning"));
    }
    return problems;
  }

  #nameTaken(expert: AgentFlow, byFile: string | undefined): BelayError {
    const where = byFile ? displayName(byFile, this.options.project.dir) : "code";
    return badName(`the name "${expert.name}" is taken by the expert in ${where}`, this.#made.get(expert));
  }
}

function orReason<T>(result: PromiseSettledResult<T>): T {
  if (result.status === "rejected") throw result.reason;
  return result.value;
}

/** Of the files that claim a name: the one that was serving it, or else the one named after it, or else the first. */
function ownerOf(name: string, claims: Claim[]): string | undefined {
  const rivals = claims.filter((claim) => claim.name === name);
  const serving = rivals.find(({ lastGood }) => lastGood?.name === name);
  return (serving ?? rivals.find(({ file }) => fold(parse(file).name) === fold(name)) ?? rivals[0])?.file;
}

function badName(message: string, placeOf = IN_CODE): BelayError {
  if (placeOf === IN_CODE) return new BelayError("invalid_expert", message);
  return errorFrom("invalid_expert", [problemAt(placeOf(["name"]), message)]);
}

function instanceOf(made: unknown, settings: Settings, placeOf?: PlaceFinder): AgentFlow {
  const isClass = (value: unknown): value is ExpertClass =>
    typeof value === "function" && value.prototype instanceof AgentFlow;
  const expert = isClass(made) ? new made(settings) : made;
  if (!(expert instanceof AgentFlow))
    throw new BelayError("invalid_expert", "an expert must be a class that extends AgentFlow");
  if (typeof expert.name !== "string" || !EXPERT_NAME.test(expert.name)) {
    throw badName(
      `an expert needs a name of 1 to 48 letters, digits, "_" or "-", not ${JSON.stringify(expert.name)}`,
      placeOf,
    );
  }
  if (typeof expert.prompt !== "function")
    throw new BelayError("invalid_expert", `"${expert.name}" needs a prompt() method`);
  expert.description ??= "";
  expert.categories = [expert.categories ?? []].flat();
  return expert;
}

function problemOf(error: unknown, file: string, dir: string): Problem {
  const { message, details } = locateError(error, file, dir);
  const place = { file: displayName(file, dir), line: typeof details.line === "number" ? details.line : undefined };
  return problemAt(place, message.replace(`${place.file}${place.line ? `:${place.line}` : ""}: `, ""));
}
