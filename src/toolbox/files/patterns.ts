import { messageOf } from "../../core/errors.ts";

const MAX_INSTRUCTIONS = 2000;
/** Instructions times characters: what one match may cost at worst. */
const MAX_WORK = 500_000;
/** The library's cached automaton is fastest on short texts, but a text that keeps it growing costs several times as much. */
const MAX_CACHED_WORK = MAX_WORK / 10;
const MAX_COMPILE_COST = 10_000;
const TOO_LARGE = "it is too large; repeat less";

// Quoted text, an escape, a class, flags, a count, or one character.
const TOKEN =
  /\\Q.*?(?:\\E|$)|\\[xpP]\{[^}]*\}|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]|\(\?[\w-]*\)|\{(?:\d+,)?(\d+),?\}|./gs;
/** A count after one of these repeats what came before it. */
const NO_ATOM = /^([*+?]|\(\?.*|\\Q\\E)$/;
/** To ignore case, the library visits each character of a range. */
const WIDE_RANGE = /-(?:\\x\{|[\u0800-\uffff])/g;
const WIDE_RANGE_COST = 1250;

export interface Pattern {
  test(text: string): boolean;
  /** How many characters it may be given at once. */
  reach: number;
}

/** A model's regular expression, run by RE2's algorithm, which takes time in proportion to the text and never backtracks. */
export async function compileRegex(source: string, { ignoreCase = false } = {}): Promise<Pattern> {
  const { RE2JS } = await import("re2js");
  try {
    if (compileCost(source, ignoreCase) > MAX_COMPILE_COST) throw new Error(TOO_LARGE);
    const compiled = RE2JS.compile(source, ignoreCase ? RE2JS.CASE_INSENSITIVE : 0);
    const size = compiled.programSize();
    if (size > MAX_INSTRUCTIONS) throw new Error(TOO_LARGE);
    return {
      test: (text) => (text.length * size > MAX_CACHED_WORK ? compiled.matcher(text).find() : compiled.test(text)),
      reach: Math.floor(MAX_WORK / size),
    };
  } catch (error) {
    throw new Error(`the pattern cannot be used (look-around and back-references never can): ${messageOf(error)}`);
  }
}

/** Roughly, in instructions. The true size is known only after compiling, which cannot yield. */
function compileCost(source: string, ignoreCase: boolean): number {
  const groupStarts: number[] = [];
  let total = 0;
  // Where the part that a count would repeat begins.
  let lastStart = 0;
  for (const [token, count] of source.matchAll(TOKEN)) {
    if (count) total += (total - lastStart) * Math.max(0, Number(count) - 1);
    else if (token === "(") groupStarts.push(total);
    else if (token === ")") lastStart = groupStarts.pop() ?? 0;
    else if (!NO_ATOM.test(token)) lastStart = total;
    if (!count) total += token.startsWith("\\Q") ? token.length : 1;
  }
  const folds = ignoreCase || /\(\?[a-zA-Z]*i/.test(source);
  return total + (folds ? (source.match(WIDE_RANGE)?.length ?? 0) * WIDE_RANGE_COST : 0);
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
