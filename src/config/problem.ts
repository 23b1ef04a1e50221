import { BelayError, type ErrorCode } from "../core/errors.ts";
import type { Problem } from "../core/problem.ts";

/** The keys and list positions that lead to a value in a file. */
export type Path = readonly PropertyKey[];

/** Where a value was written: a file as the user knows it, or the name of a variable. */
export interface Place {
  file: string;
  line?: number;
}

/** Finds a value, or else the nearest value around it. `spelling` is how a number or a boolean was typed. */
export type Locator = (path: Path) => Place & { spelling?: string };

export function errorAt({ file, line }: Place, code: Problem["code"], message: string): Problem {
  return { severity: "error", code, file, ...(line !== undefined && { line }), message };
}

export function warningAt(place: Place, code: Problem["code"], message: string): Problem {
  return { ...errorAt(place, code, message), severity: "warning" };
}

/** Puts `server "name"` before a problem's message, as its subject. */
export function aboutServer(server: string, problem: Problem): Problem {
  return { ...problem, message: `server "${server}" ${problem.message}`, server };
}

/** Stops the reading of a file or an entry. The caller that can do without that part catches it, and keeps `problems`. */
export class ConfigError extends BelayError {
  readonly problems: Problem[];

  constructor(problems: Problem[], code: ErrorCode = "invalid_config", cause?: unknown) {
    const details = { file: problems[0]?.file, line: problems[0]?.line };
    super(code, problems.map(formatProblem).join("\n"), { details, cause });
    this.problems = problems;
  }
}

export function failAt(place: Place, code: Problem["code"], message: string): never {
  throw new ConfigError([errorAt(place, code, message)]);
}

/** The problems of a `ConfigError`. Any other error is thrown again. */
export function problemsOf(error: unknown): Problem[] {
  if (error instanceof ConfigError) return error.problems;
  throw error;
}

/** `file:line`, which terminals and editors turn into a link. */
export function formatPlace({ file, line }: Place): string {
  return line === undefined ? file : `${file}:${line}`;
}

/** `file:line: message`. */
export function formatProblem(problem: Problem): string {
  return `${formatPlace(problem)}: ${problem.message}`;
}

/** `Error: file:line: message`, or `Note: …` for a warning. */
export function labelProblem(problem: Problem): string {
  return `${problem.severity === "error" ? "Error" : "Note"}: ${formatProblem(problem)}`;
}

/** `auth.apiKeys[0].tenant`. */
export function formatPath(path: Path): string {
  return path.map((key, i) => (typeof key === "number" ? `[${key}]` : `${i ? "." : ""}${String(key)}`)).join("");
}
