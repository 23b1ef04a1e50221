import { readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { BelayError, messageOf } from "../core/errors.ts";
import type { ServerEntry } from "../mcp/settings.ts";
import { readDotenv } from "./dotenv.ts";
import { displayName, type Folder, isFolder, listFolder } from "./folders.ts";
import { type Locator, orThrow, type Problem, problemAt } from "./problem.ts";
import { chooseServers, type Definition, readServers } from "./servers.ts";
import { loadConfig } from "./service-config.ts";
import type { BelayConfig, ConfigOverrides } from "./settings.ts";
import type { Env } from "./variables.ts";

/** Everything that a project folder says, short of running its experts' code. */
export interface Project {
  dir: string;
  /** The environment, with `.env` under it. */
  env: Env;
  config: BelayConfig;
  /** Finds where a setting of `config` was given. */
  locate: Locator;
  servers: Record<string, ServerEntry>;
  /** Absolute paths, for `loadExpertFile`. */
  expertFiles: string[];
  /** Faults that cost only one file or one server. */
  problems: Problem[];
  /** Where each server of `mcp-config/` comes from. */
  definitions: ReadonlyMap<string, Definition>;
}

interface ProjectOptions {
  dir: string;
  env: Env;
  overrides?: ConfigOverrides;
  /** Given in code, beside those in `mcp-config/`. */
  servers?: Record<string, ServerEntry>;
  /** At a reload, the project that is being served. Its servers keep their names, and outlast an edit that breaks them. */
  before?: Project;
}

/** Reads a project folder. Throws `invalid_config` for a bad `belay.yaml` or `.env`, which may hold its authentication. */
export async function loadProject(options: ProjectOptions): Promise<Project> {
  const dir = resolve(options.dir);
  const files = await readdir(dir).catch((cause: unknown) => {
    throw new BelayError("invalid_config", `cannot read the project folder: ${messageOf(cause)}`, { cause });
  });
  const env = await withDotenv(files, dir, options.env);
  const problems: Problem[] = [];
  const { config, locate } = await loadConfig(files, { env, dir }, options.overrides, problems);

  const list = (folder: Folder): Promise<string[]> =>
    listFolder(dir, folder).catch((error: unknown) => {
      problems.push(problemAt({ file: folder }, `cannot be read: ${messageOf(error)}`));
      return [];
    });
  const definitions = await readServers(await list("mcp-config"), { env, dir }, problems);

  const candidates = (await list("experts")).filter((path) => !/\.(d|test|spec)\.\w+$/i.test(path));
  for (const path of candidates.filter((name) => /\.(c[jt]s|[jt]sx|(m?[jt]s|ya?ml)\.txt)$/i.test(name))) {
    const message = "is not read: an expert is a .ts, .mts, .js, .mjs or .yaml file";
    problems.push(problemAt({ file: displayName(path, dir) }, message, "warning"));
  }
  const expertFiles = candidates.filter((path) => /\.(m?[jt]s|ya?ml)$/i.test(path));

  const { chosen, problems: all } = chooseServers(definitions, problems, options.before?.definitions);
  const entries = [
    ...Array.from(chosen.values(), ({ name, entry }) => [name, entry] as const),
    ...Object.entries(options.servers ?? {}),
  ];
  const servers = Object.fromEntries(entries.map(([name, entry]) => [name, guarded(entry, config)]));
  return { dir, env, config, locate, servers, expertFiles, problems: all, definitions: chosen };
}

async function withDotenv(files: string[], dir: string, given: Env): Promise<Env> {
  const env = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
  const path = join(dir, ".env");
  // A folder of that name is a Python environment.
  if (!files.includes(".env") || (await isFolder(path))) return env;
  // Compose files and CI pass on a variable that is not set as an empty one, which must not hide the file's.
  const set = Object.fromEntries(Object.entries(env).filter(([, value]) => value));
  return { ...env, ...orThrow("invalid_config", readDotenv(path, ".env", { env: set, dir })), ...set };
}

/** What a bundled server's entry must say for tenants to stay apart, whether or not its author thought of it. */
function guarded(entry: ServerEntry, { auth }: BelayConfig): ServerEntry {
  if (entry.builtin === "kpi") return { ...entry, inject: { ...entry.inject, tenant_id: "tenant" } };
  // It shows the machine, which is no one tenant's.
  return auth && entry.builtin === "system" ? { ...entry, roles: entry.roles ?? ["operator"] } : entry;
}
