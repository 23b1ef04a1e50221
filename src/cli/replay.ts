import { describeCall, describeDivergence, describeUnused, expectedAt } from "../recordings/checks.ts";
import { replay } from "../recordings/replay.ts";
import { describeCheck } from "../recordings/report.ts";
import { faultPrinter } from "./fault-printer.ts";
import { counted, out } from "./terminal.ts";

/** `belay replay`. A divergence is a finding and no failure, so the exit status is 1 only if a run failed. */
export async function replayFile(file: string, flags: { dir: string; model?: string; json?: boolean }): Promise<void> {
  const result = await replay(file, { ...flags, logger: faultPrinter });
  const { runs, diverged, unused, said } = result;
  if (runs.some(({ status }) => status === "failed")) process.exitCode = 1;
  if (flags.json) return out.json(result);
  if (runs.length === 0) return out.line("The recording has no run, so there was nothing to ask.");

  for (const [index, { status, toolCalls, error }] of runs.entries()) {
    out.line(["bold", `Run ${index + 1}: ${status}`]);
    for (const call of toolCalls) out.line(["dim", `  ${describeCall(call)}: ${call.outcome}`]);
    for (const text of said[index] ?? []) out.line(`\n${text}`);
    if (error) out.line(["red", error.message]);
    out.line();
  }
  for (const each of diverged)
    out.line([
      "yellow",
      describeCheck({ check: "recording", expected: expectedAt(each), actual: describeDivergence(each) }),
    ]);
  for (const call of unused) out.line(["dim", describeUnused(call)]);
  const verdict = diverged.length > 0 ? `diverged in ${counted(diverged.length, "place")}` : "did not diverge";
  out.line(`The replay ${verdict}. No call was sent.`);
}
