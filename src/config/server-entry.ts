import { existsSync } from "node:fs";
import { z } from "zod";
import { isObject } from "../core/json.ts";
import { type ServerEntry, serverEntrySchema, transportAt } from "../mcp/settings.ts";
import { type Translation, translate, withBracedVariables } from "./dialects.ts";
import { readDotenv } from "./dotenv.ts";
import { displayName, resolvePath } from "./folders.ts";
import { failure, formatProblem, type Locator, type Outcome, type Problem, problemAt } from "./problem.ts";
import { check } from "./validate.ts";
import { expand, needs, type Scope, type Unset } from "./variables.ts";

/** An entry as a file in `mcp-config/` may hold it. */
export const writtenEntrySchema = serverEntrySchema.safeExtend({
  envFile: z.string().min(1).optional().describe("A .env file with variables for the command."),
});

// What is kept of an unusable entry, so that it is listed only to those who could have used it.
const KEPT = ["type", "builtin", "description", "disabledReason", "tenants", "roles"];

/** Reads one server's entry, in any dialect. One that has `faults` comes back disabled, with them as the reason. */
export async function loadEntry(
  name: string,
  value: unknown,
  asWritten: Locator,
  scope: Scope,
): Promise<{ entry: ServerEntry; faults: Problem[]; warnings: Problem[] }> {
  const { value: expanded, unset } = expand(isObject(value) ? withBracedVariables(value) : {}, scope);
  const translation = translate(isObject(expanded) ? expanded : {}, Object.keys(writtenEntrySchema.shape));
  const { entry, origins } = translation;
  const locate: Locator = (path) => asWritten(path.map((key, i) => (i === 0 && origins.get(String(key))) || key));
  if (entry.disabled === true) return { entry: disabled(entry, locate), faults: [], warnings: [] };

  const outcome = unset.length > 0 ? lacking(unset, asWritten) : await complete(translation, locate, scope);
  const warnings = translation.warnings.map(({ key, message }) =>
    about(name, problemAt(asWritten([key]), message, "warning")),
  );
  if (outcome.ok) return { entry: outcome.value, faults: [], warnings };
  const faults = outcome.problems.map((problem) => about(name, problem));
  const disabledReason = faults.map(formatProblem).join("; ");
  return { entry: { ...disabled(entry, locate), disabledReason }, faults, warnings };
}

/** Each key is read by itself, so that one bad value does not lose the others. */
function disabled(entry: Translation["entry"], locate: Locator): ServerEntry {
  const kept: ServerEntry = {};
  for (const key of KEPT.filter((each) => each in entry)) {
    const part = check(serverEntrySchema, { [key]: entry[key] }, locate);
    if (part.ok) Object.assign(kept, part.value);
  }
  // The address, which would tell the transport, may hold a secret.
  if (typeof entry.url === "string") kept.type ??= transportAt(entry.url.trim());
  return { ...kept, disabled: true };
}

/** Makes `server "name"` the subject of a problem's message. */
export function about(server: string, problem: Problem): Problem {
  return { ...problem, message: `server "${server}" ${problem.message}`, server };
}

/** Only a warning: a server that is on where its variable is set is a common arrangement. */
function lacking(unset: Unset[], locate: Locator): Outcome<never> {
  const distinct = unset.filter(({ name }, i) => unset.findIndex((other) => other.name === name) === i);
  return { ok: false, problems: distinct.map(({ name, path }) => problemAt(locate(path), needs(name), "warning")) };
}

async function complete({ entry, fault }: Translation, locate: Locator, scope: Scope): Promise<Outcome<ServerEntry>> {
  if (fault) return failure(locate([]), fault);
  const checked = check(writtenEntrySchema, entry, locate);
  if (!checked.ok) {
    return {
      ok: false,
      problems: checked.problems.map((cause) => ({ ...cause, message: `is invalid: ${cause.message}` })),
    };
  }
  const { envFile, ...server } = checked.value;
  const mismatch = endpointMismatch(server);
  if (mismatch) return failure(locate([]), mismatch);
  if (envFile !== undefined) {
    const path = resolvePath(scope.dir, envFile);
    const read = readDotenv(path, displayName(path, scope.dir), scope);
    if (!read.ok)
      return failure(locate(["envFile"]), `has a bad envFile: ${read.problems.map(formatProblem).join("; ")}`);
    server.env = { ...read.value, ...server.env };
  }
  anchorPaths(server, scope.dir);
  return { ok: true, value: { ...server, ...commandLine(server, scope.dir) } };
}

function endpointMismatch({ builtin, command, url, type }: ServerEntry): string | undefined {
  const given = Object.entries({ command, url, builtin }).flatMap(([key, value]) => (value === undefined ? [] : [key]));
  if (given.length === 0) return "needs a command, a url or a builtin";
  if (given.length > 1) return `has both ${given[0]} and ${given[1]}; keep one`;
  const wanted = type === "stdio" ? "command" : "url";
  return type && !builtin && given[0] !== wanted ? `has type ${type}, which needs a ${wanted}` : undefined;
}

function anchorPaths(server: ServerEntry, dir: string): void {
  if (server.url === undefined) server.cwd = resolvePath(dir, server.cwd ?? ".");
  for (const credential of [server.auth, ...Object.values(server.auth?.perTenant ?? {})]) {
    if (isObject(credential) && typeof credential.file === "string")
      credential.file = resolvePath(dir, credential.file);
  }
}

/** Cursor lets `command` hold the arguments too. A path with spaces in it is not that. */
function commandLine({ command, args = [], cwd }: ServerEntry, dir: string): Pick<ServerEntry, "command" | "args"> {
  if (command === undefined) return {};
  const exists = (path: string): boolean => existsSync(resolvePath(cwd ?? dir, path));
  const home = (path: string): string => (path.startsWith("~") ? resolvePath(dir, path) : path);
  const words = command.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  const [program = command, ...rest] = words.map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));
  const isLine = rest.length > 0 && !exists(command) && (!/[\\/]/.test(program) || exists(program));
  return isLine ? { command: home(program), args: [...rest, ...args] } : { command: home(command) };
}
