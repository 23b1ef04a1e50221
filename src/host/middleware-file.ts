import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { importDefault, type Modules } from "../config/expert-code.ts";
import { displayName, isFolder } from "../config/folders.ts";
import { locateError } from "../config/locate-error.ts";
import { BelayError } from "../core/errors.ts";
import type { Middleware } from "../core/middleware.ts";
import { isObject } from "../util/json.ts";
import { closest, isSlipOf } from "../util/suggest.ts";
import { quoted } from "../util/text.ts";

const CODE_FILE = /\.m?[jt]s$/i;
const LAYERS = ["input", "run", "node", "model", "tool"];
const EXAMPLE = 'write "export default hooks({ … })", or export a list of middleware as the default';

/** The middleware that a file has as its default export. The file runs afresh, as an expert's does. */
export async function importMiddleware(path: string, dir: string, modules: Modules): Promise<Middleware[]> {
  const name = displayName(path, dir);
  if (!existsSync(path)) throw invalid(`there is no file ${name}${await suggestionFor(path, dir)}`);
  if (!CODE_FILE.test(path)) throw invalid(`${name} is not a .ts, .mts, .js or .mjs file`);
  const exported = await importDefault(path, dir, modules, EXAMPLE).catch((error: unknown) => {
    throw locateError(error, path, dir);
  });
  const list = [exported].flat(Infinity);
  if (list.length === 0) throw invalid(`${name} exports an empty list; add middleware to it, or remove this entry`);
  return list.map((layer) => {
    assertMiddleware(layer, name);
    return layer;
  });
}

/** The file runs with no type check, and a misspelt method would never be called. */
function assertMiddleware(layer: unknown, file: string): asserts layer is Middleware {
  if (typeof layer === "function")
    throw invalid(`${file} exports a function or a class, not middleware; export what it makes, as in "redact()"`);
  if (!isObject(layer)) throw invalid(`${file} exports no middleware; ${EXAMPLE}`);
  for (const [key, value] of Object.entries(layer)) {
    const meant = LAYERS.find((known) => isSlipOf(key, known) && !layer[known]);
    if (meant && typeof value === "function")
      throw invalid(`${file} has the method "${key}", which Belay does not call; did you mean "${meant}"?`);
  }
  const present = LAYERS.filter((key) => layer[key] !== undefined);
  if (present.length === 0 || present.some((key) => typeof layer[key] !== "function"))
    throw invalid(`${file} exports no middleware, which has some of the methods ${quoted(LAYERS)}; ${EXAMPLE}`);
}

async function suggestionFor(path: string, dir: string): Promise<string> {
  const folder = dirname(path);
  const files = (await isFolder(folder)) ? readdirSync(folder).filter((name) => CODE_FILE.test(name)) : [];
  const meant = closest(basename(path), files);
  return meant ? `; did you mean "${displayName(join(folder, meant), dir)}"?` : "; paths start at the project folder";
}

function invalid(message: string): BelayError {
  return new BelayError("invalid_config", message);
}
