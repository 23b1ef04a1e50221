import type { Problem } from "../core/problem.ts";
import { isObject } from "../util/json.ts";
import { ConfigNode } from "./config-node.ts";
import type { Parsed } from "./parser.ts";
import { withoutPasteMarks } from "./pasted-text.ts";
import { failAt, type Locator, warningAt } from "./problem.ts";
import { lineAt, readText } from "./text.ts";

/** Reads YAML, TOML, or JSON with comments, as the extension says. `file` is its name in messages. */
export async function readDocument(path: string, file: string): Promise<{ root: ConfigNode; warnings: Problem[] }> {
  const text = withoutPasteMarks(readText(path, file));
  const parsed = (await parserFor(path)).parse(text);
  if ("fault" in parsed) {
    const line = lineAt(text, Math.min(parsed.offset, text.trimEnd().length));
    const curly = /(^|[\s:[{,])[“„‘]/.test(text.split("\n")[line - 1] ?? "");
    failAt({ file, line }, "syntax", parsed.fault + (curly ? '; this line has curly quotes, where " is needed' : ""));
  }
  const locate: Locator = (path) => {
    const found = parsed.find(path);
    if (found) return { file, line: lineAt(text, found.offset), spelling: found.spelling };
    return { file, line: path.length > 0 ? locate(path.slice(0, -1)).line : 1 };
  };
  const { value, warnings = [] } = parsed;
  // Only editors read this key.
  if (isObject(value)) delete value.$schema;
  return {
    root: new ConfigNode(value, locate),
    warnings: warnings.map(({ code, message, offset }) =>
      warningAt({ file, line: lineAt(text, offset) }, code, message),
    ),
  };
}

function parserFor(path: string): Promise<{ parse(text: string): Parsed }> {
  if (/\.ya?ml$/i.test(path)) return import("./parse-yaml.ts");
  return /\.toml$/i.test(path) ? import("./parse-toml.ts") : import("./parse-json.ts");
}
