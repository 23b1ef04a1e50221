import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, sep } from "node:path";
import { messageOf } from "../core/errors.ts";
import type { Problem } from "../core/problem.ts";
import { isObject } from "../util/json.ts";
import type { ConfigNode } from "./config-node.ts";
import { displayName, resolvePath } from "./folders.ts";
import { PROSE_KEYS } from "./pasted-text.ts";
import { ALL, placeholdersIn, UNAMBIGUOUS, variableOf } from "./placeholders.ts";
import { ConfigError, errorAt, formatPath } from "./problem.ts";
import { readText } from "./text.ts";

/** Environment variables, as in `process.env`. */
export type Env = Record<string, string | undefined>;

/** What a placeholder can refer to: the environment and the project folder. */
export interface VariableSource {
  env: Env;
  dir: string;
  /** The folder of the file that is being read, where `{file:…}` looks first. */
  beside?: string;
}

/** A placeholder that could not be filled in. `reason` follows the key's name in a message. */
interface Unfilled {
  node: ConfigNode;
  code: Problem["code"];
  reason: string;
}

/** Chooses the forms of placeholder that count in a value, from the keys that lead to it. */
type FormsAt = (keys: string[], node: ConfigNode) => RegExp[];

/** Every form counts in a setting, but a description may well mention `$HOME` or `{{name}}`. */
export function usualForms(keys: string[]): RegExp[] {
  return PROSE_KEYS.includes(keys.at(-1) ?? "") ? UNAMBIGUOUS : ALL;
}

/** Fills in the placeholders in the strings under `root`. What is filled in is never searched for more of them. */
export function expand(
  root: ConfigNode,
  source: VariableSource,
  formsAt: FormsAt = usualForms,
): { value: unknown; unfilled: Unfilled[] } {
  const unfilled: Unfilled[] = [];
  const fill = (text: string, node: ConfigNode, forms: RegExp[]): string => {
    let [result, done] = ["", 0];
    for (const match of placeholdersIn(text, forms)) {
      const found = resolve(match, source, (fallback) => fill(fallback, node, forms));
      if (typeof found !== "string") unfilled.push({ ...found, node });
      result += text.slice(done, match.index) + (typeof found === "string" ? found : match[0]);
      done = match.index + match[0].length;
    }
    return result + text.slice(done);
  };
  const visit = (node: ConfigNode, keys: string[]): unknown => {
    const { value, children } = node;
    if (typeof value === "string") return fill(value, node, formsAt(keys, node));
    if (children.some(({ key }) => placeholdersIn(key, UNAMBIGUOUS).length > 0))
      unfilled.push({ node, code: "bad_placeholder", reason: "has a placeholder in a key; they work only in values" });
    const values = children.map((child) => visit(child, [...keys, child.key]));
    if (Array.isArray(value)) return values;
    return isObject(value) ? Object.fromEntries(Object.keys(value).map((key, i) => [key, values[i]])) : value;
  };
  return { value: visit(root, []), unfilled };
}

/** As `expand`, but throws if any placeholder cannot be filled in. */
export function expandAll(root: ConfigNode, source: VariableSource, formsAt?: FormsAt): unknown {
  const { value, unfilled } = expand(root, source, formsAt);
  if (unfilled.length === 0) return value;
  throw new ConfigError(
    unfilled.map(({ node, code, reason }) => errorAt(node.place, code, `${formatPath(node.path)} ${reason}`.trim())),
  );
}

/** How every message about an unset variable ends. */
export function needs(name: string): string {
  return `needs ${name}, which is not set`;
}

/** An empty variable counts as unset, because Compose files and CI pass an unset variable on as an empty one. */
export function withoutEmpty(env: Env): Env {
  return Object.fromEntries(Object.entries(env).filter(([, value]) => value));
}

/** As in opencode, a path starts beside the file that names it. If nothing is there, it starts at the project folder. */
export function locateNamedFile(written: string, { dir, beside = dir }: VariableSource): string {
  const near = resolvePath(beside, written.trim());
  return existsSync(near) ? near : resolvePath(dir, written.trim());
}

/** The text of the file that `{file:…}` names. */
export function readNamedFile(written: string, source: VariableSource): string {
  const path = locateNamedFile(written, source);
  return readText(path, displayName(path, source.dir));
}

function resolve(
  match: RegExpExecArray,
  source: VariableSource,
  fill: (fallback: string) => string,
): string | Omit<Unfilled, "node"> {
  const { escaped, file, fallback, secret } = match.groups ?? {};
  if (escaped) return match[0].slice(1);
  const name = variableOf(match);
  if (name) {
    const value = lookUp(name, source) || (fallback === undefined ? undefined : fill(fallback));
    return value ?? { code: "unset_variable", reason: needs(name) };
  }
  try {
    if (file) return readNamedFile(file, source).trim();
  } catch (error) {
    return { code: "unreadable", reason: `names a bad file: ${messageOf(error)}` };
  }
  const shown = secret ? match[0].replace(secret, "…") : match[0];
  const remedy = `write \${NAME}, and give that variable the value`;
  return { code: "bad_placeholder", reason: `has the placeholder ${shown}, which Belay cannot fill in; ${remedy}` };
}

function lookUp(name: string, { env, dir }: VariableSource): string | undefined {
  if (name === "workspaceFolder" || name === "workspaceRoot") return dir;
  if (name === "workspaceFolderBasename") return basename(dir);
  if (name === "userHome") return homedir();
  if (name === "pathSeparator" || name === "/") return sep;
  return Object.hasOwn(env, name) ? env[name] : undefined;
}
