import { z } from "zod";
import { isObject } from "../core/json.ts";
import { closest } from "../core/suggest.ts";
import type { ServerEntry } from "../mcp/settings.ts";
import { findEntries, serverLists } from "./dialects.ts";
import { type Document, readDocument } from "./document.ts";
import { displayName } from "./folders.ts";
import { valueAt } from "./lenient.ts";
import { formatPlace, type Place, type Problem, problemAt } from "./problem.ts";
import { about, loadEntry } from "./server-entry.ts";
import { check } from "./validate.ts";
import { type Env, expand, inputVariable, type Scope } from "./variables.ts";

/** One server's entry in one file. */
export interface Definition {
  name: string;
  place: Place;
  entry: ServerEntry;
  /** Why it cannot be used. */
  faults: Problem[];
}

const names = z.array(z.string().min(1)).optional();
const listsSchema = z.object({ mcp: z.object({ allowed: names, excluded: names }) });

/** Reads the files of `mcp-config/`, and adds what is wrong to `problems`. A bad file or entry costs only itself. */
export async function readServers(paths: string[], scope: Scope, problems: Problem[]): Promise<Definition[]> {
  const definitions: Definition[] = [];
  for (const path of paths) definitions.push(...(await loadFile(path, scope, problems)));
  return definitions;
}

/**
 * Picks one definition for each name, and gives the `found` problems with those that the choice adds. Of those that are
 * `serving`, each keeps its name against other files, and stays as it is if it has been broken.
 */
export function chooseServers(
  definitions: Definition[],
  found: Problem[],
  serving: ReadonlyMap<string, Definition> = new Map(),
): { chosen: Map<string, Definition>; problems: Problem[] } {
  const chosen = new Map<string, Definition>();
  const duplicates: Problem[] = [];
  const refused = new Set<Problem>();
  const unread = found.filter(({ severity, server }) => severity === "error" && server === undefined);

  for (const name of new Set([...definitions.map((each) => each.name), ...serving.keys()])) {
    const all = definitions.filter((each) => each.name === name);
    const rivals = all.filter((each) => !isSwitchedOff(each));
    const last = serving.get(name);
    const isInLastFile = ({ place }: Definition): boolean => place.file === last?.place.file;
    // A file that cannot be read may hold any server that is now missing, and surely holds its own.
    const isUnread = unread.some(
      ({ file }) => all.length === 0 || (file === last?.place.file && !all.some(isInLastFile)),
    );
    const winner = isUnread ? last : (rivals.find(isInLastFile) ?? rivals[0] ?? all.at(-1));
    if (!winner) continue;
    for (const { place } of rivals.filter((each) => each !== winner)) {
      const message = `is already defined at ${formatPlace(winner.place)}; this one is ignored`;
      duplicates.push(about(name, problemAt(place, message)));
    }
    const keepsLast = last !== undefined && !last.entry.disabled && winner.faults.length > 0;
    if (keepsLast) for (const fault of winner.faults) refused.add(fault);
    chosen.set(name, keepsLast ? last : winner);
  }
  // An unset variable is only a warning until it makes an edit fail.
  const problems = found.map(
    (problem): Problem =>
      refused.has(problem)
        ? { ...problem, severity: "error", message: `${problem.message}; its last good entry is still served` }
        : problem,
  );
  return { chosen, problems: [...problems, ...duplicates] };
}

function isSwitchedOff({ entry }: Definition): boolean {
  return entry.disabled === true && entry.disabledReason === undefined;
}

async function loadFile(path: string, { env, dir }: Scope, problems: Problem[]): Promise<Definition[]> {
  const file = displayName(path, dir);
  if (!/\.(jsonc?|ya?ml|toml)$/i.test(path)) {
    const misnamed = /\.(json5|(jsonc?|ya?ml|toml)\.txt)$/i.test(path);
    if (misnamed) problems.push(problemAt({ file }, "is not read: only .json, .jsonc, .yaml and .toml are", "warning"));
    return [];
  }
  const read = await readDocument(path, file);
  if (!read.ok) {
    problems.push(...read.problems);
    return [];
  }
  const { value: root, locate, repeats, warnings } = read.value;
  const entries = findEntries(root);
  problems.push(...repeats, ...warnings, ...(entries ? [] : [noServers(read.value)]));

  const scope = { dir, env: { ...inputDefaults(root), ...env } };
  const lists = check(listsSchema, expand(serverLists(root), scope).value, locate);
  if (!lists.ok) {
    problems.push(...lists.problems);
    return [];
  }
  const { allowed, excluded = [] } = lists.value.mcp;
  for (const [i, name] of excluded.entries()) {
    if (entries?.some((entry) => entry.name === name)) continue;
    const message = `mcp.excluded[${i}] names no server of this file, and does not apply to other files`;
    problems.push(problemAt(locate(["mcp", "excluded", i]), message, "warning"));
  }

  const found: Definition[] = [];
  for (const { name, path: at, value } of entries ?? []) {
    if (!name) {
      problems.push(problemAt(locate(at), "a server needs a name; in a list, give it an id"));
      continue;
    }
    const isOff = excluded.includes(name) || (allowed !== undefined && !allowed.includes(name));
    const written = isOff ? { ...(isObject(value) && value), enabled: false, disabled: true } : value;
    const { entry, faults, warnings } = await loadEntry(name, written, (rest) => locate([...at, ...rest]), scope);
    found.push({ name, place: locate(at), entry, faults });
    problems.push(...faults, ...warnings);
  }
  return found;
}

function noServers({ value, locate }: Document): Problem {
  const key = Object.keys(isObject(value) ? value : {}).find((name) => closest(name, ["mcpServers"]));
  if (key && key !== "mcpServers")
    return problemAt(locate([key]), `${key} is not a known key; did you mean "mcpServers"?`);
  return problemAt(locate([]), 'has no servers; write { "mcpServers": { "<name>": { "command" or "url": ... } } }');
}

/** The defaults of VS Code's `inputs`, under the names of the variables that stand for them. */
function inputDefaults(root: unknown): Env {
  const inputs = valueAt(root, ["inputs"]) ?? valueAt(root, ["mcp", "inputs"]);
  const defaults = (Array.isArray(inputs) ? inputs : [])
    .filter((input) => isObject(input) && input.default !== undefined)
    .map((input) => [inputVariable(String(input.id)), String(input.default)]);
  return Object.fromEntries(defaults);
}
