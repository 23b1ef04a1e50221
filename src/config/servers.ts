import { isObject } from "../core/json.ts";
import { closest } from "../core/suggest.ts";
import type { ServerEntry } from "../mcp/settings.ts";
import { findEntries } from "./dialects.ts";
import { type Document, readDocument } from "./document.ts";
import { displayName } from "./folders.ts";
import { valueAt } from "./lenient.ts";
import { formatPlace, type Place, type Problem, problemAt } from "./problem.ts";
import { about, loadEntry } from "./server-entry.ts";
import { type Env, inputVariable, type Scope } from "./variables.ts";

interface Found {
  name: string;
  place: Place;
  entry: ServerEntry;
}

/** Reads the files of `mcp-config/`. A bad file or entry costs only itself. */
export async function loadServers(
  paths: string[],
  scope: Scope,
): Promise<{ servers: Record<string, ServerEntry>; problems: Problem[] }> {
  const servers = new Map<string, Found>();
  const problems: Problem[] = [];
  const switchedOff = ({ entry }: Found): boolean => entry.disabled === true && entry.disabledReason === undefined;
  for (const path of paths) {
    for (const found of await loadFile(path, scope, problems)) {
      const first = servers.get(found.name);
      if (!first || switchedOff(first)) servers.set(found.name, found);
      else if (!switchedOff(found)) {
        const message = `is already defined at ${formatPlace(first.place)}; this one is ignored`;
        problems.push(about(found.name, problemAt(found.place, message)));
      }
    }
  }
  return { servers: Object.fromEntries(Array.from(servers, ([name, { entry }]) => [name, entry])), problems };
}

async function loadFile(path: string, { env, dir }: Scope, problems: Problem[]): Promise<Found[]> {
  const file = displayName(path, dir);
  if (!/\.(jsonc?|ya?ml)$/i.test(path)) {
    const misnamed = /\.(json5|toml|(jsonc?|ya?ml)\.txt)$/i.test(path);
    if (misnamed) problems.push(problemAt({ file }, "is not read: only .json, .jsonc and .yaml are", "warning"));
    return [];
  }
  const read = await readDocument(path, file);
  if (!read.ok) {
    problems.push(...read.problems);
    return [];
  }
  const { value: root, locate, warnings = [] } = read.value;
  const entries = findEntries(root);
  problems.push(...warnings, ...(entries ? [] : [noServers(read.value)]));

  const scope = { dir, env: { ...inputDefaults(root), ...env } };
  const found: Found[] = [];
  for (const { name, path: at, value } of entries ?? []) {
    if (!name) {
      problems.push(problemAt(locate(at), "a server needs a name; in a list, give it an id"));
      continue;
    }
    const loaded = await loadEntry(name, value, (rest) => locate([...at, ...rest]), scope);
    found.push({ name, place: locate(at), entry: loaded.entry });
    problems.push(...loaded.problems);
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
