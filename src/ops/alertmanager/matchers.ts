import { z } from "zod";

/** A label's name, an operator, and a value that is in double quotes or is one plain word. */
const MATCHER = /^\s*([a-zA-Z_][\w.]*)\s*(=~|!~|!=|=)\s*(?:"((?:[^"\\]|\\.)*)"|([^\s"',{}=~][^\s"',{}]*))\s*$/;

/** The pattern is in the tool's schema, so a malformed matcher is refused before anyone is asked to approve it. */
export const matcherTexts = z
  .array(z.string().max(2000).regex(MATCHER, 'must be one matcher, such as job="db" or instance=~"db-.*"'))
  .max(50);

/** A matcher as Alertmanager's API has it. */
export const matcher = z.object({
  name: z.string(),
  value: z.string(),
  isRegex: z.boolean(),
  isEqual: z.boolean().default(true),
});

export type Matcher = z.infer<typeof matcher>;

/** Reads a text that `matcherTexts` has accepted. As in Alertmanager, only `\"`, `\\` and `\n` are escapes. */
export function parseMatcher(text: string): Matcher {
  const [, name = "", operator = "", quoted, word = ""] = MATCHER.exec(text) ?? [];
  const value = quoted?.replace(/\\(["\\n])/g, (_escape, char: string) => (char === "n" ? "\n" : char)) ?? word;
  return { name, value, isRegex: operator.endsWith("~"), isEqual: operator.startsWith("=") };
}

export function formatMatcher({ name, value, isRegex, isEqual }: Matcher): string {
  const operator = isRegex ? `${isEqual ? "=" : "!"}~` : `${isEqual ? "" : "!"}=`;
  return `${name}${operator}"${value.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
}

/** The `filter` parameter of Alertmanager's lists. */
export function filterOf(texts: readonly string[] = []): string[] {
  return texts.map((text) => formatMatcher(parseMatcher(text)));
}
