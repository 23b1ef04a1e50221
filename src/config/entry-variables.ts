import { isObject, type JsonObject } from "../util/json.ts";
import { settingOf } from "./dialects/layouts.ts";
import { readDotenv } from "./dotenv.ts";
import { resolvePath } from "./folders.ts";
import { BESIDE_A_SHELL, IN_ARGUMENTS, placeholdersIn, type Syntax } from "./placeholders.ts";
import type { Path } from "./problem.ts";
import { type Env, expand, type Scope, type Unfilled, usualSyntaxes } from "./variables.ts";

const ENV_KEYS = ["env", "environment", "envs"];
const COMMAND_KEYS = ["command", "cmd", "args"];
const SHELL = /(^|[\s\\/])((ba|da|z|k|a|fi)?sh|pwsh|powershell|cmd)(\.exe)?(\s|$)/i;

interface ExpandedEntry {
  value: JsonObject;
  unfilled: Unfilled[];
  /** The variables that the entry can refer to. */
  env: Env;
  /** The variables that it uses, and sets itself, but for which the service has another value. */
  shadowed: string[];
}

/**
 * Fills in an entry's placeholders. A variable that the service does not have may be the entry's own: a bridge such as
 * mcp-remote is given `${AUTH}` in `args`, and the value in `env`.
 */
export function expandEntry(written: JsonObject, scope: Scope): ExpandedEntry {
  const commandLine = COMMAND_KEYS.flatMap((key) => settingOf(written, key) ?? []).join(" ");
  const inCommand = SHELL.test(commandLine) ? BESIDE_A_SHELL : IN_ARGUMENTS;
  const syntaxesAt = (path: Path): Syntax[] =>
    COMMAND_KEYS.includes(String(path[0]).trim()) ? inCommand : usualSyntaxes(path);

  const own = ownVariables(written, scope);
  const env = { ...own, ...withoutEmpty(scope.env) };
  const { value, unfilled } = expand(written, { ...scope, env }, syntaxesAt);

  // With `AUTH: Bearer ${AUTH}` in its env, the author knows of the service's variable.
  const isUsedIn = (keys: string[], name: string): boolean =>
    placeholdersIn(JSON.stringify(keys.map((key) => settingOf(written, key))), IN_ARGUMENTS).some(
      ({ to }) => "variable" in to && to.variable === name,
    );
  const shadowed = Object.keys(own).filter(
    (name) => own[name] !== env[name] && isUsedIn([...COMMAND_KEYS, "headers"], name) && !isUsedIn(ENV_KEYS, name),
  );
  return { value: isObject(value) ? value : {}, unfilled, env, shadowed };
}

/** Those that can be read. What is wrong with the others is reported when the entry is checked. */
function ownVariables(written: JsonObject, scope: Scope): Env {
  const file = expand(settingOf(written, "envFile"), scope).value;
  const read = typeof file === "string" ? readDotenv(resolvePath(scope.dir, file.trim()), file, scope) : undefined;
  const own: Env = read?.ok ? read.value : {};
  const maps = ENV_KEYS.map((key) => settingOf(written, key)).filter(isObject);
  for (const [name, text] of maps.flatMap(Object.entries)) {
    const { value, unfilled } = expand(text, { ...scope, env: { ...own, ...withoutEmpty(scope.env) } });
    if (unfilled.length === 0 && typeof value !== "object") own[name.trim()] = String(value).trim();
  }
  return withoutEmpty(own);
}

function withoutEmpty(env: Env): Env {
  return Object.fromEntries(Object.entries(env).filter(([, value]) => value));
}
