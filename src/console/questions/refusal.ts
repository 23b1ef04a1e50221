import { hasCode } from "../api/client.ts";
import { sentence } from "../ui/format.ts";
import type { Problems } from "./input.ts";

/** The validators' words that mean little to a person, with what to say in their place. */
const PLAIN_WORDS: [RegExp, string][] = [
  [/must match pattern.*/s, "this is not in the expected format. “Write JSON” shows the exact rule"],
  [/^must match (a|exactly one) schema in \w+/, "this fits none of the forms that the question allows"],
  [/^must be >=/, "must be at least"],
  [/^must be <=/, "must be at most"],
  [/^must be >/, "must be more than"],
  [/^must be </, "must be less than"],
  [/\bNOT\b/, "not"],
];

/** What the service found wrong with an answer, if that is why the request failed. */
export function refusalIn(error: unknown): string | undefined {
  return hasCode(error, "invalid_answer") ? error.message.replace(/^.*?does not fit its schema: /, "") : undefined;
}

/**
 * Sorts the service's `field: message; field: message` out to the controls at `paths`. A message that names none of
 * them goes to the whole answer.
 */
export function placeRefusal(refusal: string, paths: string[]): Problems {
  const problems: Problems = new Map();
  const longestFirst = paths.toSorted((a, b) => b.length - a.length);
  for (const part of refusal.split(/; (?=[^\s:;]+: |must |and \d+ more$)/)) {
    const path = longestFirst.find((one) => part.startsWith(`${one}: `) || part.startsWith(`${one}.`)) ?? "";
    const message = path ? part.slice(path.length).replace(/^(: |\.)/, "") : part;
    const plain = PLAIN_WORDS.reduce((text, [words, better]) => text.replace(words, better), message);
    if (!problems.has(path)) problems.set(path, sentence(plain));
  }
  // Where a schema allows several forms, the service also says why the answer is none of the others.
  if (problems.size > 1 && /must match (a|exactly one) schema/.test(refusal)) problems.delete("");
  return problems;
}
