import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, stat, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, isAbsolute, join, parse, relative, resolve, sep } from "node:path";
import { packagePath } from "../util/manifest.ts";

/** If a project lacks one of these folders, the package's own is used. */
export type Folder = "experts" | "mcp-config";

const PACKAGE_ROOT = packagePath();

/** These are listed by name because, in a checkout, the user's own files lie beside them and must not reach other projects. */
const PACKAGED: Record<Folder, RegExp> = {
  experts: /^(generalist|sentinel)\.ts$/,
  "mcp-config": /^(belay\.json$|examples\b)/,
};

/** The files directly in the project's folder, or in the packaged one if it has none; by name, without hidden ones. */
export async function listFolder(dir: string, folder: Folder): Promise<string[]> {
  const found = [dir, PACKAGE_ROOT].map((root) => join(root, folder)).find(existsSync);
  if (found === undefined) return [];
  const isWanted = (name: string): boolean =>
    found === join(dir, folder) ? !/^[._#~]/.test(name) : PACKAGED[folder].test(name);
  const paths = (await readdir(found)).filter(isWanted).map((name) => join(found, name));
  const folders = await Promise.all(paths.map(isFolder));
  return paths.filter((_path, i) => !folders[i]).sort(originalsFirst);
}

/** Near misses of `belay.yaml` count, because to overlook the file would be to start without its authentication. */
export function isConfigFile(name: string): boolean {
  return /^belay\.(ya?ml|jsonc?)(\.txt|\.ya?ml)?$/i.test(name.trim());
}

/** Says which packaged folders stand in for the project's, if any do. */
export function describeStandIns(dir: string): string | undefined {
  const missing = FOLDERS.filter((folder) => !existsSync(join(dir, folder))).map((folder) => `${folder}/`);
  if (missing.length === 0 || !existsSync(dir)) return undefined;
  return `${resolve(dir)} has no ${missing.join(" and no ")}, so the packaged files stand in`;
}

export const FOLDERS: readonly Folder[] = ["experts", "mcp-config"];

/** Sorts by the name without its extension, so that `a.yaml` comes before `a - Copy.yaml` and `a-old.yaml`. */
function originalsFirst(a: string, b: string): number {
  const key = (path: string): string => `${parse(path).name}\0${path}`;
  return key(a) < key(b) ? -1 : 1;
}

/** Returns the project's own folder. A new one starts with the packaged files, which it takes the place of. */
export async function ensureFolder(dir: string, folder: Folder): Promise<string> {
  const [packaged, own] = [join(PACKAGE_ROOT, folder), resolve(dir, folder)];
  const created = await mkdir(own, { recursive: true });
  if (created === undefined || !existsSync(packaged)) return own;
  for (const name of await readdir(packaged, { recursive: true })) {
    if (!PACKAGED[folder].test(name) || (await isFolder(join(packaged, name)))) continue;
    await mkdir(dirname(join(own, name)), { recursive: true });
    // `copyFile` would carry over the mode of a read-only install.
    await writeFile(join(own, name), await readFile(join(packaged, name)));
  }
  return own;
}

/** Follows links, as a mounted ConfigMap is made of them. */
export async function isFolder(path: string): Promise<boolean> {
  return (await stat(path).catch(() => undefined))?.isDirectory() ?? false;
}

/** A path from a config file, made absolute; `~` is the home folder. */
export function resolvePath(dir: string, path: string): string {
  return resolve(dir, path.replace(/^~(?=$|[\\/])/, homedir));
}

/** `path` from `dir`, with forward slashes, if it is one of that folder's own files. */
export function within(dir: string, path: string): string | undefined {
  const steps = relative(dir, path);
  const parts = steps.split(sep);
  return isAbsolute(steps) || parts[0] === ".." || parts.includes("node_modules") ? undefined : parts.join("/");
}

/** A file's name in messages: `experts/x.ts`. */
export function displayName(path: string, dir: string): string {
  return within(dir, path) ?? within(PACKAGE_ROOT, path) ?? path;
}
