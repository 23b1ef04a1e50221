/** The first `length` UTF-16 units of `text` at most, never ending on half a surrogate pair. */
export function head(text: string, length: number): string {
  const last = text.charCodeAt(length - 1);
  return text.slice(0, last >= 0xd800 && last <= 0xdbff ? length - 1 : length);
}

/** `text`, or its start and an ellipsis. */
export function abridge(text: string, length: number): string {
  return text.length <= length ? text : `${head(text, length - 1)}…`;
}

/** Names as they read in an error message: `"a", "b"`. */
export function quoted(names: Iterable<string>): string {
  return Array.from(names, (name) => `"${name}"`).join(", ") || "none";
}

/** Escapes the characters that hide or reorder text, as JSON would write them. */
export function escapeInvisible(text: string): string {
  const escaped = (char: string): string =>
    char.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  return text.replace(/[\p{Cf}\p{Zl}\p{Zp}]/gu, escaped);
}

/** A name that someone chose, in quotes and on one line, so that it cannot pass for the words around it. */
export function quoteName(name: string): string {
  return escapeInvisible(JSON.stringify(name));
}

/** Whether `text` holds `part`, either as it is or as JSON would write it within a string. */
export function mentions(text: string, part: string): boolean {
  return text.includes(part) || text.includes(JSON.stringify(part).slice(1, -1));
}
