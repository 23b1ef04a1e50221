/** What Markdown may read as markup anywhere in a line. Underscores between letters or digits are safe. */
const MARKUP = /[\\`*~]|<\S|\][(:]|&#?\w+;|(?<![\p{L}\p{N}_])_|_(?![\p{L}\p{N}_])/u;
/** A first word that would begin a heading, a quotation, a list, a rule or a check box. */
const BLOCK_MARK = /^(#+|>.*|[-+]+|\d+[.)]|\[|\[x\])$/i;
const ODD_SPACING = /^\s|\s$|\s\s|\t/;

/**
 * Turns one line of text into Markdown that shows exactly that text. Words that need it become code, and are not escaped
 * with backslashes, because a terminal shows the Markdown itself and people copy values from there.
 */
export function literal(text: string): string {
  // No code span can hold `\|` in a table, since the bar would end the cell.
  if (text.includes("\\|")) return text.replace(/[^\p{L}\p{N}|\P{ASCII}]/gu, escaped);
  if (ODD_SPACING.test(text) || text.includes("`")) return code(text);
  const needsCode = (word: string, index: number): boolean =>
    MARKUP.test(word) || (index === 0 && BLOCK_MARK.test(word));
  return text
    .split(" ")
    .map((word, index) => (needsCode(word, index) ? code(word) : word))
    .join(" ");
}

function escaped(char: string): string {
  return /[!-~]/.test(char) ? `\\${char}` : `&#${char.charCodeAt(0)};`;
}

export function code(text: string): string {
  const ticks = "`".repeat(longestTicks(text) + 1);
  // Markdown takes one space off each end, if both have one.
  return ticks.length > 1 || /^ .*\S.* $/.test(text) ? `${ticks} ${text} ${ticks}` : `\`${text}\``;
}

export function fenced(text: string): string {
  const fence = "`".repeat(Math.max(3, longestTicks(text) + 1));
  return `${fence}\n${text}\n${fence}`;
}

function longestTicks(text: string): number {
  return Math.max(0, ...Array.from(text.matchAll(/`+/g), ([run]) => run.length));
}
