import { z } from "zod";
import { isObject } from "../core/json.ts";
import { type ServerEntry, serverEntrySchema } from "../mcp/settings.ts";
import { findEntries, translate, type WrittenEntry } from "./dialects.ts";
import { type Document, readDocument } from "./document.ts";
import { readDotenv } from "./dotenv.ts";
import { displayName, resolvePath } from "./folders.ts";
import { valueAt } from "./lenient.ts";
import { formatPlace, formatProblem, type Locator, type Problem, problemAt } from "./problem.ts";
import { didYouMean } from "./suggest.ts";
import { check } from "./validate.ts";
import { type Env, expand, inputVariable, needs, type Scope } from "./variables.ts";

/** An entry as a file in `mcp-config/` may hold it. */
export const writtenEntrySchema = serverEntrySchema.safeExtend({
  envFile: z.string().min(1).optional().describe("A .env file with variables for the command."),
});

type Entry = z.output<typeof writtenEntrySchema>;

/** Reads the files of `mcp-config/`. A bad file or entry costs only itself; such an entry is kept, disabled. */
export async function loadServers(
  paths: string[],
  scope: Scope,
): Promise<{ servers: Record<string, ServerEntry>; problems: Problem[] }> {
  const servers = new Map<string, ServerEntry>();
  const places = new Map<string, string>();
  const problems: Problem[] = [];
  for (const path of paths) {
    const file = displayName(path, scope.dir);
    if (!/\.(jsonc?|ya?ml)$/i.test(path)) {
      const misnamed = /\.(json5|toml|(jsonc?|ya?ml)\.txt)$/i.test(path);
      if (misnamed) problems.push(problemAt({ file }, "is not read: only .json, .jsonc and .yaml are", "warning"));
      continue;
    }
    const read = await readDocument(path, file);
    const entries = read.ok ? findEntries(read.value.value) : [];
    if (!read.ok || !entries) {
      problems.push(...(read.ok ? [noServers(read.value)] : read.problems));
      continue;
    }
    const fileScope = { ...scope, env: withInputDefaults(read.value.value, scope.env) };
    for (const written of entries) {
      const { name } = written;
      const place = read.value.locate(written.path);
      if (!name) problems.push(problemAt(place, "a server needs a name; in a list, give it an id"));
      else if (servers.has(name)) {
        problems.push(about(name, problemAt(place, `is already defined at ${places.get(name)}; this one is ignored`)));
      } else {
        const loaded = await loadEntry(written, read.value.locate, fileScope);
        servers.set(name, loaded.entry);
        places.set(name, formatPlace(place));
        problems.push(...loaded.problems);
      }
    }
  }
  return { servers: Object.fromEntries(servers), problems };
}

async function loadEntry(
  { name, path, value }: WrittenEntry,
  inFile: Locator,
  scope: Scope,
): Promise<{ entry: ServerEntry; problems: Problem[] }> {
  const asWritten: Locator = (rest) => inFile([...path, ...rest]);
  const { value: expanded, unset } = expand(isObject(value) ? withBracedVariables(value) : {}, scope);
  const { entry, origins, notes } = translate(isObject(expanded) ? expanded : {});
  const locate: Locator = ([key, ...rest]) =>
    asWritten(key === undefined ? [] : [origins.get(String(key)) ?? key, ...rest]);
  const found = notes.map(({ key, message, severity }) => about(name, problemAt(asWritten([key]), message, severity)));

  // What is kept of an unusable entry still says who may know of it.
  const shown = check(z.object(serverEntrySchema.shape).pick(SHOWN), entry, locate);
  const kept = shown.ok ? shown.value : {};
  if (entry.disabled === true) return { entry: { ...kept, disabled: true }, problems: [] };
  const disable = (causes: Problem[]): { entry: ServerEntry; problems: Problem[] } => {
    const reasons = causes.map((cause) => about(name, cause));
    const disabledReason = reasons.map(formatProblem).join("; ");
    return { entry: { ...kept, disabled: true, disabledReason }, problems: [...reasons, ...found] };
  };

  const needed = new Map(unset.toReversed().map((variable) => [variable.name, variable.path]));
  if (needed.size > 0) {
    return disable([...needed].reverse().map(([variable, at]) => problemAt(asWritten(at), needs(variable), "warning")));
  }
  const [conflict] = found.splice(...firstError(found));
  if (conflict) return disable([{ ...conflict, message: conflict.message.slice(`server "${name}" `.length) }]);
  const checked = check(writtenEntrySchema, entry, locate);
  if (!checked.ok)
    return disable(checked.problems.map((cause) => ({ ...cause, message: `is invalid: ${cause.message}` })));
  const mismatch = endpointMismatch(checked.value);
  if (mismatch) return disable([problemAt(locate([]), mismatch)]);

  const { envFile, ...server } = checked.value;
  if (envFile !== undefined) {
    const envPath = resolvePath(scope.dir, envFile);
    const read = await readDotenv(envPath, displayName(envPath, scope.dir), scope);
    if (!read.ok) {
      return disable(read.problems.map((cause) => problemAt(locate(["envFile"]), `needs ${formatProblem(cause)}`)));
    }
    server.env = { ...read.value, ...server.env };
  }
  return { entry: withAbsolutePaths(server, scope.dir), problems: found };
}

