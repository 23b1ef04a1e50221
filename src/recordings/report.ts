import { type Check, describeUnused } from "./checks.ts";
import type { CaseResult, EvalReport } from "./evaluate.ts";

export function titleOf({ name, model }: CaseResult): string {
  return model === undefined ? name : `${name} [${model}]`;
}

/** Each failed check of a case, with what was expected above what happened. Equal failures are shown once. */
export function describeFailures({ attempts }: CaseResult): string {
  const failed = attempts.map(({ checks }) => checks.filter(({ passed }) => !passed));
  return tally(failed, describeCheck).join("\n");
}

/** What fails no check but should be seen: a recorded write that was not made, or an item that forbids nothing. */
export function warningsOf({ attempts, warnings }: CaseResult): string[] {
  const writes = attempts.map(({ unused }) => unused.filter(({ isWrite }) => isWrite));
  return [...tally(writes, (call, remark) => describeUnused(call) + remark), ...warnings];
}

/** Describes each of the attempts' items once, with a remark on how many attempts had it. */
function tally<T>(attempts: T[][], describe: (item: T, remark: string) => string): string[] {
  const counts = new Map<string, { item: T; count: number }>();
  for (const items of attempts)
    for (const [key, item] of new Map(items.map((each) => [describe(each, ""), each])))
      counts.set(key, { item, count: (counts.get(key)?.count ?? 0) + 1 });
  return Array.from(counts.values(), ({ item, count }) =>
    describe(item, attempts.length > 1 ? ` (${count} of ${attempts.length} attempts)` : ""),
  );
}

export function describeCheck({ check, expected, actual }: Omit<Check, "passed">, remark = ""): string {
  const aligned = (text: string): string => text.trim().replace(/\n+/g, "\n            ");
  return `${check}${remark}\n  expected: ${aligned(expected)}\n  happened: ${aligned(actual)}`;
}

/** The report in JUnit's XML format, with a test case for each case and model. */
export function toJunit({ cases }: EvalReport): string {
  const seconds = (results: CaseResult[]): string =>
    (results.flatMap(({ attempts }) => attempts).reduce((sum, { durationMs }) => sum + durationMs, 0) / 1000).toFixed(
      3,
    );
  const testCase = (result: CaseResult): string => {
    const { file = "belay", passed, attempts } = result;
    const message = `${attempts.filter((each) => !each.passed).length} of ${attempts.length} attempts failed`;
    const failure = passed ? "" : `<failure message="${message}">${xml(describeFailures(result))}</failure>`;
    const verdicts = attempts.flatMap(({ checks }) => checks.filter(({ check }) => check === "judge"));
    const remarks = [...warningsOf(result), ...verdicts.map(({ actual }) => actual)];
    const output = remarks.length > 0 ? `<system-out>${xml(remarks.join("\n"))}</system-out>` : "";
    const about = `name="${xml(titleOf(result))}" classname="${xml(file)}" time="${seconds([result])}"`;
    return `    <testcase ${about}>${failure}${output}</testcase>`;
  };
  const failures = cases.filter(({ passed }) => !passed).length;
  const totals = `name="belay eval" tests="${cases.length}" failures="${failures}" errors="0" time="${seconds(cases)}"`;
  const suite = [`  <testsuite ${totals}>`, ...cases.map(testCase), "  </testsuite>"];
  return ['<?xml version="1.0" encoding="UTF-8"?>', `<testsuites ${totals}>`, ...suite, "</testsuites>", ""].join("\n");
}

/** XML 1.0 cannot hold most control characters, even as references. */
function xml(text: string): string {
  return text
    .toWellFormed()
    .replace(/[^\P{Cc}\t\n]|[\uFFFE\uFFFF]/gu, "\uFFFD")
    .replace(/[&<>"]/g, (char) => `&#${char.charCodeAt(0)};`);
}
