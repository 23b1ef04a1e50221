import { dirname } from "node:path";
import { z } from "zod";
import type { ServerEntry } from "../mcp/settings.ts";
import { isObject } from "../util/json.ts";
import { closest, didYouMean } from "../util/suggest.ts";
import { findEntries, isPartOfGoose, serverLists, settingOf, type WrittenEntry } from "./dialects/layouts.ts";
import { readPermissions } from "./dialects/permissions.ts";
import { type Document, readDocument } from "./document.ts";
import { lacksCommand } from "./find-command.ts";
import { displayName } from "./folders.ts";
import { toBoolean, valueAt } from "./lenient.ts";
import { inputVariable } from "./placeholders.ts";
import { formatPath, formatPlace, type Outcome, type Place, type Problem, problemAt } from "./problem.ts";
import { about, loadEntry } from "./server-entry.ts";
import { check } from "./validate.ts";
import { type Env, expand, type Scope, unfilledProblems } from "./variables.ts";

/** One server's entry in one file. */
export interface Definition {
  name: string;
  place: Place;
  /** The line of its `command`, if it has one. */
  commandPlace: Place;
  entry: ServerEntry;
  /** Why it cannot be used. */
  faults: Problem[];
}

/** Reads the files of `mcp-config/`, and adds what is wrong to `problems`. A bad file or entry costs only itself. */
export async function readServers(paths: string[], scope: Scope, problems: Problem[]): Promise<Definition[]> {
  const definitions: Definition[] = [];
  for (const path of paths) definitions.push(...(await loadFile(path, scope, problems)));
  return definitions;
}

/**
 * Picks one definition for each name, and gives the `found` problems with those that the choice adds. Of those that are
 * `serving`, each keeps its name against other files, and stays as it is if it has been broken. `serving` is
 * given for a reload, at which a command that does not exist is such a fault.
 */
export function chooseServers(
  definitions: Definition[],
  found: Problem[],
  serving?: ReadonlyMap<string, Definition>,
): { chosen: Map<string, Definition>; problems: Problem[] } {
  const chosen = new Map<string, Definition>();
  const added: Problem[] = [];
  const refused = new Set<Problem>();
  const unread = found.filter(({ severity, server }) => severity === "error" && server === undefined);

  for (const name of new Set([...definitions.map((each) => each.name), ...(serving?.keys() ?? [])])) {
    const all = definitions.filter((each) => each.name === name);
    const rivals = all.filter((each) => !isSwitchedOff(each));
    const last = serving?.get(name);
    const isInLastFile = ({ place }: Definition): boolean => place.file === last?.place.file;
    // A file that cannot be read may hold any server that is now missing, and surely holds its own.
    const isUnread = unread.some(
      ({ file }) => all.length === 0 || (file === last?.place.file && !all.some(isInLastFile)),
    );
    const winner = isUnread ? last : (rivals.find(isInLastFile) ?? rivals[0] ?? all.at(-1));
    if (!winner) continue;
    for (const { place } of rivals.filter((each) => each !== winner)) {
      const message = `is already defined at ${formatPlace(winner.place)}; this one is ignored`;
      added.push(about(name, problemAt(place, message)));
    }
    const missing = serving && lacksCommand(winner.entry) ? [missingCommand(winner)] : [];
    const faults = [...winner.faults, ...missing];
    const keepsLast = faults.length > 0 && last !== undefined && !last.entry.disabled && !lacksCommand(last.entry);
    if (keepsLast) for (const fault of faults) refused.add(fault);
    added.push(...missing);
    chosen.set(name, keepsLast ? last : winner);
  }
  // An unset variable is only a warning until it makes an edit fail.
  const problems = [...found, ...added].map(
    (problem): Problem =>
      refused.has(problem)
        ? { ...problem, severity: "error", message: `${problem.message}; its last good entry is still served` }
        : problem,
  );
  return { chosen, problems };
}

function missingCommand({ name, commandPlace }: Definition): Problem {
  return about(
    name,
    problemAt(commandPlace, "has a command that was not found; install the program, or correct the line"),
  );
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

  const scope = { dir, beside: dirname(path), env: { ...inputDefaults(root), ...env } };
  const off = switchedOff(read.value, entries ?? [], scope, problems);
  if (!off.ok) {
    problems.push(...off.problems);
    return [];
  }
  const permissionsOf = readPermissions(root, entries ?? [], locate, problems);

  const found: Definition[] = [];
  for (const written of entries ?? []) {
    const { name, value } = written;
    const place = locate(written.path);
    if (!name) problems.push(problemAt(place, "a server needs a name; in a list, give it an id"));
    else if (isPartOfGoose(written)) {
      const isOn = toBoolean(settingOf(value, "enabled")) !== false;
      if (isOn) problems.push(problemAt(place, `"${name}" is a part of Goose, and is left out`, "warning"));
    } else {
      const given = off.value.has(name) ? { ...(isObject(value) && value), enabled: false, disabled: true } : value;
      const {
        warnings,
        locate: inEntry,
        ...loaded
      } = loadEntry({ ...written, value: given }, permissionsOf(name), locate, scope);
      found.push({ name, place, commandPlace: inEntry(["command"]), ...loaded });
      problems.push(...loaded.faults, ...warnings);
    }
  }
  return found;
}

/** The servers that the file's lists of names switch off. A name that switches nothing off is added to `problems`. */
function switchedOff(
  { value: root, locate }: Document,
  entries: WrittenEntry[],
  scope: Scope,
  problems: Problem[],
): Outcome<Set<string>> {
  const servers = entries.map(({ name }) => name);
  const off = new Set<string>();
  for (const { path, value: written, isAllowList } of serverLists(root)) {
    const { value, unfilled } = expand(written, scope);
    if (unfilled.length > 0) {
      return {
        ok: false,
        problems: unfilledProblems(
          unfilled.map((each) => ({ ...each, path })),
          locate,
        ),
      };
    }
    const list = check(
      z.array(z.string().min(1)),
      value === "" ? null : value,
      (rest) => locate([...path, ...rest]),
      path,
    );
    if (!list.ok) return list;
    for (const name of servers) if (list.value.includes(name) !== isAllowList) off.add(name);
    for (const [i, name] of list.value.entries()) {
      if (isAllowList || servers.includes(name)) continue;
      const message = `${formatPath([...path, i])} names no server of this file, and does not apply to other files`;
      problems.push(problemAt(locate([...path, i]), message + didYouMean(name, servers), "warning"));
    }
  }
  return { ok: true, value: off };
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
    .map((input) => [inputVariable(String(input.id).trim()), String(input.default)]);
  return Object.fromEntries(defaults);
}
