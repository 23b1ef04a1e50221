import { homedir } from "node:os";
import { basename, sep } from "node:path";
import { isObject } from "../core/json.ts";
import type { Path } from "./problem.ts";

/** Environment variables, as in `process.env`. */
export type Env = Record<string, string | undefined>;

/** What `${...}` can refer to: the environment and the project folder. */
export interface Scope {
  env: Env;
  dir: string;
}

/** A variable that a value needs, and that is unset or empty. */
export interface Unset {
  name: string;
  path: Path;
}

// `${NAME}`, `${env:NAME}` or `${input:id}`, then perhaps `:-default`, which may hold a variable itself.
const VARIABLE = /\$(\$?)\{\s*(?:(env|input):([^{}:\s]+)|([A-Za-z_]\w*|\/))\s*(?::?-((?:[^{}]|\{[^{}]*\})*))?\}/g;

/** Fills in the variables in the strings of `value`, except where `isText`. `$${NAME}` stands for the text `${NAME}`. */
export function expand(
  value: unknown,
  scope: Scope,
  isText?: (path: Path) => boolean,
): { value: unknown; unset: Unset[] } {
  const unset: Unset[] = [];
  const fill = (text: string, path: Path): string =>
    text.replace(VARIABLE, (whole, escaped: string, kind?: string, id?: string, bare?: string, fallback?: string) => {
      if (escaped) return whole.slice(1);
      const name = kind === "input" ? inputVariable(id ?? "") : (id ?? bare ?? "");
      const found = lookUp(name, scope);
      if (found) return found;
      if (fallback !== undefined) return fill(fallback, path);
      unset.push({ name, path });
      return whole;
    });
  const walk = (item: unknown, path: Path): unknown => {
    if (typeof item === "string") return isText?.(path) ? item : fill(item, path);
    if (Array.isArray(item)) return item.map((child, i) => walk(child, [...path, i]));
    if (!isObject(item)) return item;
    return Object.fromEntries(Object.entries(item).map(([key, child]) => [key, walk(child, [...path, key])]));
  };
  return { value: walk(value, []), unset };
}

/** How every message about an unset variable ends. */
export function needs(name: string): string {
  return `needs ${name}, which is not set`;
}

/** A service cannot prompt as VS Code does, so `${input:api-key}` is read from `API_KEY`. */
export function inputVariable(id: string): string {
  return id
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .replace(/\W/g, "_")
    .toUpperCase();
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