const SHOWN = { builtin: true, description: true, tenants: true, roles: true } as const;

function firstError(problems: Problem[]): [number, number] {
  const i = problems.findIndex(({ severity }) => severity === "error");
  return [i, i < 0 ? 0 : 1];
}

function about(server: string, problem: Problem): Problem {
  return { ...problem, message: `server "${server}" ${problem.message}`, server };
}

function noServers({ value, locate }: Document): Problem {
  const keys = isObject(value) ? Object.keys(value) : [];
  const misspelt = keys.find((key) => didYouMean(key, ["mcpServers"]));
  if (misspelt)
    return problemAt(locate([misspelt]), `${misspelt} is not a list of servers; did you mean "mcpServers"?`);
  return problemAt(locate([]), 'has no servers; write { "mcpServers": { "<name>": { "command" or "url": ... } } }');
}

function endpointMismatch({ builtin, command, url, type }: Entry): string | undefined {
  const given = Object.entries({ command, url, builtin }).flatMap(([key, value]) => (value === undefined ? [] : [key]));
  if (given.length === 0) return "needs a command, a url or a builtin";
  if (given.length > 1) return `has both ${given[0]} and ${given[1]}; keep one`;
  const wanted = type === "stdio" ? "command" : "url";
  return type && !builtin && given[0] !== wanted ? `has type ${type}, which needs a ${wanted}` : undefined;
}

function withAbsolutePaths(server: ServerEntry, dir: string): ServerEntry {
  if (server.command !== undefined) {
    // A bare name is for PATH to find, and a relative one starts from cwd, as in a shell.
    if (server.command.startsWith("~")) server.command = resolvePath(dir, server.command);
  }
  server.cwd = resolvePath(dir, server.cwd ?? ".");
  const perTenant = valueAt(server.auth, ["perTenant"]);
  for (const credential of [server.auth, ...(isObject(perTenant) ? Object.values(perTenant) : [])]) {
    if (isObject(credential) && typeof credential.file === "string")
      credential.file = resolvePath(dir, credential.file);
  }
  return server;
}

/** Gemini CLI also takes `$NAME`. Only as a word of its own in `env` and `headers`: elsewhere it may be for a shell. */
function withBracedVariables(entry: Record<string, unknown>): Record<string, unknown> {
  const braced = (value: unknown): unknown =>
    typeof value === "string" ? value.replace(/(?<=^| )\$([A-Z_][A-Z\d_]*)$/, "$${$1}") : value;
  const maps = ["env", "headers"].flatMap((key) => {
    const map = entry[key];
    return isObject(map) ? [[key, Object.fromEntries(Object.entries(map).map(([k, v]) => [k, braced(v)]))]] : [];
  });
  return { ...entry, ...Object.fromEntries(maps) };
}

/** The environment, with the defaults of VS Code's `inputs` under it. */
function withInputDefaults(root: unknown, env: Env): Env {
  const inputs = valueAt(root, ["inputs"]) ?? valueAt(root, ["mcp", "inputs"]);
  const defaults = (Array.isArray(inputs) ? inputs : [])
    .filter((input) => isObject(input) && input.default !== undefined)
    .map((input) => [inputVariable(String(input.id)), String(input.default)]);
  return { ...Object.fromEntries(defaults), ...env };
}
