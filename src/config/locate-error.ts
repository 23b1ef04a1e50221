import { existsSync, realpathSync } from "node:fs";
import { parse, resolve } from "node:path";
import { BelayError, messageOf } from "../core/errors.ts";
import { causesOf, userFrameOf } from "../core/faults.ts";
import type { Problem } from "../core/problem.ts";
import { displayName } from "./folders.ts";
import { ConfigError, errorAt } from "./problem.ts";
import { lineAt, readText } from "./text.ts";

/** Makes anything that was thrown while an expert loaded into an `invalid_expert` that names a line of its `file`. */
export function locateError(error: unknown, file: string, dir: string): ConfigError {
  const path = resolve(dir, file);
  const name = displayName(path, dir);
  const problems = error instanceof ConfigError ? error.problems : [];
  const located = problems[0]?.file;
  if (located === name) return new ConfigError(problems, "invalid_expert", error);

  const full = messageOf(error);
  const missing = /^Cannot find (?:module|package) '([^']+)'/.exec(full)?.[1];
  const imported = located ? parse(located).name : missing;
  const line = (imported === undefined ? undefined : lineOfImport(path, imported)) ?? lineInTrace(error, path);
  // The compiler ends its messages with the place, which is now at the start.
  let message = full.replace(/\s+\n \S.*:\d+:\d+$/s, "").replace(/^(ParseError|BABEL_\w+): /, "syntax error: ");
  if (missing)
    message = `cannot find "${missing}"; ${/^[./]/.test(missing) ? "check the path" : "install it in the project folder"}`;
  if (/^\w+ is not defined$/.test(message))
    message += '; Belay\'s own names are imported from "belay", and z from "zod"';
  // A name that "belay" does not export gives no error until it is used, and the error shows its compiled form.
  const [, absent] = /\b_belay\.(\w+)\)? is not a (?:function|constructor)/.exec(message) ?? [];
  if (absent)
    message = `"belay" has no "${absent}"; check the spelling, or import a ready-made tool from "belay/tools"`;
  if (!(error instanceof BelayError || missing)) message += whereAndWhy(error, name, dir);
  return new ConfigError([errorAt({ file: name, line: line ?? 1 }, codeOf(error), message)], "invalid_expert", error);
}

/** The error's causes, and its place if that is in another file than `name`, such as a helper that a constructor calls. */
function whereAndWhy(error: unknown, name: string, dir: string): string {
  const causes = causesOf(error).map((cause) => `; caused by: ${messageOf(cause)}`);
  const place = thrownAt(error, dir);
  return causes.join("") + (place && !place.startsWith(`${name}:`) ? ` (thrown at ${place})` : "");
}

/** The innermost line of the user's own code in the error's stack, such as `lib/pager.ts:13`. */
export function thrownAt(error: unknown, dir: string): string | undefined {
  const frame = userFrameOf(error);
  // A stack has paths with their links resolved.
  return frame && `${displayName(frame.file, existsSync(dir) ? realpathSync(dir) : dir)}:${frame.line}`;
}

export function codeOf(error: unknown): Problem["code"] {
  const reason = error instanceof BelayError && error.details.reason;
  return reason === "unknown_server" || reason === "missing_api_key" ? reason : "expert_failed";
}

/** The line of a code file that sets one of `keys`, or that has `name` in quotes, preferably after such a line. */
export function lineInCode(path: string, keys: string[], name?: string): number {
  const lines = sourceOf(path)
    .split("\n")
    .map((line) => (/^\s*(\/\/|\/?\*|import\b)/.test(line) ? "" : line));
  const setsKey = (line: string): boolean =>
    Array.from(line.matchAll(/([\w$]+)\s*[?!]?\s*[=:(]/g)).some(([, key = ""]) => keys.includes(key));
  const hasName = (line: string): boolean =>
    [`"${name}"`, `'${name}'`, `\`${name}\``].some((text) => line.includes(text));
  const first = lines.findIndex(setsKey);
  const named =
    name === undefined ? [] : [lines.findIndex((line, i) => i >= first && hasName(line)), lines.findIndex(hasName)];
  return ([...named, first].find((index) => index >= 0) ?? 0) + 1;
}

function sourceOf(path: string): string {
  try {
    return readText(path, path);
  } catch {
    return "";
  }
}

/** The innermost line of this file in the stack of the error, or of its causes. */
function lineInTrace(error: unknown, path: string): number | undefined {
  const spellings = [path, existsSync(path) ? realpathSync(path) : path].map((name) => name.replaceAll("\\", "/"));
  const seen = new Set<unknown>();
  for (let link = error; link instanceof Error && !seen.has(link); link = link.cause) {
    seen.add(link);
    const trace = `${link.message}\n${link.stack}`.replaceAll("\\", "/");
    const line = spellings.map((name) => Number.parseInt(trace.split(`${name}:`)[1] ?? "", 10)).find(Boolean);
    if (line) return line;
  }
  return undefined;
}

function lineOfImport(path: string, name: string): number | undefined {
  const source = sourceOf(path);
  const imports = [...source.matchAll(/\b(?:from|import|require)[\s(]*["']([^"'\n]+)["']/g)];
  const found =
    imports.find(([, from]) => from === name) ?? imports.find(([, from]) => parse(from ?? "").name === name);
  return found && lineAt(source, found.index);
}
