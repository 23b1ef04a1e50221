/** One program with its arguments, and what follows it. */
export interface Step {
  argv: string[];
  /** Only redirections that touch no file. */
  redirects: string[];
  /** `|`, `&&`, `||` or `;`. */
  joint: string;
}

/** A step of these words alone. */
export function stepOf(argv: readonly string[] = []): Step {
  return { argv: [...argv], redirects: [], joint: ";" };
}

const TOKEN =
  /(?<space>[ \t]+|\\\r?\n)|(?<joint>&&|\|\||[|;]|\r?\n)|(?<redirect>(?<![^ \t])(?:2>&1|[12]?> ?\/dev\/null)(?![^\s|;&]))|'(?<single>[^']*)'|"(?<double>(?:[^"\\$`]|\\.)*)"|\\(?<escaped>.)|(?<plain>[^\s|;&<>()$`'"\\*?])/sy;

/**
 * Reads the small part of the shell's language in which the text alone says what will run: words, quotes, `|`, `&&`,
 * `||` and `;`. Throws for all else.
 */
export function parseScript(text: string): Step[] {
  const steps: Step[] = [];
  let step = stepOf();
  let word: string | undefined;
  const endWord = (): void => {
    if (word !== undefined) step.argv.push(word);
    word = undefined;
  };

  for (let at = 0; at < text.length; at = TOKEN.lastIndex) {
    TOKEN.lastIndex = at;
    const token = TOKEN.exec(text)?.groups;
    if (!token) throw new Error(unsupported(text.slice(at)));
    const part = token.plain ?? token.single ?? token.escaped ?? token.double?.replace(/\\([$`"\\])/g, "$1");
    if (part !== undefined) {
      word = (word ?? "") + part;
      continue;
    }
    endWord();
    if (token.redirect) step.redirects.push(token.redirect);
    if (!token.joint || (step.argv.length === 0 && token.joint.endsWith("\n"))) continue;
    if (step.argv.length === 0) throw new Error(`"${token.joint}" needs a command before it`);
    steps.push({ ...step, joint: token.joint.trim() || ";" });
    step = stepOf();
  }
  endWord();
  if (step.argv.length > 0) steps.push(step);
  if (steps.at(-1)?.joint !== ";") throw new Error("a command is missing at the end");
  return steps;
}

/** For `sh -c`. Every word is quoted, so the shell can read nothing into it that `steps` do not say. */
export function writeScript(steps: readonly Step[]): string {
  const quote = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;
  return steps.flatMap(({ argv, redirects, joint }) => [...argv.map(quote), ...redirects, joint]).join(" ");
}

function unsupported(rest: string): string {
  const [first = ""] = rest;
  if (first === "'" || (first === '"' && !/[$`]/.test(rest))) return `a ${first} is never closed`;
  const sign = first === '"' ? /[$`]/.exec(rest)?.[0] : first;
  return (
    `${JSON.stringify(sign)} cannot be used here: there are no variables, substitutions, wildcards, redirections or ` +
    "background jobs. Put it in single quotes to pass it as text"
  );
}
