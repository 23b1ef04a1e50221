/** One line of the doctor's report. Only `fail` makes its exit status non-zero. */
export interface Check {
  status: "ok" | "note" | "fail";
  subject: string;
  detail: string;
  /** What to do about it. */
  fix?: string;
}

/** Advice for the failures whose messages match, and last for all others. */
export type Fixes = readonly [...(readonly [RegExp, string])[], string];

export function failure(subject: string, detail: string, fixes: Fixes): Check {
  const found = fixes.find((fix) => typeof fix === "string" || fix[0].test(detail));
  return { status: "fail", subject, detail, fix: typeof found === "string" ? found : found?.[1] };
}
