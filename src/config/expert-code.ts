import { accessSync, constants, existsSync, lstatSync, mkdirSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { ModuleCache } from "jiti";
import { waitAtMost } from "../util/abort.ts";
import { displayName, within } from "./folders.ts";
import { locateError } from "./locate-error.ts";
import { readText } from "./text.ts";

const LOAD_SECONDS = 30;

/** What `import "name"` gives an expert: the module, or a function that loads it when first asked for. */
type ModuleTable = Record<string, unknown>;
/** Loads that table, which a project with no code of its own never needs. */
export type Modules = () => Promise<ModuleTable>;

/**
 * The default export of a code file. It runs afresh, with the project's files that it imports; packages load once.
 * `advice` ends the error for a file that has none. `sources` gets the text of each file that was run, by its name.
 */
export async function importDefault(
  file: string,
  dir: string,
  modules: Modules,
  advice: string,
  sources?: Map<string, string>,
): Promise<unknown> {
  const [{ createJiti }, table] = await Promise.all([import("jiti"), modules()]);
  const jiti = createJiti(file, { moduleCache: false, fsCache: cacheFolder(dir), virtualModules: lazily(table) });
  const entry = realpathSync(file);
  const roots = [realpathSync(dir), dirname(entry)];
  const isOwn = (path: string): boolean => roots.some((root) => within(root, path) !== undefined);
  forgetJson(isOwn);

  const run = (filename: string): unknown => {
    const name = displayName(filename === entry ? file : filename, dir);
    const source = readText(filename, name);
    sources?.set(name, source);
    // CommonJS must be ready by the time `require` returns.
    const async = /^\s*(import|export)\s/m.test(source) || !/\bmodule\.exports\b|\bexports\.\w/.test(source);
    const exports = jiti.evalModule(source, { filename, cache, async, forceTranspile: true });
    if (!(exports instanceof Promise) || filename === entry) return exports;
    return exports.catch((error: unknown) => Promise.reject(locateError(error, filename, dir)));
  };
  const runOnUse = (path: string): object => Object.defineProperty({}, "exports", { get: () => run(path) });
  // Left to itself jiti hands JavaScript to Node, which never forgets a module and knows nothing of `modules`.
  // It looks in this cache first, so the project's own files are run from here.
  const cache = new Proxy<ModuleCache>(
    {},
    { get: (loaded, path: string) => loaded[path] ?? (isOwn(path) ? runOnUse(path) : undefined) },
  );

  const running = Promise.resolve(run(entry));
  if (!(await waitAtMost(running, LOAD_SECONDS * 1000))) {
    throw new Error(`did not load within ${LOAD_SECONDS} s; move slow work from the top level into build()`);
  }
  const exports = Object(await running);
  if (typeof exports === "function" || Reflect.getOwnPropertyDescriptor(exports, "default")) return exports.default;
  throw new Error(`has no default export; ${advice}`);
}

function lazily(modules: ModuleTable): ModuleTable {
  const getters = Object.entries(modules).map(([name, module]) => [
    name,
    { enumerable: true, get: () => (typeof module === "function" ? module() : module) },
  ]);
  return Object.defineProperties({}, Object.fromEntries(getters));
}

/** JSON files are the one kind that jiti always loads through Node's `require`. */
function forgetJson(isOwn: (path: string) => boolean): void {
  const { cache } = createRequire(import.meta.url);
  for (const path of Object.keys(cache)) if (path.endsWith(".json") && isOwn(path)) delete cache[path];
}

/** Where compiled code is kept between starts. It will be run, so only a folder that is this user's alone will do. */
function cacheFolder(dir: string): string | false {
  const uid = process.getuid?.();
  // A cache is no reason to make `.belay/` in a folder where a command has only looked.
  const inProject = existsSync(join(dir, ".belay")) ? [join(dir, ".belay", "cache")] : [];
  for (const folder of [...inProject, join(tmpdir(), `belay-cache-${uid ?? "user"}`)]) {
    try {
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      accessSync(folder, constants.W_OK);
      const stats = lstatSync(folder);
      if (uid === undefined || (stats.uid === uid && (stats.mode & 0o022) === 0)) return folder;
    } catch {
      // Read-only: try the next, or do without.
    }
  }
  return false;
}
