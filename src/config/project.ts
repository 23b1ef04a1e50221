import { readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { BelayError, messageOf } from "../core/errors.ts";
import type { Problem } from "../core/problem.ts";
import type { ServerEntry } from "../mcp/settings.ts";
import { withBackendSettings } from "./bundled-servers.ts";
import { chooseServers } from "./choose-servers.ts";
import { readDotenv } from "./dotenv.ts";
import { displayName, type Folder, isFolder, listFolder } from "./folders.ts";
import { errorAt, type Locator, warningAt } from "./problem.ts";
import type { Definition } from "./server-entry.ts";
import { readServers } from "./server-file.ts";
import { loadConfig } from "./service-config.ts";
import type { BelayConfig, ConfigOverrides } from "./settings.ts";
import { type Env, withoutEmpty } from "./variables.ts";

/** Everything in a project folder, except what only running its experts' code can tell. */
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
  /** Problems that affect only one file or one server. */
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
    const message = `cannot read the project folder: ${messageOf(cause)}`;
    throw new BelayError("invalid_config", message, { cause, details: { reason: "missing_project" } });
  });
  const env = await withDotenv(files, dir, options.env);
  const { config, locate, warnings: problems } = await loadConfig(files, { env, dir }, options.overrides);

  const list = (folder: Folder): Promise<string[]> =>
    listFolder(dir, folder).catch((error: unknown) => {
      problems.push(errorAt({ file: folder }, "unreadable", `cannot be read: ${messageOf(error)}`));
      return [];
    });
  const definitions = await readServers(await list("mcp-config"), { env, dir }, problems);

  const candidates = (await list("experts")).filter((path) => !/\.(d|test|spec)\.\w+$/i.test(path));
  for (const path of candidates.filter((name) => /\.(c[jt]s|[jt]sx|(m?[jt]s|ya?ml)\.txt)$/i.test(name))) {
    const message = "is not read: an expert is a .ts, .mts, .js, .mjs or .yaml file";
    problems.push(warningAt({ file: displayName(path, dir) }, "ignored", message));
  }
  const expertFiles = candidates.filter((path) => /\.(m?[jt]s|ya?ml)$/i.test(path));

  const { chosen, problems: all } = chooseServers(definitions, problems, options.before?.definitions);
  const entries = [
    ...Array.from(chosen.values(), ({ name, entry }) => [name, entry] as const),
    ...Object.entries(options.servers ?? {}),
  ];
  const servers = Object.fromEntries(
    entries.map(([name, entry]) => [name, withTenantIsolation(withBackendSettings(entry, env), config)]),
  );
  return { dir, env, config, locate, servers, expertFiles, problems: all, definitions: chosen };
}

async function withDotenv(files: string[], dir: string, given: Env): Promise<Env> {
  const env = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
  const path = join(dir, ".env");
  // A folder of that name is a Python environment.
  if (!files.includes(".env") || (await isFolder(path))) return env;
  const set = withoutEmpty(env);
  return { ...env, ...readDotenv(path, { env: set, dir }), ...set };
}

/** Adds what keeps tenants apart on a bundled server, whether or not the entry's author thought of it. */
function withTenantIsolation(entry: ServerEntry, { auth }: BelayConfig): ServerEntry {
  if (entry.builtin === "kpi") return { ...entry, inject: { ...entry.inject, tenant_id: "tenant" } };
  // This server shows the machine, which belongs to no single tenant.
  return auth && entry.builtin === "system" ? { ...entry, roles: entry.roles ?? ["operator"] } : entry;
}
