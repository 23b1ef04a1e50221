import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, sep } from "node:path";
import { isObject } from "../util/json.ts";
import { displayName, resolvePath } from "./folders.ts";
import { PROSE_KEYS } from "./pasted-text.ts";
import { ALL, placeholdersIn, type Reference, type Syntax, UNAMBIGUOUS } from "./placeholders.ts";
import {
  formatPath,
  formatProblem,
  type Locator,
  type Outcome,
  type Path,
  type Problem,
  problemAt,
} from "./problem.ts";
import { readText } from "./text.ts";

/** Environment variables, as in `process.env`. */
export type Env = Record<string, string | undefined>;

/** What a placeholder can refer to: the environment and the project folder. */
export interface Scope {
  env: Env;
  dir: string;
  /** The folder of the file that is being read, where `{file:…}` looks first. */
  beside?: string;
}

/** A placeholder that could not be filled in. */
export interface Unfilled {
  path: Path;
  /** What follows the key's name in a message. */
  reason: string;
  /** Whether all that it lacks is a variable, which is unset or empty. */
  isUnset: boolean;
}

type Failure = Omit<Unfilled, "path">;

/** Fills in the placeholders in the strings of `value`. What is filled in is never searched for more of them. */
export function expand(
  value: unknown,
  scope: Scope,
  syntaxesAt: (path: Path) => Syntax[] = usualSyntaxes,
): { value: unknown; unfilled: Unfilled[] } {
  const unfilled: Unfilled[] = [];
  const fill = (text: string, path: Path): string => {
    let [result, done] = ["", 0];
    for (const { start, end, to } of placeholdersIn(text, syntaxesAt(path))) {
      const found = resolve(to, scope, (fallback) => fill(fallback, path));
      if (typeof found !== "string") unfilled.push({ ...found, path });
      result += text.slice(done, start) + (typeof found === "string" ? found : text.slice(start, end));
      done = end;
    }
    return result + text.slice(done);
  };
  const walk = (item: unknown, path: Path): unknown => {
    if (typeof item === "string") return fill(item, path);
    if (Array.isArray(item)) return item.map((child, i) => walk(child, [...path, i]));
    if (!isObject(item)) return item;
    if (Object.keys(item).some((key) => placeholdersIn(key, UNAMBIGUOUS).length > 0)) {
      const reason = "has a placeholder in a key; they work only in values";
      unfilled.push({ path, reason, isUnset: false });
    }
    return Object.fromEntries(Object.entries(item).map(([key, child]) => [key, walk(child, [...path, key])]));
  };
  return { value: walk(value, []), unfilled };
}

/** Every syntax counts in a setting. A description may speak of `$HOME` or `{{name}}`. */
export function usualSyntaxes(path: Path): Syntax[] {
  return PROSE_KEYS.includes(String(path.at(-1)).trim()) ? UNAMBIGUOUS : ALL;
}

/** An error for each, which starts with its key. */
export function unfilledProblems(unfilled: Unfilled[], locate: Locator): Problem[] {
  return unfilled.map(({ path, reason }) => problemAt(locate(path), `${formatPath(path)} ${reason}`.trim()));
}

/** How every message about an unset variable ends. */
export function needs(name: string): string {
  return `needs ${name}, which is not set`;
}

/** The text of the file that `{file:…}` names. As in opencode, the path starts beside the file that names it. */
export function readNamedFile(written: string, { dir, beside = dir }: Scope): Outcome<string> {
  const near = resolvePath(beside, written);
  const path = existsSync(near) ? near : resolvePath(dir, written);
  return readText(path, displayName(path, dir));
}

function resolve(reference: Reference, scope: Scope, fill: (fallback: string) => string): string | Failure {
  if ("text" in reference) return reference.text;
  if ("unknown" in reference) {
    const remedy = `write \${NAME}, and give that variable the value`;
    return {
      reason: `has the placeholder ${reference.unknown}, which Belay cannot fill in; ${remedy}`,
      isUnset: false,
    };
  }
  if ("file" in reference) {
    const read = readNamedFile(reference.file, scope);
    if (read.ok) return read.value.trim();
    return { reason: `names a bad file: ${read.problems.map(formatProblem).join("; ")}`, isUnset: false };
  }
  const { variable, fallback } = reference;
  const found = lookUp(variable, scope);
  if (found) return found;
  return fallback === undefined ? { reason: needs(variable), isUnset: true } : fill(fallback);
}

function lookUp(name: string, { env, dir }: Scope): string | undefined {
  switch (name) {
    case "workspaceFolder":
    case "workspaceRoot":
      return dir;
    case "workspaceFolderBasename":
      return basename(dir);
    case "userHome":
      return homedir();
    case "pathSeparator":
    case "/":
      return sep;
    default:
      return Object.hasOwn(env, name) ? env[name] : undefined;
  }
}
