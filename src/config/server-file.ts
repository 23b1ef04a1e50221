import { dirname } from "node:path";
import { z } from "zod";
import type { Problem } from "../core/problem.ts";
import { isObject } from "../util/json.ts";
import { closest, didYouMean } from "../util/suggest.ts";
import type { ConfigNode } from "./config-node.ts";
import { ALLOW_LISTS, DENY_LISTS, findEntries, isPartOfGoose, settingsAt } from "./dialects/layouts.ts";
import { readPermissions } from "./dialects/permissions.ts";
import { readDocument } from "./document.ts";
import { displayName } from "./folders.ts";
import { toBoolean } from "./lenient.ts";
import { inputVariable } from "./placeholders.ts";
import { errorAt, formatPath, problemsOf, warningAt } from "./problem.ts";
import { type Definition, readEntry } from "./server-entry.ts";
import { validate } from "./validate.ts";
import { type Env, expandAll, type VariableSource } from "./variables.ts";

/** Reads the files of `mcp-config/`, and adds what is wrong to `problems`. A bad file or entry affects no other. */
export async function readServers(paths: string[], source: VariableSource, problems: Problem[]): Promise<Definition[]> {
  const definitions: Definition[] = [];
  for (const path of paths) {
    const file = displayName(path, source.dir);
    try {
      if (/\.(jsonc?|ya?ml|toml)$/i.test(path)) definitions.push(...(await readFile(path, file, source, problems)));
      else if (/\.(json5|(jsonc?|ya?ml|toml)\.txt)$/i.test(path))
        problems.push(warningAt({ file }, "ignored", "is not read: only .json, .jsonc, .yaml and .toml are"));
    } catch (error) {
      problems.push(...problemsOf(error));
    }
  }
  return definitions;
}

async function readFile(
  path: string,
  file: string,
  { env, dir }: VariableSource,
  problems: Problem[],
): Promise<Definition[]> {
  const { root, warnings } = await readDocument(path, file);
  const entries = findEntries(root);
  problems.push(...warnings, ...(entries ? [] : [noServers(root)]));
  if (!entries) return [];
  const source = { dir, beside: dirname(path), env: { ...inputDefaults(root), ...env } };
  const off = switchedOff(
    root,
    entries.map(({ name }) => name),
    source,
    problems,
  );
  const permissionsOf = readPermissions(root, entries, problems);

  const definitions: Definition[] = [];
  for (const { name, node } of entries) {
    if (!name) problems.push(errorAt(node.place, "invalid_value", "a server needs a name; in a list, give it an id"));
    else if (isPartOfGoose(node)) {
      const isOn = toBoolean(node.get("enabled").value) !== false;
      if (isOn) problems.push(warningAt(node.place, "ignored", `"${name}" is a part of Goose, and is left out`));
    } else {
      const turnedOff = node.with({ ...(isObject(node.value) && node.value), enabled: false, disabled: true });
      const definition = readEntry({ name, node: off.includes(name) ? turnedOff : node }, permissionsOf(name), source);
      definitions.push(definition);
      problems.push(...definition.faults, ...definition.warnings);
    }
  }
  return definitions;
}

/** The `servers` that the file's lists of names switch off. A name that switches nothing off is added to `problems`. */
function switchedOff(root: ConfigNode, servers: string[], source: VariableSource, problems: Problem[]): string[] {
  const namesIn = (list: ConfigNode): string[] => {
    const value = expandAll(list, source);
    return validate(z.array(z.string().min(1)), value === "" ? null : value, list);
  };
  const allowed = settingsAt(root, ALLOW_LISTS).map(namesIn);
  const denied = settingsAt(root, DENY_LISTS).flatMap((list) => list.with(namesIn(list)).children);
  for (const { text, path, place } of denied.filter(({ text }) => !servers.includes(text))) {
    const message = `${formatPath(path)} names no server of this file, and does not apply to other files`;
    problems.push(warningAt(place, "ignored", message + didYouMean(text, servers)));
  }
  return servers.filter(
    (name) => denied.some(({ text }) => text === name) || allowed.some((list) => !list.includes(name)),
  );
}

function noServers(root: ConfigNode): Problem {
  const { key, place } = root.children.find((child) => closest(child.key, ["mcpServers"])) ?? root;
  if (key && key !== "mcpServers")
    return errorAt(place, "unknown_key", `${key} is not a known key; did you mean "mcpServers"?`);
  const example = '{ "mcpServers": { "<name>": { "command" or "url": ... } } }';
  return errorAt(root.place, "invalid_value", `has no servers; write ${example}`);
}

/** The defaults of VS Code's `inputs`, under the names of the variables that stand for them. */
function inputDefaults(root: ConfigNode): Env {
  const inputs = [...root.get("mcp", "inputs").children, ...root.get("inputs").children];
  return Object.fromEntries(inputs.map((input) => [inputVariable(input.get("id").text), input.get("default").text]));
}
