import { existsSync, readdirSync, type Stats, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { FOLDERS, isConfigFile } from "./folders.ts";

/**
 * The project that `start` belongs to: the nearest folder at or above it that has a `belay.yaml`, an `experts/` or an
 * `mcp-config/`. If there is none, it is `start` itself, where the packaged files then stand in.
 */
export function findProject(start: string, home: string = homedir()): string {
  const here = resolve(start);
  // A folder in which Belay has run keeps its threads. In a project's own subfolders, that was only ever a mistake.
  const has = (...path: string[]): boolean => existsSync(join(here, ...path));
  const wasUsed = has(".belay", "belay.db") || (has(".belay") && has(".env"));
  if (wasUsed && ![...FOLDERS, "evals"].includes(basename(here))) return here;
  const owners = [0, process.getuid?.(), statOf(here)?.uid];
  for (let dir = here; ; dir = dirname(dir)) {
    // A project's experts are run, so one that another user has left in a shared folder such as /tmp must not be taken.
    const isTrusted = (name: string): boolean => dir === here || owners.includes(statOf(join(dir, name))?.uid ?? -1);
    const marks = marksOf(dir, dir === home && dir !== here);
    if (marks.length > 0) return marks.every(isTrusted) ? dir : here;
    if (dir === dirname(dir)) return here;
  }
}

/** The home folder holds all sorts of things, so only a `belay.yaml` makes it the project of everything below it. */
function marksOf(dir: string, isHome: boolean): string[] {
  const isFolderMark = (name: string): boolean =>
    !isHome && FOLDERS.some((folder) => folder === name) && statOf(join(dir, name))?.isDirectory() === true;
  // The packaged servers are in mcp-config/belay.json, which is not the service's settings.
  const isFileMark = (name: string): boolean => isConfigFile(name) && basename(dir) !== "mcp-config";
  try {
    return readdirSync(dir).filter((name) => isFolderMark(name) || isFileMark(name));
  } catch {
    return [];
  }
}

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}
