import type { Project } from "../config/project.ts";
import { BelayError, badField } from "../core/errors.ts";
import type { Model } from "../core/model.ts";
import { addUsage, NO_USAGE, type Usage } from "../core/usage.ts";
import { packagePath } from "../util/manifest.ts";
import { type Case, type EvalCase, readCases } from "./cases.ts";
import { type Check, callsIn, checksOf, describeCall } from "./checks.ts";
import { judge } from "./judge.ts";
import { checkNeverCalls } from "./never-calls.ts";
import type { Divergence, UnusedCall } from "./player.ts";
import { play, toolsKnownTo } from "./replay.ts";
import { modelOf, projectFor, type ReplayOptions } from "./replay-host.ts";

export const MAX_REPEAT = 1000;

export interface EvalOptions extends Omit<ReplayOptions, "model"> {
  /** Takes the place of every expert's model. With several, each case runs on each of them. */
  model?: string | Model | readonly (string | Model)[];
  /** The model that judges. It is `judge` under `models` if there is one, and otherwise the default model. */
  judge?: string | Model;
  /** How often each case runs. It passes only if every attempt does. */
  repeat?: number;
  /** Is told before each attempt. `done` and `total` count the attempts of all cases. */
  onAttempt?(progress: { name: string; done: number; total: number }): void;
  onResult?(result: CaseResult): void;
}

export interface Attempt {
  passed: boolean;
  checks: Check[];
  diverged: Divergence[];
  /** The recorded calls that were not made. */
  unused: UnusedCall[];
  /** All that the expert said to the user. */
  answer: string;
  usage: Usage;
  /** Given if the case has a judge. */
  judgeUsage?: Usage;
  durationMs: number;
}

export interface CaseResult {
  name: string;
  file?: string;
  /** Given if a model was chosen. */
  model?: string;
  passed: boolean;
  /** The share of the attempts that passed, from 0 to 1. */
  passRate: number;
  usage: Usage;
  attempts: Attempt[];
  /** The items of `neverCalls` that no known tool can match. */
  warnings: string[];
}

/** `usage` is that of the experts, and `judgeUsage` that of the judge. */
export interface EvalReport {
  passed: boolean;
  cases: CaseResult[];
  usage: Usage;
  judgeUsage: Usage;
}

type Source = string | EvalCase;

/** Runs the cases in these files and folders, or those that are given as values. It throws if one is not valid. */
export async function evaluate(sources: Source | readonly Source[], options: EvalOptions = {}): Promise<EvalReport> {
  return evaluateIn(await projectFor({ ...options, model: undefined }), [sources].flat(), options);
}

/** Runs the packaged cases on the packaged Sentinel. Of the project, only the models count, so that scores can be compared. */
export async function evaluateSentinel(options: EvalOptions): Promise<EvalReport> {
  const project = await projectFor({ ...options, model: undefined });
  const { model } = project.config.experts.sentinel ?? {};
  const config = { ...project.config, experts: { sentinel: model === undefined ? {} : { model } } };
  const expertFiles = [packagePath("experts/sentinel.ts")];
  return evaluateIn({ ...project, config, expertFiles, servers: {} }, [packagePath("evals")], options);
}

async function evaluateIn(project: Project, sources: readonly Source[], options: EvalOptions): Promise<EvalReport> {
  const { repeat = 1 } = options;
  if (!Number.isInteger(repeat) || repeat < 1 || repeat > MAX_REPEAT)
    throw badField("repeat", `must be a whole number from 1 to ${MAX_REPEAT}`);
  const cases = await readCases(sources);
  const chosen = [options.model ?? []].flat();
  // A mistake in the last model's name should show before the first model has been paid for.
  for (const model of chosen) modelOf(project, model);
  const models = chosen.length > 0 ? chosen : [undefined];
  const total = cases.length * models.length * repeat;

  const warningsOf = new Map<Case, string[]>();
  for (const each of cases.filter(({ expect }) => expect.neverCalls)) {
    const tools = await toolsKnownTo(await each.script(), project, { ...options, model: models[0], logger: undefined });
    warningsOf.set(each, checkNeverCalls(each, tools));
  }

  const results: CaseResult[] = [];
  for (const each of cases) {
    for (const model of models) {
      const { name, file } = each;
      const attempts: Attempt[] = [];
      while (attempts.length < repeat) {
        options.onAttempt?.({ name, done: results.length * repeat + attempts.length, total });
        attempts.push(await attempt(each, project, { ...options, model }));
      }
      const passRate = attempts.filter(({ passed }) => passed).length / repeat;
      const named = typeof model === "object" ? model.name : model;
      const figures = { passed: passRate === 1, passRate, usage: usageOf(attempts) };
      const result = { name, file, model: named, ...figures, attempts, warnings: warningsOf.get(each) ?? [] };
      results.push(result);
      options.onResult?.(result);
    }
  }
  const judged = results.flatMap(({ attempts }) => attempts.flatMap(({ judgeUsage }) => judgeUsage ?? []));
  const judgeUsage = judged.reduce(addUsage, NO_USAGE);
  return { passed: results.every(({ passed }) => passed), cases: results, usage: usageOf(results), judgeUsage };
}

export function usageOf(parts: readonly { usage: Usage }[]): Usage {
  return parts.reduce((sum, { usage }) => addUsage(sum, usage), NO_USAGE);
}

async function attempt(
  each: Case,
  project: Project,
  options: ReplayOptions & Pick<EvalOptions, "judge">,
): Promise<Attempt> {
  const began = performance.now();
  const finish = (parts: Omit<Attempt, "passed" | "durationMs">): Attempt => ({
    passed: parts.checks.every(({ passed }) => passed),
    ...parts,
    durationMs: Math.round(performance.now() - began),
  });
  const script = await each.script();
  const played = await play(script, project, options).catch((error: unknown) => {
    if (error instanceof BelayError) return error;
    throw error;
  });
  if (played instanceof BelayError) {
    const check: Check = { check: "run", passed: false, expected: "the expert is asked", actual: played.message };
    return finish({ checks: [check], diverged: [], unused: [], answer: "", usage: NO_USAGE });
  }

  const { runs, diverged, unused } = played;
  const answer = played.said.flat().join("\n\n");
  const parts = { checks: checksOf(each, played, answer), diverged, unused, answer, usage: usageOf(runs) };
  const { judge: criterion } = each.expect;
  if (criterion === undefined) return finish(parts);
  const asked = script.turns.map((turn) => (turn.type === "run" ? (turn.messages.at(-1)?.content ?? "") : turn.text));
  const calls = callsIn(runs).map((call) => `${describeCall(call)}: ${call.outcome ?? "waiting for approval"}`);
  const { judge: model = project.config.models.judge ? "judge" : "default" } = options;
  const { check, usage } = await judge(() => modelOf(project, model), { criterion, asked, calls, answer });
  return finish({ ...parts, checks: [...parts.checks, check], judgeUsage: usage });
}
