import { BelayError, type ErrorCode } from "../core/errors.ts";

/** The keys and list positions that lead to a value in a file. */
export type Path = readonly PropertyKey[];

/** Where a value was written: a file as the user knows it, or the name of a variable. */
export interface Place {
  file: string;
  line?: number;
}

/** Finds a value, or else the nearest thing around it. `spelling` is how a number or a boolean was typed. */
export type Locator = (path: Path) => Place & { spelling?: string };

/** Something wrong in the user's files. The message never quotes a value, since any value may be a secret. */
export interface Problem extends Place {
  severity: "error" | "warning";
  message: string;
  /** The MCP server that it concerns. */
  server?: string;
}

export function problemAt({ file, line }: Place, message: string, severity: Problem["severity"] = "error"): Problem {
  return { severity, file, ...(line !== undefined && { line }), message };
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

/** A value, or why there is none. */
export type Outcome<T> = { ok: true; value: T } | { ok: false; problems: Problem[] };

export function failure(place: Place, message: string): Outcome<never> {
  return { ok: false, problems: [problemAt(place, message)] };
}

/** One error with a line for each problem; its details hold the place of the first. */
export function errorFrom(code: ErrorCode, problems: Problem[], cause?: unknown): BelayError {
  const details = { file: problems[0]?.file, line: problems[0]?.line };
  return new BelayError(code, problems.map(formatProblem).join("\n"), { details, cause });
}

export function orThrow<T>(code: ErrorCode, outcome: Outcome<T>): T {
  if (!outcome.ok) throw errorFrom(code, outcome.problems);
  return outcome.value;
}
