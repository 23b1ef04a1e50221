import { uncurl, withoutPasteMarks } from "./pasted-text.ts";
import { OWN } from "./placeholders.ts";
import { failure, type Outcome } from "./problem.ts";
import { lineAt, readText } from "./text.ts";
import { expand, type Scope } from "./variables.ts";

const SKIPPED = /(?:\s|[#;].*)*/y;
// Also as a shell, cmd.exe or PowerShell would set it.
const NAME = /(?:export[ \t]+|set[ \t]+|\$env:)?([a-z_][\w.-]*)[ \t]*=/iy;
const QUOTED = /[ \t]*(?:"((?:\\[\s\S]|[^"\\])*\\?)"|'([^']*)'|`([^`]*)`)[ \t]*(?:#.*)?$/my;
const PLAIN = /(?![ \t]*["'`])(.*?)(?:[ \t]#.*)?$/my;

/**
 * The variables of a `.env` file. Node's own parser will not do: it drops or joins the lines that it cannot read,
 * without a word, and differently in each release.
 */
export function readDotenv(path: string, file: string, scope: Scope): Outcome<Record<string, string>> {
  const read = readText(path, file);
  if (!read.ok) return read;
  const text = withoutPasteMarks(read.value);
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
    if (!name) return failure(place, "expected NAME=value, or a comment that starts with #");
    const [, double, single, backtick] = take(QUOTED) ?? [];
    const literal = single ?? backtick;
    const written = literal ?? (double === undefined ? take(PLAIN)?.[1] : unescaped(double));
    if (written === undefined) return failure(place, `the quotes around the value of ${name} do not match`);
    const { value, unfilled } = expand(
      uncurl(written.trim()),
      { ...scope, env: { ...variables, ...scope.env } },
      () => OWN,
    );
    if (literal === undefined && unfilled[0]) return failure(place, `${name} ${unfilled[0].reason}`);
    variables[name] = literal ?? String(value);
  }
  return { ok: true, value: variables };
}

/** `\n` is a new line, except in a Windows path such as "C:\new". */
function unescaped(text: string): string {
  if (/^[a-z]:\\(?!\\)/i.test(text)) return text;
  return text.replace(/\\([n"\\])/g, (_escape, char: string) => (char === "n" ? "\n" : char));
}
