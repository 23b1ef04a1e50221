import type { AgentFlow } from "../agents/agent-flow.ts";
import type { PlaceFinder } from "../config/expert-file.ts";
import { errorFrom, type Problem, problemAt } from "../config/problem.ts";
import type { Project } from "../config/project.ts";
import { messageOf } from "../core/errors.ts";
import { closest, didYouMean, fold, isSlipOf } from "../util/suggest.ts";
import { quoted } from "../util/text.ts";
import type { Directory } from "./directory.ts";

/** The members of an expert's class that restrict or guard it. A class runs with no type check to find a slip in one. */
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
    return problemAt(place, `"${expert.name}" has ${message}`, "warning");
  });
  const inReferences = unknownExperts(expert, directory).map((name) => {
    const message = `"${expert.name}" calls on the expert "${name}", which is not served`;
    return problemAt(placeOf(["tools", "pattern"], name), message + didYouMean(name, directory.names), "warning");
  });
  return [...inFields, ...inReferences];
}

/**
 * The problem for an entry under `experts` in `belay.yaml` that is none of the `known` names. It is an error if the entry
 * restricts, because the expert that was meant would stay open.
 */
export function unmatchedOverrides(name: string, known: string[], { config, locate }: Project): Problem {
  const { tenants, roles, disabled } = config.experts[name] ?? {};
  const message = `experts.${name} names no expert${didYouMean(name, known) || `; there are ${quoted(known)}`}`;
  return problemAt(locate(["experts", name]), message, tenants || roles || disabled ? "error" : "warning");
}

/** The names that an expert calls on, and that are neither experts nor nodes of its own graph. */
function unknownExperts(expert: AgentFlow, { served, reachable }: Directory): string[] {
  const nodes = served.get(expert.name)?.program.plan.definition.nodes;
  const names = new Set(expert.referencedExperts().filter((ref) => typeof ref === "string"));
  return nodes ? [...names].filter((name) => !reachable.lookUp(name) && !nodes.has(name)) : [];
}

/** If an expert could not be built because of a name that is not configured, moves the error to that name's line. */
export function atUnknownName(error: unknown, expert: AgentFlow, placeOf: PlaceFinder, project: Project): unknown {
  const uses = [
    { keys: ["mcpServers", "servers"], names: expert.mcp?.servers ?? [], known: Object.keys(project.servers) },
    {
      keys: ["model"],
      names: [expert.model].filter((model) => typeof model === "string"),
      known: Object.keys(project.config.models),
    },
  ];
  const message = messageOf(error);
  for (const { keys, names, known } of uses) {
    const name = names.find((each) => !known.includes(each) && message.includes(`"${each}"`));
    if (name === undefined) continue;
    return errorFrom("invalid_expert", [problemAt(placeOf(keys, name), message + didYouMean(name, known))], error);
  }
  return error;
}

type Slip = [key: string, message: string];

function misplacedMembers(expert: AgentFlow): Slip[] {
  const misspelt = Object.entries(expert).flatMap(([key, value]): Slip[] => {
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
      (name): Slip => [name, `a static member, getter or method ${name}, which Belay does not read; ${asField(name)}`],
    ),
  ];
}

/** A job title is written as one, such as `Site reliability`. `sre`, or a role that some key holds, is not. */
function labelForRoles({ role, roles }: AgentFlow, { config }: Project): Slip[] {
  if (role === undefined || roles !== undefined) return [];
  const held = config.auth?.apiKeys.flatMap((key) => key.roles ?? []) ?? [];
  const isRoleName =
    typeof role !== "string" || /^[a-z][\w.:-]*(, *[\w.:-]+)*$/.test(role) || held.map(fold).includes(fold(role));
  return isRoleName ? [["role", 'a role, which is only a label and restricts nobody; did you mean "roles"?']] : [];
}

/** Any name that is not under `models` is a model id, so only one that is close to such a name and has no version is in doubt. */
function misspeltModel({ model }: AgentFlow, { config }: Project): Slip[] {
  if (typeof model !== "string" || Object.hasOwn(config.models, model) || /\d/.test(model)) return [];
  const meant = Object.keys(config.models).find((name) => isSlipOf(model, name));
  return meant ? [["model", `the model "${model}", which is not under models; did you mean "${meant}"?`]] : [];
}

function isUnset(value: readonly unknown[] | undefined): boolean {
  return value === undefined || value?.length === 0;
}
