import { parse } from "node:path";
import { AgentFlow, type ExpertClass } from "../agents/agent-flow.ts";
import { expertsNamedBy, Roster } from "../agents/roster.ts";
import type { Settings } from "../agents/settings.ts";
import type { Modules } from "../config/expert-code.ts";
import { loadExpertFile } from "../config/expert-file.ts";
import { displayName } from "../config/folders.ts";
import { locateError } from "../config/locate-error.ts";
import { type Problem, problemAt } from "../config/problem.ts";
import type { Project } from "../config/project.ts";
import { BelayError } from "../core/errors.ts";
import type { Middleware } from "../core/middleware.ts";
import type { Services } from "../core/runtime.ts";
import { didYouMean, fold } from "../core/suggest.ts";
import { quoted } from "../core/text.ts";
import type { GraphProgram } from "../graph/graph-program.ts";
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

/** A file that fails costs only itself. An expert that was given in code and fails is the program's error, and is thrown. */
export async function loadLineup(options: LineupOptions): Promise<Lineup> {
  const { project, settings, previous } = options;
  const configure = (expert: AgentFlow): boolean => {
    const { disabled, ...profile } = project.config.experts[expert.name] ?? {};
    Object.assign(expert, profile);
    return !disabled;
  };
  const roster = new Roster(settings, configure);
  const services = { ...options.services, experts: roster };
  const served = new Map<string, Served>();
  const problems: Problem[] = [];
  const names = new Set<string>();

  const prepare = async (made: unknown): Promise<AgentFlow> => {
    const expert = instanceOf(made, settings);
    if (configure(expert)) await expert.program();
    return expert;
  };
  const enlist = async (expert: AgentFlow, file?: string): Promise<void> => {
    const rival = served.get(expert.name);
    if (rival) throw taken(expert.name, rival.file, project.dir);
    names.add(expert.name);
    if (!configure(expert)) return;
    roster.register(expert);
    served.set(expert.name, { expert, file, program: (await expert.program()).within(options.middleware, services) });
  };
  const read = async (file: string): Promise<AgentFlow> => {
    const loaded = await loadExpertFile(file, { ...project, modules: options.modules });
    if (loaded.kind === "yaml") problems.push(...loaded.warnings);
    return prepare(loaded.kind === "code" ? loaded.exported : await yamlExpert(loaded, settings));
  };

  const reading = Promise.allSettled(project.expertFiles.map(read));
  for (const expert of await Promise.all(options.given.map(prepare))) await enlist(expert);
  const results = await reading;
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
      if (result.status === "rejected") throw result.reason;
      const owner = ownerOf(result.value.name, claims);
      if (owner !== file) throw taken(result.value.name, owner, project.dir);
      await enlist(result.value, file);
    } catch (error) {
      problems.push(problemOf(error, file, project.dir));
      if (lastGood && !served.has(lastGood.name)) await enlist(lastGood, file);
    }
  }
  for (const name of Object.keys(project.config.experts)) {
    if (names.has(name) || roster.lookUp(name)) continue;
    problems.push(
      problemAt({ file: "belay.yaml" }, `experts.${name} names no expert; there are ${quoted(names)}`, "warning"),
    );
  }
  for (const { expert, program, file } of served.values()) {
    const isUnknown = (name: string): boolean => !roster.lookUp(name) && !program.plan.definition.nodes.has(name);
    for (const name of new Set(
      expertsNamedBy(expert)
        .filter((ref) => typeof ref === "string")
        .filter(isUnknown),
    )) {
      const message = `"${expert.name}" calls on the expert "${name}", which is not served${didYouMean(name, [...served.keys()])}`;
      problems.push(problemAt({ file: file ? displayName(file, project.dir) : "code" }, message, "warning"));
    }
  }
  return { served, roster, problems };
}

/** Of the files that claim a name: the one that was serving it, or else the one named after it, or else the first. */
function ownerOf(name: string, claims: Claim[]): string | undefined {
  const rivals = claims.filter((claim) => claim.name === name);
  const serving = rivals.find(({ lastGood }) => lastGood?.name === name);
  return (serving ?? rivals.find(({ file }) => fold(parse(file).name) === fold(name)) ?? rivals[0])?.file;
}

function taken(name: string, file: string | undefined, dir: string): BelayError {
  const where = file ? displayName(file, dir) : "code";
  return new BelayError("invalid_expert", `the name "${name}" is taken by the expert in ${where}`);
}

function instanceOf(made: unknown, settings: Settings): AgentFlow {
  const isClass = (value: unknown): value is ExpertClass =>
    typeof value === "function" && value.prototype instanceof AgentFlow;
  const expert = isClass(made) ? new made(settings) : made;
  if (!(expert instanceof AgentFlow))
    throw new BelayError("invalid_expert", "an expert must be a class that extends AgentFlow");
  if (typeof expert.name !== "string" || !EXPERT_NAME.test(expert.name)) {
    throw new BelayError(
      "invalid_expert",
      `an expert needs a name of 1 to 48 letters, digits, "_" or "-", not ${JSON.stringify(expert.name)}`,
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
