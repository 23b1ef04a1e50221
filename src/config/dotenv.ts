import { ConfigNode } from "./config-node.ts";
import { displayName } from "./folders.ts";
import { uncurl, withoutPasteMarks } from "./pasted-text.ts";
import { OWN } from "./placeholders.ts";
import { failAt } from "./problem.ts";
import { lineAt, readText } from "./text.ts";
import { expandAll, type VariableSource } from "./variables.ts";

const SKIPPED = /(?:\s|[#;].*)*/y;
// A name may also be written as a shell, cmd.exe or PowerShell would set it.
const NAME = /(?:export[ \t]+|set[ \t]+|\$env:)?([a-z_][\w.-]*)[ \t]*=/iy;
const QUOTED = /[ \t]*(?:"((?:\\[\s\S]|[^"\\])*\\?)"|'([^']*)'|`([^`]*)`)[ \t]*(?:#.*)?$/my;
const PLAIN = /(?![ \t]*["'`])(.*?)(?:[ \t]#.*)?$/my;

/**
 * The variables of a `.env` file. Node's own parser will not do: it silently drops or joins the lines that it cannot
 * read, and does so differently in each release.
 */
export function readDotenv(path: string, source: VariableSource): Record<string, string> {
  const file = displayName(path, source.dir);
  const text = withoutPasteMarks(readText(path, file));
  const variables: Record<string, string> = {};
  let offset = 0;
  const take = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = offset;
    const match = pattern.exec(text);
    offset += match?.[0].length ?? 0;
    return match;
  };
  for (take(SKIPPED); offset < text.length; take(SKIPPED)) {
    const place = { file, line: lineAt(text, offset) };
    const name = take(NAME)?.[1];
    if (!name) failAt(place, "syntax", "expected NAME=value, or a comment that starts with #");
    const [, double, single, backtick] = take(QUOTED) ?? [];
    const literal = single ?? backtick;
    const written = literal ?? (double === undefined ? take(PLAIN)?.[1] : unescaped(double));
    if (written === undefined) failAt(place, "syntax", `the quotes around the value of ${name} do not match`);
    const node = new ConfigNode(uncurl(written.trim()), () => place, [name]);
    variables[name] =
      literal ?? String(expandAll(node, { ...source, env: { ...variables, ...source.env } }, () => OWN));
  }
  return variables;
}

/** `\n` is a new line, except in a Windows path such as "C:\new". */
function unescaped(text: string): string {
  if (/^[a-z]:\\(?!\\)/i.test(text)) return text;
  return text.replace(/\\([n"\\])/g, (_escape, char: string) => (char === "n" ? "\n" : char));
}
