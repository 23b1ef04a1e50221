import { AssertionError } from "node:assert";
import type { EvalCase } from "./cases.ts";
import type { EvalOptions, EvalReport } from "./evaluate.ts";
import type { ReplayResult } from "./replay.ts";
import type { ReplayOptions } from "./replay-host.ts";

// What `belay/testing` offers. It loads on first use, since an expert in a service may import that entry point too.

/** A case's file, a folder of them, or a case as a value; or a list of these. */
type Cases = string | EvalCase | readonly (string | EvalCase)[];

/** Asks today's expert the recorded questions, and sends no call. `recording` is a file, or the JSON that it holds. */
export async function replay(recording: string | object, options?: ReplayOptions): Promise<ReplayResult> {
  return (await import("./replay.ts")).replay(recording, options);
}

/** Runs the cases, and reports on each. It throws only if a case is not valid. */
export async function evaluate(cases: Cases, options?: EvalOptions): Promise<EvalReport> {
  return (await import("./evaluate.ts")).evaluate(cases, options);
}

/** Works like `evaluate`, but throws if a case fails, with what was expected beside what happened. */
export async function assertCases(cases: Cases, options?: EvalOptions): Promise<EvalReport> {
  const report = await evaluate(cases, options);
  if (report.passed) return report;
  const { describeFailures, titleOf, warningsOf } = await import("./report.ts");
  const failed = report.cases.filter(({ passed }) => !passed);
  const message = failed
    .map((each) => [`The case "${titleOf(each)}" failed:`, describeFailures(each), ...warningsOf(each)].join("\n"))
    .join("\n\n");
  throw new AssertionError({ message });
}
