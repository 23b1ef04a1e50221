import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { BelayError } from "../core/errors.ts";
import { totalTokens, type Usage } from "../core/usage.ts";
import {
  type CaseResult,
  type EvalOptions,
  type EvalReport,
  evaluate,
  evaluateSentinel,
  usageOf,
} from "../recordings/evaluate.ts";
import { describeFailures, titleOf, toJunit, warningsOf } from "../recordings/report.ts";
import { faultLogger } from "./fault-printer.ts";
import { aside, counted, oneLine, out, type Part } from "./terminal.ts";

interface EvalFlags {
  dir: string;
  model?: string[];
  judge?: string;
  repeat?: number;
  junit?: string;
  json?: boolean;
  sentinel?: boolean;
}

/** `belay eval`. */
export async function evalCases(paths: string[], { junit, json, sentinel, ...flags }: EvalFlags): Promise<void> {
  if (sentinel && paths.length > 0)
    throw new BelayError("invalid_request", "--sentinel runs the cases that come with Belay, and takes no others");
  const cases = paths.length > 0 ? paths : [join(flags.dir, "evals")];
  if (!sentinel && paths.length === 0 && !cases.every((folder) => existsSync(folder))) {
    const advice = '"belay init" writes a first case, and "belay eval --sentinel" runs those that come with Belay';
    throw new BelayError("not_found", `there is no folder ${cases[0]}. ${advice}`);
  }
  // A report that cannot be written should show before the models have been paid for.
  if (junit) await mkdir(dirname(junit), { recursive: true }).then(() => writeFile(junit, ""));
  const onAttempt: EvalOptions["onAttempt"] = ({ name, done, total }) =>
    showProgress(`[${done + 1}/${total}] ${oneLine(name, 60)}`);
  // Each attempt of a case may meet the same fault.
  const faults = new Set<string>();
  const onResult = (result: CaseResult): void => {
    showProgress("");
    if (!json) printCase(result);
    for (const fault of faults) aside.line(["red", `      ${fault}`]);
    faults.clear();
  };
  const options = { ...flags, onAttempt, onResult, logger: faultLogger((fault) => faults.add(fault)) };
  const report = await (sentinel ? evaluateSentinel(options) : evaluate(cases, options)).finally(() =>
    showProgress(""),
  );
  if (!report.passed) process.exitCode = 1;
  if (junit) await writeFile(junit, toJunit(report));
  if (json) out.json(report);
  else printTotals(report);
}

/** Rewrites the terminal's last line. */
function showProgress(text: string): void {
  if (aside.isTerminal) process.stderr.write(`\r\u001b[K${aside.paint(["dim", text])}`);
}

function printCase(result: CaseResult): void {
  const { passed, attempts, usage } = result;
  const rate = attempts.length > 1 ? [passRate([result])] : [];
  const figures = [...rate, describeUsage(usage)].join(", ");
  out.line(passed ? ["green", "pass"] : ["red", "FAIL"], `  ${oneLine(titleOf(result))}  `, ["dim", figures]);
  const indented = (text: string): string => text.replace(/^/gm, "      ");
  if (!passed) out.line(indented([result.file, describeFailures(result)].join("\n")));
  for (const warning of warningsOf(result)) out.line(["yellow", indented(warning)]);
  const verdict = attempts[0]?.checks.find((each) => each.check === "judge" && each.passed);
  if (verdict) out.line(["dim", indented(verdict.actual)]);
}

function printTotals({ cases, usage, judgeUsage }: EvalReport): void {
  const models = [...new Set(cases.map(({ model }) => model))];
  const passing = (results: CaseResult[]): string =>
    `${results.filter(({ passed }) => passed).length} of ${counted(results.length, "case")} passed`;
  out.line();
  if (models.length > 1) {
    const rows = models.map((model = ""): Part[] => {
      const own = cases.filter((each) => each.model === model);
      return [["bold", model], passing(own), passRate(own), describeUsage(usageOf(own))];
    });
    out.table(rows);
  } else out.line(`${passing(cases)}, with ${describeUsage(usage)}.`);
  if (totalTokens(judgeUsage) > 0) out.line(`The judge used ${describeUsage(judgeUsage)}.`);
}

function passRate(results: CaseResult[]): string {
  const attempts = results.flatMap((result) => result.attempts);
  const passed = attempts.filter((attempt) => attempt.passed).length;
  return `${passed}/${attempts.length} attempts (${Math.floor((100 * passed) / attempts.length)}%)`;
}

function describeUsage(usage: Usage): string {
  const { costUsd, unpricedTokens } = usage;
  const cost = costUsd === undefined ? "" : ` for ${unpricedTokens ? "at least " : ""}$${costUsd.toFixed(4)}`;
  return counted(totalTokens(usage), "token") + cost;
}
