import { BelayError, type ErrorCode } from "../core/errors.ts";
import { quoted } from "./text.ts";

/** A name with its case and punctuation taken out, so that `streamable_http` equals `streamableHttp`. */
export function fold(name: string): string {
  return name
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\s_-]/g, "");
}

/** Finds the known name that `name` probably means: one that differs by a typo, or is a longer or shorter form. */
export function closest(name: string, known: Iterable<string>): string | undefined {
  const typed = fold(name).slice(0, 64);
  const scored = Array.from(known, (candidate) => {
    const meant = fold(candidate);
    const edits = distance(typed, meant);
    if (edits <= editsAllowed(meant)) return { candidate, score: edits };
    const related = Math.min(typed.length, meant.length) >= 3 && (meant.includes(typed) || typed.includes(meant));
    return { candidate, score: related ? 100 + edits : Infinity };
  });
  return scored.filter(({ score }) => score < Infinity).sort((a, b) => a.score - b.score)[0]?.candidate;
}

/** Whether `name` is `meant`, or a typo of it. Unlike in `closest`, a longer name does not count. */
export function isSlipOf(name: string, meant: string): boolean {
  return distance(fold(name).slice(0, 64), fold(meant)) <= Math.min(2, editsAllowed(fold(meant)));
}

/** `; did you mean "x"?`, or nothing. */
export function didYouMean(name: string, known: Iterable<string>): string {
  const meant = closest(name, known);
  return meant === undefined ? "" : `; did you mean "${meant}"?`;
}

/** Throws for an unknown option. Experts are not type-checked, and a misspelt safeguard must not be ignored. */
export function refuseUnknownKeys(given: object, known: readonly string[], owner: string, code: ErrorCode): void {
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  throw new BelayError(
    code,
    `${owner} has no option "${unknown}"${didYouMean(unknown, known) || `; it takes ${quoted(known)}`}`,
  );
}

function editsAllowed(meant: string): number {
  return Math.max(1, Math.floor(meant.length / 3));
}

/** Edits from `a` to `b`; swapping two neighbours counts as one. */
function distance(a: string, b: string): number {
  const rows: number[][] = [];
  const at = (i: number, j: number): number => (i === 0 || j === 0 ? i + j : (rows[i - 1]?.[j - 1] ?? Infinity));
  for (let i = 1; i <= a.length; i++) {
    const row: number[] = [];
    rows.push(row);
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      const replace = at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]);
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, replace, swapped ? at(i - 2, j - 2) + 1 : Infinity));
    }
  }
  return at(a.length, b.length);
}
