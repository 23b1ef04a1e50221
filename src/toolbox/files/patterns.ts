import { messageOf } from "../../core/errors.ts";

const MAX_INSTRUCTIONS = 2000;
/** Instructions times characters: what one match may cost at worst. */
const MAX_WORK = 500_000;

export interface Pattern {
  test(text: string): boolean;
  /** How many characters it may be given at once. */
  reach: number;
}

/** A model's regular expression, run by RE2's algorithm, which takes time in proportion to the text and never backtracks. */
export async function compileRegex(source: string, { ignoreCase = false } = {}): Promise<Pattern> {
  const { RE2JS } = await import("re2js");
  try {
    const compiled = RE2JS.compile(source, ignoreCase ? RE2JS.CASE_INSENSITIVE : 0);
    const size = compiled.programSize();
    if (size > MAX_INSTRUCTIONS) throw new Error("it is too large; repeat less");
    return { test: (text) => compiled.test(text), reach: Math.floor(MAX_WORK / size) };
  } catch (error) {
    throw new Error(`the pattern cannot be used (look-around and back-references never can): ${messageOf(error)}`);
  }
}

/** A glob with `*`, `**`, `?`, `[a-z]` and `{a,b}`. One without a slash matches a name at any depth. */
export function compileGlob(glob: string): Promise<Pattern> {
  let depth = 0;
  const translate = (token: string): string => {
    if (token === "**/") return "(?:.*/)?";
    if (token.startsWith("**")) return ".*";
    if (token === "*") return "[^/]*";
    if (token === "?") return "[^/]";
    if (token.length > 2) return token.replace(/^\[!/, "[^");
    if (token === "{") depth++;
    else if (depth === 0 || !",}".includes(token)) return token.slice(-1).replace(/[\\^$.*+?()[\]{}|]/, "\\$&");
    else if (token === "}") depth--;
    return token === "{" ? "(?:" : token === "," ? "|" : ")";
  };
  const body = glob.replace(/^\.\//, "").replace(/\*\*\/|\*+|\[[^\]]+\]|\\?./gs, translate);
  return compileRegex(`(?s)^${glob.includes("/") ? "" : "(?:.*/)?"}${body}$`);
}
