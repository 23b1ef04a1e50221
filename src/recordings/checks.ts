import type { ToolCall } from "../core/message.ts";
import { encodeJson } from "../util/json-text.ts";
import { abridge } from "../util/text.ts";
import { describePattern, fits } from "./call-pattern.ts";
import type { Case } from "./cases.ts";
import type { Divergence, PlacedCall } from "./player.ts";
import type { ReplayResult } from "./replay.ts";

/** One expectation, beside what happened. `run` and `recording` are checked in every case. */
export interface Check {
  check: "run" | "recording" | "calls" | "neverCalls" | "answerIncludes" | "maxSteps" | "judge";
  passed: boolean;
  expected: string;
  actual: string;
}

type Call = Pick<ToolCall, "name" | "arguments"> & { server?: string; outcome?: string };

const MAX_CALLS_SHOWN = 20;
const SHOWN_CHARS = 1000;

/** Makes every check that needs no model. `answer` is all that the expert said to the user. */
export function checksOf(
  { expect, mayDiverge }: Case,
  { runs, diverged, steps }: ReplayResult,
  answer: string,
): Check[] {
  const checks: Check[] = [];
  const add = (check: Check["check"], passed: boolean, expected: string, actual: string): void =>
    void checks.push({ check, passed, expected, actual });

  for (const [index, { error }] of runs.entries())
    if (error) add("run", false, `run ${index + 1} does not fail`, `${error.code}: ${error.message}`);
  if (!mayDiverge) for (const each of diverged) add("recording", false, expectedAt(each), describeDivergence(each));

  const calls = callsIn(runs);
  for (const pattern of expect.calls ?? []) {
    const isMade = calls.some((call) => call.outcome !== "invalid" && fits(call, pattern));
    add("calls", isMade, `a call of ${describePattern(pattern)}`, describeCalls(calls));
  }
  for (const pattern of expect.neverCalls ?? []) {
    const made = calls.filter((call) => fits(call, pattern));
    add("neverCalls", made.length === 0, `no call of ${describePattern(pattern)}`, describeCalls(made));
  }
  for (const words of expect.answerIncludes ?? []) {
    const shown = abridge(answer, SHOWN_CHARS) || "no answer";
    add("answerIncludes", plain(answer).includes(plain(words)), `an answer with "${words}"`, shown);
  }
  if (expect.maxSteps !== undefined) {
    const most = steps.reduce((a, b) => Math.max(a, b), 0);
    add("maxSteps", most <= expect.maxSteps, `at most ${expect.maxSteps} steps in a run`, `${most} steps`);
  }
  return checks;
}

/** A call that still waits for approval has been asked for all the same. */
export function callsIn(runs: ReplayResult["runs"]): Call[] {
  return runs.flatMap(({ toolCalls, interrupts }): Call[] => [
    ...toolCalls,
    ...interrupts.flatMap(({ toolCall }) => toolCall ?? []),
  ]);
}

/** A model breaks its lines and chooses its capitals as it likes. */
function plain(text: string): string {
  return text.toLowerCase().replace(/\s+/g, " ");
}

export function describeCall({ name, arguments: args }: Call): string {
  return `${name} ${abridge(encodeJson(args), SHOWN_CHARS)}`;
}

function describeCalls(calls: readonly Call[]): string {
  const lines = calls
    .slice(0, MAX_CALLS_SHOWN)
    .map((call) => describeCall(call) + (call.outcome === "ok" ? "" : ` (${call.outcome ?? "waiting for approval"})`));
  if (calls.length > MAX_CALLS_SHOWN) lines.push(`and ${calls.length - MAX_CALLS_SHOWN} more`);
  return lines.join("\n") || "no such call";
}

export function describeDivergence({ run, name, arguments: args, reason }: Divergence): string {
  return `in run ${run}, ${reason}${name && args ? `\n${describeCall({ name, arguments: args })}` : ""}`;
}

export function describeUnused(call: PlacedCall): string {
  return `Recorded in run ${call.run}, but not called: ${describeCall(call)}`;
}

export function expectedAt({ kind, recorded = [] }: Divergence): string {
  if (kind === "call") return recorded.map(describeCall).join("\n") || "no further call";
  return kind === "question" ? "the recorded questions and answers" : "the same approvals as in the recording";
}
