import { withoutPasteMarks } from "./pasted-text.ts";
import { failure, type Locator, type Outcome, type Path, type Problem, problemAt } from "./problem.ts";
import { lineAt, readText } from "./text.ts";

/** The content of a JSON, YAML or TOML file, and the way back from any part of it to its line. */
export interface Document {
  /** `null` for an empty file. */
  value: unknown;
  locate: Locator;
  /** JSON keys that were written twice. As in other programs, the last counts. */
  repeats: Problem[];
  /** What is valid, but probably does not say what was meant. */
  warnings: Problem[];
}

/** What a parser makes of a text: its value and where the parts are, or the first fault. */
export type Parsed =
  | {
      value: unknown;
      repeats?: { key: string; offset: number }[];
      doubts?: { message: string; offset: number }[];
      find(path: Path): { offset: number; spelling?: string } | undefined;
    }
  | { fault: string; offset: number };

/** Reads YAML, TOML, or JSON with comments, as the extension says. `file` is its name in messages. */
export async function readDocument(path: string, file: string): Promise<Outcome<Document>> {
  const read = readText(path, file);
  if (!read.ok) return read;
  const text = withoutPasteMarks(read.value);
  const { parse } = await parserFor(path);
  const parsed = parse(text);
  if ("fault" in parsed) {
    const line = lineAt(text, Math.min(parsed.offset, text.trimEnd().length));
    const curly = /(^|[\s:[{,])[“„‘]/.test(text.split("\n")[line - 1] ?? "");
    return failure({ file, line }, `${parsed.fault}${curly ? '; this line has curly quotes, where " is needed' : ""}`);
  }
  const locate: Locator = (path) => {
    const found = parsed.find(path);
    if (found) return { file, line: lineAt(text, found.offset), spelling: found.spelling };
    return { file, line: path.length > 0 ? locate(path.slice(0, -1)).line : 1 };
  };
  const repeats = (parsed.repeats ?? []).map(({ key, offset }) =>
    problemAt({ file, line: lineAt(text, offset) }, `"${key}" appears twice, and only this one counts`, "warning"),
  );
  const warnings = (parsed.doubts ?? []).map(({ message, offset }) =>
    problemAt({ file, line: lineAt(text, offset) }, message, "warning"),
  );
  return { ok: true, value: { value: parsed.value, locate, repeats, warnings } };
}

function parserFor(path: string): Promise<{ parse(text: string): Parsed }> {
  if (/\.ya?ml$/i.test(path)) return import("./parse-yaml.ts");
  return /\.toml$/i.test(path) ? import("./parse-toml.ts") : import("./parse-json.ts");
}
