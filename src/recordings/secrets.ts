import { readFile } from "node:fs/promises";
import { dirname } from "node:path";
import { readDocument } from "../config/document.ts";
import { listFolder } from "../config/folders.ts";
import type { Project } from "../config/project.ts";
import { expand } from "../config/variables.ts";
import { secretsRead } from "../core/secrets.ts";
import { Secrets } from "../mcp/secrets.ts";
import { perTenantOf, type ServerEntry } from "../mcp/settings.ts";
import { isObject, type JsonObject, listOf, mapJson } from "../util/json.ts";
import { credentialsInUrl, Redactor, secretsInEnv } from "../util/redactor.ts";

export { Redactor };

/** The keys of `belay.yaml` and of a server's entry that hold a secret. */
const SECRET_KEY = /^(key|\w*(apiKey|secretKey|accessKey|secret|token|password))$/i;

/** Every secret in the project's settings, its servers' entries, their token files and its environment, and those that its code has read. */
export async function configuredSecrets(project: Project): Promise<string[]> {
  const { config, servers, env } = project;
  const found = [...secretsInEnv(env), ...secretsRead];
  mapJson([config, servers, await serverFilesOf(project)], (item, key) => {
    if (isObject(item)) found.push(...new Secrets(connectionOf(item)).all);
    if (typeof item === "string") found.push(...(SECRET_KEY.test(key) ? [item] : credentialsInUrl(item)));
    return item;
  });

  const files = Object.values(servers)
    .flatMap((entry) => [entry.auth ?? {}, ...Object.values(perTenantOf(entry))])
    .flatMap((auth) => ("file" in auth && typeof auth.file === "string" ? auth.file : []));
  // A file that cannot be read has given no token either.
  for (const file of files) found.push((await readFile(file, "utf8").catch(() => "")).trim());
  return found;
}

/** What `mcp-config/` holds. The project's `servers` lack the settings of an entry that is broken or switched off. */
async function serverFilesOf({ dir, env }: Project): Promise<unknown[]> {
  const read = async (path: string): Promise<unknown> =>
    expand((await readDocument(path, path)).root, { dir, env, beside: dirname(path) }).value;
  const paths = await listFolder(dir, "mcp-config").catch(() => []);
  return Promise.all(paths.map((path) => read(path).catch(() => undefined)));
}

/** The parts of any settings in which an MCP connection would look for secrets. */
function connectionOf({ url, headers, env, args }: JsonObject): ServerEntry {
  const strings = (given: unknown): Record<string, string> =>
    Object.fromEntries(Object.entries(isObject(given) ? given : {}).map(([name, value]) => [name, String(value)]));
  return { url: String(url ?? ""), headers: strings(headers), env: strings(env), args: listOf(args).map(String) };
}
