import { existsSync } from "node:fs";
import { z } from "zod";
import { messageOf } from "../core/errors.ts";
import type { Problem } from "../core/problem.ts";
import { perTenantOf, type ServerEntry, serverEntrySchema, transportAt } from "../mcp/settings.ts";
import { isObject } from "../util/json.ts";
import { lacksAddress } from "./bundled-servers.ts";
import { Translation } from "./dialects/entry-keys.ts";
import type { WrittenEntry } from "./dialects/layouts.ts";
import type { Permissions } from "./dialects/permissions.ts";
import { withToolRules } from "./dialects/tool-rules.ts";
import { readDotenv } from "./dotenv.ts";
import { expandEntry } from "./entry-variables.ts";
import { resolvePath } from "./folders.ts";
import { coerce } from "./lenient.ts";
import { resolveNetwork } from "./network.ts";
import { aboutServer, ConfigError, failAt, formatProblem, type Place, problemsOf, warningAt } from "./problem.ts";
import { validate } from "./validate.ts";
import type { VariableSource } from "./variables.ts";

/** An entry as a file in `mcp-config/` may hold it. */
export const writtenEntrySchema = serverEntrySchema.safeExtend({
  envFile: z.string().min(1).optional().describe("A .env file with variables for the command."),
});

/** One server's entry in one file. */
export interface Definition {
  name: string;
  place: Place;
  /** The line of its `command`, if it has one. */
  commandPlace: Place;
  entry: ServerEntry;
  /** Why it cannot be used. If there are any, `entry` is disabled, as a rule with them as the reason. */
  faults: Problem[];
  warnings: Problem[];
}

/** These keys of an unusable entry are kept, so that it is listed only to those who could have used it. */
const KEPT = ["type", "builtin", "description", "disabledReason", "tenants", "roles"];

/** Reads one server's entry, in any client's dialect. */
export function readEntry({ name, node }: WrittenEntry, permissions: Permissions, source: VariableSource): Definition {
  const expanded = expandEntry(isObject(node.value) ? node : node.with({}), source);
  const translation = new Translation(expanded.node, writtenEntrySchema.shape, expanded.env);
  const definition = { name, place: node.place, commandPlace: translation.locate(["command"]), faults: [] };
  if (translation.entry.disabled === true) return { ...definition, entry: disabled(translation), warnings: [] };

  const warnings = [...translation.warnings, ...expanded.warnings].map((problem) => aboutServer(name, problem));
  const warn = (message: string): void =>
    void warnings.push(aboutServer(name, warningAt(node.place, "ignored", message)));
  try {
    const faults = [...rootCauses([...expanded.faults, ...translation.faults]), ...permissions.faults];
    if (faults.length > 0) throw new ConfigError(faults);
    const entry = withToolRules(complete(translation, source), translation.rules, warn);
    if ((entry.proxy || entry.tls) && !entry.url)
      warn('"proxy" and "tls" apply only to a "url"; a command takes its own variables in "env"');
    return { ...definition, entry: withToolRules(entry, permissions.rules, warn), warnings };
  } catch (error) {
    const faults = problemsOf(error).map((problem) => aboutServer(name, problem));
    // With no reason, a bundled server that has no address is absent, and no gap in any answer.
    if (lacksAddress(node, { ...source, env: expanded.env }))
      return { ...definition, entry: disabled(translation), faults, warnings };
    const entry = { ...disabled(translation), disabledReason: faults.map(formatProblem).join("; ") };
    return { ...definition, entry, faults, warnings };
  }
}

/**
 * A placeholder that is not filled in causes other faults, so those are left out. An unset variable is only a warning,
 * because many projects have a server that is meant to be on only where its variable is set.
 */
function rootCauses(faults: Problem[]): Problem[] {
  const unfilled = faults.filter(({ code }) => ["unset_variable", "bad_placeholder", "unreadable"].includes(code));
  return (unfilled.length > 0 ? unfilled : faults)
    .filter(({ message }, i, all) => all.findIndex((other) => other.message === message) === i)
    .map((fault) => (fault.code === "unset_variable" ? { ...fault, severity: "warning" } : fault));
}

/** Each key is read by itself, so that one bad value does not lose the others. */
function disabled({ entry, locate }: Translation): ServerEntry {
  const kept: ServerEntry = {};
  for (const key of KEPT.filter((each) => each in entry))
    Object.assign(kept, serverEntrySchema.safeParse(coerce(serverEntrySchema, { [key]: entry[key] }, locate)).data);
  // The address is not kept, because it may hold a secret. Only the transport that it implies is.
  if (typeof entry.url === "string") kept.type ??= transportAt(entry.url.trim());
  return { ...kept, disabled: true };
}

/** Validates the entry, reads its `envFile`, and makes its paths absolute. */
function complete(translation: Translation, source: VariableSource): ServerEntry {
  const { envFile, ...server } = validated(translation);
  const mismatch = endpointMismatch(server);
  if (mismatch) failAt(translation.locate([]), "invalid_value", mismatch);
  try {
    if (envFile) server.env = { ...readDotenv(resolvePath(source.dir, envFile), source), ...server.env };
  } catch (error) {
    failAt(translation.locate(["envFile"]), "unreadable", `has a bad envFile: ${messageOf(error)}`);
  }
  resolvePaths(server, source.dir);
  resolveNetwork(server, source);
  return { ...server, ...commandLine(server, source.dir) };
}

function validated({ entry, locate }: Translation): z.output<typeof writtenEntrySchema> {
  try {
    return validate(writtenEntrySchema, entry, { locate });
  } catch (error) {
    throw new ConfigError(problemsOf(error).map((cause) => ({ ...cause, message: `is invalid: ${cause.message}` })));
  }
}

function endpointMismatch({ builtin, command, url, type }: ServerEntry): string | undefined {
  const given = Object.entries({ command, url, builtin }).flatMap(([key, value]) => (value === undefined ? [] : [key]));
  if (given.length === 0) return "needs a command, a url or a builtin";
  if (given.length > 1) return `has both ${given[0]} and ${given[1]}; keep one`;
  const wanted = type === "stdio" ? "command" : "url";
  return type && !builtin && given[0] !== wanted ? `has type ${type}, which needs a ${wanted}` : undefined;
}

function resolvePaths(server: ServerEntry, dir: string): void {
  if (server.url === undefined) server.cwd = resolvePath(dir, server.cwd ?? ".");
  for (const credential of [server.auth, ...Object.values(perTenantOf(server))]) {
    if (credential && "file" in credential && credential.file) credential.file = resolvePath(dir, credential.file);
    const key = credential && "privateKey" in credential ? credential.privateKey : undefined;
    if (key) key.file = resolvePath(dir, key.file);
  }
}

/** Cursor lets `command` hold the arguments too. The path of a program is not split, even if it has spaces. */
function commandLine({ command, args = [], cwd }: ServerEntry, dir: string): Pick<ServerEntry, "command" | "args"> {
  if (command === undefined) return {};
  const exists = (path: string): boolean => existsSync(resolvePath(cwd ?? dir, path));
  const home = (path: string): string => (path.startsWith("~") ? resolvePath(dir, path) : path);
  const words = command.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  const [program = command, ...rest] = words.map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));
  const isLine = rest.length > 0 && !exists(command) && (!/[\\/]/.test(program) || exists(program));
  return isLine ? { command: home(program), args: [...rest, ...args] } : { command: home(command) };
}
