import { type FSWatcher, readdirSync, type Stats, statSync, watch } from "node:fs";
import { join } from "node:path";

const QUIET_MS = 150;
// A project folder may be a whole repository, or a home folder. Only the folders nearest the top are watched.
const MAX_FOLDERS = 300;
const FIRST = ["experts", "mcp-config"];

// These are the settings, the two folders without editors' temporary files, and any code that an expert may import.
const MATTERS =
  /^(\.env|belay\.(ya?ml|jsonc?))$|^(experts|mcp-config)\/.*(?<![~#]|\.(sw.|tmp|bak|log))$|\.[cm]?[jt]s$/i;

/**
 * Calls `onChange` once a burst of edits to the project's files has ended.
 * Events only prompt a fresh look at the files, so it does not matter how an editor or a deployment replaces them.
 */
export function watchProject(dir: string, onChange: () => void): { close(): void } {
  let watchers: FSWatcher[] = [];
  let timer: NodeJS.Timeout | undefined;
  let seen = scan();

  function settle(): void {
    const now = scan();
    if (now === seen) return;
    seen = now;
    onChange();
  }

  function prompt(path: string): void {
    // Other files, such as a busy log, may start the wait but not prolong it.
    if (timer !== undefined && !MATTERS.test(path)) return;
    clearTimeout(timer);
    timer = setTimeout(() => {
      timer = undefined;
      settle();
    }, QUIET_MS);
  }

  /** Watches the folders that exist now, and returns the state of the files that matter. */
  function scan(): string {
    const previous = watchers;
    const state: string[] = [];
    const folders = [""];
    watchers = [];
    for (const folder of folders) {
      try {
        const watcher = watch(join(dir, folder), (event, name) => {
          if (event === "rename" || name === null || MATTERS.test(folder + name)) prompt(folder + name);
        });
        watchers.push(watcher.on("error", () => prompt(folder)));
        const names = readdirSync(join(dir, folder)).filter((name) => !/^(\.(?!env$)|node_modules$)/.test(name));
        for (const name of names.sort((a, b) => FIRST.indexOf(b) - FIRST.indexOf(a))) {
          const path = folder + name;
          const stats = statsOf(join(dir, path));
          if (stats?.isDirectory()) {
            if (folders.length < MAX_FOLDERS && name !== ".env") folders.push(`${path}/`);
            if (FIRST.includes(path)) state.push(path);
          } else if (MATTERS.test(path)) state.push(`${path} ${stats?.ino} ${stats?.size} ${stats?.ctimeMs}`);
        }
      } catch (error) {
        // A folder below may be unreadable, or gone since it was listed.
        if (folder === "" && previous.length === 0) throw error;
      }
    }
    for (const watcher of previous) watcher.close();
    return state.join("\n");
  }

  return {
    close() {
      clearTimeout(timer);
      for (const watcher of watchers) watcher.close();
    },
  };
}

/** Gives `undefined` for a link that is broken or circular, or that leads into a folder closed to this user. */
function statsOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}
