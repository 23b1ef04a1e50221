import type { AgentFlow } from "../agents/agent-flow.ts";
import type { PlaceFinder } from "../config/expert-file.ts";
import { codeOf } from "../config/locate-error.ts";
import { ConfigError, errorAt, warningAt } from "../config/problem.ts";
import type { Project } from "../config/project.ts";
import { admits } from "../core/context.ts";
import { messageOf } from "../core/errors.ts";
import type { Problem } from "../core/problem.ts";
import { closest, didYouMean, fold, isSlipOf } from "../util/suggest.ts";
import { quoted } from "../util/text.ts";
import type { Directory } from "./directory.ts";

/** The members of an expert's class that restrict or guard it. No type check finds a typo in one of them. */
const SAFEGUARDS = ["tenants", "roles", "middleware"] as const;

/** Warns of what an expert's author probably did not mean. `placeOf` finds the lines of its file. */
export function likelyMistakes(
  expert: AgentFlow,
  placeOf: PlaceFinder,
  project: Project,
  directory: Directory,
): Problem[] {
  const overridden = project.config.experts[expert.name] ?? {};
  const found = [...misplacedMembers(expert), ...labelForRoles(expert, project), ...misspeltModel(expert, project)];
  const inFields = found.map(([key, message]) => {
    const place = key in overridden ? project.locate(["experts", expert.name, key]) : placeOf([key]);
    return warningAt(place, "likely_mistake", `"${expert.name}" has ${message}`);
  });
  const inReferences = unknownExperts(expert, directory).map((name) => {
    const message = `"${expert.name}" calls on the expert "${name}", which is not served`;
    return warningAt(
      placeOf(["tools", "pattern"], name),
      "unknown_expert",
      message + didYouMean(name, directory.names),
    );
  });
  return [...inFields, ...inReferences];
}

/** The triggers whose runs could not start. Their alerts are stored all the same, so this stops nothing else. */
export function triggersWithoutExpert({ config, locate }: Project, directory: Directory): Problem[] {
  return Object.entries(config.triggers).flatMap(([name, { expert, tenant, roles }]) => {
    const served = directory.served.get(expert);
    if (served && admits(served.expert, { tenant, roles, user: "" })) return [];
    const why = served
      ? "which its tenant and roles may not use"
      : `which is not served${didYouMean(expert, directory.names)}`;
    return errorAt(
      locate(["triggers", name, "expert"]),
      "unknown_expert",
      `the trigger "${name}" has the expert "${expert}", ${why}`,
    );
  });
}

/**
 * The problem for an entry under `experts` in `belay.yaml` that is none of the `known` names. It is an error if the entry
 * restricts, because the expert that was meant would stay open.
 */
export function unmatchedOverride(name: string, known: string[], { config, locate }: Project): Problem {
  const { tenants, roles, disabled } = config.experts[name] ?? {};
  const message = `experts.${name} names no expert${didYouMean(name, known) || `; there are ${quoted(known)}`}`;
  return (tenants || roles || disabled ? errorAt : warningAt)(locate(["experts", name]), "unknown_expert", message);
}

/** The names that an expert calls on, and that are neither experts nor nodes of its own graph. */
function unknownExperts(expert: AgentFlow, { served, reachable }: Directory): string[] {
  const nodes = served.get(expert.name)?.program.plan.definition.nodes;
  const names = new Set(expert.referencedExperts().filter((ref) => typeof ref === "string"));
  return nodes ? [...names].filter((name) => !reachable.lookUp(name) && !nodes.has(name)) : [];
}

/** If an expert could not be built because it names a server or a model that is not configured, finds that name's line. */
export function atUnknownName(error: unknown, expert: AgentFlow, placeOf: PlaceFinder, project: Project): unknown {
  const code = codeOf(error);
  const located = (keys: string[], used: readonly unknown[], known: string[]): unknown => {
    const name = used.filter((each) => typeof each === "string").find((each) => !known.includes(each));
    if (name === undefined) return error;
    return new ConfigError([errorAt(placeOf(keys, name), code, messageOf(error) + didYouMean(name, known))]);
  };
  if (code === "missing_api_key") return located(["model"], [expert.model], Object.keys(project.config.models));
  if (code !== "unknown_server") return error;
  return located(["mcpServers", "servers"], expert.mcp?.servers ?? [], Object.keys(project.servers));
}

type Mistake = [key: string, message: string];

function misplacedMembers(expert: AgentFlow): Mistake[] {
  const misspelt = Object.entries(expert).flatMap(([key, value]): Mistake[] => {
    if (key === "disabled" && value) return [[key, "disabled, which counts only under experts in belay.yaml"]];
    if (key === "role" || SAFEGUARDS.some((name) => name === key)) return [];
    // A longer name such as `allowedRoles` counts if it holds a list, which `tenantCache` would not.
    const meant = Array.isArray(value) ? closest(key, SAFEGUARDS) : SAFEGUARDS.find((name) => isSlipOf(key, name));
    return meant && isUnset(Reflect.get(expert, meant))
      ? [[key, `${key}, which Belay does not read; did you mean "${meant}"?`]]
      : [];
  });
  // The base class's own field hides a getter or a method of the same name.
  const hidden = SAFEGUARDS.filter(
    (name) => isUnset(expert[name]) && (name in expert.constructor || name in Object.getPrototypeOf(expert)),
  );
  const asField = (name: string): string => `did you mean the field "${name} = […]"?`;
  return [
    ...misspelt,
    ...hidden.map(
      (name): Mistake => [
        name,
        `a static member, getter or method ${name}, which Belay does not read; ${asField(name)}`,
      ],
    ),
  ];
}

/** `role` is a job title, such as `Site reliability`. A word such as `sre`, or an API key's role, was meant for `roles`. */
function labelForRoles({ role, roles }: AgentFlow, { config }: Project): Mistake[] {
  if (role === undefined || roles !== undefined) return [];
  const held = config.auth?.apiKeys.flatMap((key) => key.roles ?? []) ?? [];
  const isRoleName =
    typeof role !== "string" || /^[a-z][\w.:-]*(, *[\w.:-]+)*$/.test(role) || held.map(fold).includes(fold(role));
  return isRoleName ? [["role", 'a role, which is only a label and restricts nobody; did you mean "roles"?']] : [];
}

/** A name that is not under `models` is a model id. It is suspect only if it resembles one there and has no version. */
function misspeltModel({ model }: AgentFlow, { config }: Project): Mistake[] {
  if (typeof model !== "string" || Object.hasOwn(config.models, model) || /\d/.test(model)) return [];
  const meant = Object.keys(config.models).find((name) => isSlipOf(model, name));
  return meant ? [["model", `the model "${model}", which is not under models; did you mean "${meant}"?`]] : [];
}

function isUnset(value: readonly unknown[] | undefined): boolean {
  return value === undefined || value?.length === 0;
}
