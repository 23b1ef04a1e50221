import type { Problem } from "../core/problem.ts";
import { isObject } from "../util/json.ts";
import type { ConfigNode } from "./config-node.ts";
import { readDotenv } from "./dotenv.ts";
import { resolvePath } from "./folders.ts";
import { IN_COMMAND, IN_SHELL_COMMAND, placeholdersIn, variableOf } from "./placeholders.ts";
import { errorAt, warningAt } from "./problem.ts";
import { type Env, expand, usualForms, type VariableSource, withoutEmpty } from "./variables.ts";

const ENV_KEYS = ["env", "environment", "envs"];
const COMMAND_KEYS = ["command", "cmd", "args"];
const SHELL = /(^|[\s\\/])((ba|da|z|k|a|fi)?sh|pwsh|powershell|cmd)(\.exe)?(\s|$)/i;

/**
 * Fills in the placeholders of a server's entry, and gives the variables that it could use. These include its own: a
 * bridge such as mcp-remote gets `${AUTH}` in `args`, and the value in `env`.
 */
export function expandEntry(
  entry: ConfigNode,
  source: VariableSource,
): { node: ConfigNode; env: Env; faults: Problem[]; warnings: Problem[] } {
  const commandLine = COMMAND_KEYS.flatMap((key) => entry.get(key).value ?? []).join(" ");
  const inCommand = SHELL.test(commandLine) ? IN_SHELL_COMMAND : IN_COMMAND;
  const own = ownVariables(entry, source);
  const env = { ...own, ...withoutEmpty(source.env) };
  const { value, unfilled } = expand(entry, { ...source, env }, (keys) =>
    COMMAND_KEYS.includes(keys[0] ?? "") ? inCommand : usualForms(keys),
  );
  const faults = unfilled.map(({ node, code, reason }) => errorAt(node.place, code, reason));

  const usedIn = (...keys: string[]): unknown[] =>
    placeholdersIn(JSON.stringify(keys.map((key) => entry.get(key).value)), IN_COMMAND).map(variableOf);
  const warnings = Object.keys(own)
    .filter((name) => own[name] !== env[name] && usedIn(...COMMAND_KEYS, "headers").includes(name))
    // An author who writes `AUTH: Bearer ${AUTH}` knows of the service's variable.
    .filter((name) => !usedIn(...ENV_KEYS).includes(name))
    .map((name) => `uses the service's ${name}, not the one in its own env; to use its own, rename that one`)
    .map((message) => warningAt(entry.place, "likely_mistake", message));
  return { node: entry.with(value), env, faults, warnings };
}

function ownVariables(entry: ConfigNode, source: VariableSource): Env {
  const own: Env = {};
  const file = expand(entry.get("envFile"), source).value;
  try {
    if (typeof file === "string") Object.assign(own, readDotenv(resolvePath(source.dir, file.trim()), source));
  } catch {
    // A bad envFile is reported when the entry is validated.
  }
  const maps = ENV_KEYS.map((key) => entry.get(key)).filter(({ value }) => isObject(value));
  for (const variable of maps.flatMap(({ children }) => children)) {
    const { value, unfilled } = expand(variable, { ...source, env: { ...own, ...withoutEmpty(source.env) } });
    if (unfilled.length === 0 && typeof value !== "object") own[variable.key] = String(value).trim();
  }
  return withoutEmpty(own);
}
