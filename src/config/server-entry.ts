import { existsSync } from "node:fs";
import { z } from "zod";
import { type ServerEntry, serverEntrySchema, transportAt } from "../mcp/settings.ts";
import { isObject } from "../util/json.ts";
import { type Translation, translate } from "./dialects/entry-keys.ts";
import { isGooseExtension, type WrittenEntry } from "./dialects/layouts.ts";
import type { Permissions } from "./dialects/permissions.ts";
import { withToolRules } from "./dialects/tool-rules.ts";
import { readDotenv } from "./dotenv.ts";
import { expandEntry } from "./entry-variables.ts";
import { displayName, resolvePath } from "./folders.ts";
import { failure, formatProblem, type Locator, type Outcome, type Problem, problemAt } from "./problem.ts";
import { check } from "./validate.ts";
import type { Scope, Unfilled } from "./variables.ts";

/** An entry as a file in `mcp-config/` may hold it. */
export const writtenEntrySchema = serverEntrySchema.safeExtend({
  envFile: z.string().min(1).optional().describe("A .env file with variables for the command."),
});

// What is kept of an unusable entry, so that it is listed only to those who could have used it.
const KEPT = ["type", "builtin", "description", "disabledReason", "tenants", "roles"];

/** Reads one server's entry, in any dialect. One that has `faults` comes back disabled, with them as the reason. */
export function loadEntry(
  written: WrittenEntry,
  permissions: Permissions,
  inFile: Locator,
  scope: Scope,
): { entry: ServerEntry; faults: Problem[]; warnings: Problem[]; locate: Locator } {
  const { name, path, value } = written;
  const expanded = expandEntry(isObject(value) ? value : {}, scope);
  const own = writtenEntrySchema.shape;
  const translation = translate(expanded.value, { own, env: expanded.env, countsSeconds: isGooseExtension(written) });
  const { entry, origins, fault } = translation;
  const asWritten: Locator = (rest) => inFile([...path, ...rest]);
  const locate: Locator = (rest) => asWritten(rest.map((key, i) => (i === 0 && origins.get(String(key))) || key));
  if (entry.disabled === true) return { entry: disabled(entry, locate), faults: [], warnings: [], locate };

  const warnings: Problem[] = [];
  const warn = (message: string, ...keys: string[]): void =>
    void warnings.push(about(name, problemAt(asWritten(keys), message, "warning")));
  for (const { key, message } of translation.warnings) warn(message, key);
  for (const each of expanded.shadowed) {
    warn(`uses the service's ${each}, not the one in its own env; to use its own, rename that one`);
  }

  const unfilled = lacking([...expanded.unfilled, ...translation.unfilled], asWritten);
  const untranslated = fault && unfilled.length === 0 ? [problemAt(asWritten([fault.key]), fault.message)] : [];
  const problems = [...unfilled, ...untranslated, ...permissions.faults];
  const outcome = problems.length > 0 ? { ok: false as const, problems } : complete(entry, locate, scope);
  if (outcome.ok) {
    const restricted = withToolRules(withToolRules(outcome.value, translation.rules, warn), permissions.rules, warn);
    return { entry: restricted, faults: [], warnings, locate };
  }
  const faults = outcome.problems.map((problem) => about(name, problem));
  const disabledReason = faults.map(formatProblem).join("; ");
  return { entry: { ...disabled(entry, locate), disabledReason }, faults, warnings, locate };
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

/** An unset variable is only a warning: a server that is on where its variable is set is a common arrangement. */
function lacking(unfilled: Unfilled[], locate: Locator): Problem[] {
  const distinct = unfilled.filter(({ reason }, i) => unfilled.findIndex((other) => other.reason === reason) === i);
  return distinct.map(({ path, reason, isUnset }) => problemAt(locate(path), reason, isUnset ? "warning" : "error"));
}

function complete(entry: Translation["entry"], locate: Locator, scope: Scope): Outcome<ServerEntry> {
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
