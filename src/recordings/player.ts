import type { RunContext } from "../core/context.ts";
import type { Interrupt, Reply } from "../core/events.ts";
import { isOutage } from "../core/gap.ts";
import { intentOf, type ToolCall } from "../core/message.ts";
import type { ToolInvocation } from "../core/middleware.ts";
import type { StandIn } from "../core/replay.ts";
import type { OfferedTool } from "../core/requests.ts";
import { failedResult, READ_RESULT } from "../core/results.ts";
import type { Tool, ToolContext, ToolResult } from "../core/tool.ts";
import { matchesTool } from "../host/trigger-policy.ts";
import { plainAlias } from "../mcp/names.ts";
import { isYes } from "../runs/answers.ts";
import { FIND_TOOLS } from "../tools/tool-search.ts";
import type { JsonObject } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { REPLAY_USER, type ScriptedCall, type ScriptedQuestion, type ScriptedRun } from "./script.ts";
import type { Redactor } from "./secrets.ts";

/** A call, and the run that made it. Runs count from 1. */
export interface PlacedCall {
  run: number;
  name: string;
  arguments: JsonObject;
}

/** A recorded call that a replay did not make. */
export interface UnusedCall extends PlacedCall {
  /** It is `true` unless the tool was read-only. */
  isWrite: boolean;
}

/**
 * A place where a replay left its recording.
 *
 * - `call`: the recording has no result for this call, or the call is no longer valid. `recorded` has the calls that it had left at that point of the run.
 * - `approval_added`: the call needs approval now, and did not then. The replay approves it.
 * - `approval_removed`: the call needed approval then, and does not now.
 * - `question`: the recording has no answer that fits this question, so the run stays paused.
 */
export interface Divergence extends Partial<PlacedCall> {
  kind: "call" | "approval_added" | "approval_removed" | "question";
  run: number;
  reason: string;
  recorded?: Omit<PlacedCall, "run">[];
}

/** How many of the recorded calls a divergence lists. */
const MAX_LISTED = 5;

/** Answers the calls and the questions of one replay from its script, and notes where the two part. */
export class Player implements StandIn {
  readonly diverged: Divergence[] = [];
  /** The scripted calls that have answered no call yet. They are keyed by name and arguments, or by name alone. */
  readonly #left = new Map<string, { call: ScriptedCall; run: ScriptedRun }[]>();
  /** What answers each of the replay's calls, by its id. */
  readonly #matches = new Map<string, ScriptedCall | undefined>();
  readonly #used = new Set<ScriptedCall | ScriptedQuestion>();
  readonly #askedAbout = new Set<string>();
  /** The ids of the calls of sub-agents, hand-offs and the like, which the recording does not answer. */
  readonly #inRun = new Set<string>();
  #index = -1;

  constructor(
    private readonly runs: readonly ScriptedRun[],
    private readonly hide: Redactor,
    private readonly matchLoosely: readonly string[] = [],
  ) {
    for (const run of runs) {
      for (const call of run.calls) {
        const key = call.arguments ? this.#keyOf({ ...call, arguments: call.arguments }) : call.name;
        this.#left.set(key, this.#left.get(key) ?? []);
        this.#left.get(key)?.push({ call, run });
      }
    }
  }

  beginRun(run: ScriptedRun): void {
    this.#index = this.runs.indexOf(run, this.#index + 1);
  }

  /** Is told of each call before its arguments are checked. */
  asked({ call, tool }: ToolInvocation): void {
    if (tool && this.#staysInRun(tool)) this.#inRun.add(call.id);
  }

  /** Takes note of the calls that never reached a tool, such as one of a tool that does not exist. */
  endRun({ toolCalls }: Reply): void {
    for (const call of toolCalls) {
      if (this.#inRun.has(call.id) || this.#matches.has(call.id)) continue;
      const match = this.#match(call);
      if (call.outcome === "invalid" && match?.result && match.result.outcome !== "invalid" && !match.isMadeUp)
        this.#diverge("call", `was valid in the recording, and is not now: ${this.hide.text(call.cause ?? "")}`, call);
    }
  }

  /** The recorded calls that the replay has not made. A made-up result is only on offer, and so is not among them. */
  get unused(): UnusedCall[] {
    return this.runs.flatMap((run, index) =>
      run.calls.some(({ isMadeUp }) => isMadeUp)
        ? []
        : this.#unusedIn(run).map((call) => ({
            run: index + 1,
            ...call,
            isWrite: !run.tools.get(call.name)?.readOnly,
          })),
    );
  }

  toolsOf(server: string, ctx: RunContext | undefined): OfferedTool[] {
    for (const gap of this.#run?.gaps ?? []) if (isOutage(gap) && gap.server === server) ctx?.reportGap(gap);
    const isOfServer = (tool: OfferedTool): boolean =>
      tool.server === undefined
        ? this.#isMadeUp(tool) && tool.name.startsWith(plainAlias(server, ""))
        : tool.server === server;
    return [...(this.#run?.tools.values() ?? [])].filter(isOfServer);
  }

  toolFor(call: ToolCall, tool: Tool): Tool {
    if (!this.#staysInRun(tool)) return { ...tool, call: async (_args, ctx) => this.#play(call, ctx) };
    this.#matches.set(call.id, undefined);
    return tool;
  }

  /** Gives the next answer to a question, or nothing if it has to stay open. */
  answerTo({ id, text, toolCall, approvedBy = [] }: Interrupt): ScriptedQuestion["answers"][number] | undefined {
    if (!toolCall) return this.#answerByText(this.hide.text(text));
    const match = this.#match(toolCall);
    if (match && !match.approval && !match.isMadeUp && !this.#askedAbout.has(toolCall.id))
      this.#diverge("approval_added", "needs approval now, and did not in the recording", toolCall);
    this.#askedAbout.add(toolCall.id);
    const answers = match?.approval?.answers;
    const recorded = answers?.[approvedBy.length];
    const wasLeftOpen = answers && !recorded && (!match?.result || !isYes(answers.at(-1)?.answer));
    if (recorded || wasLeftOpen) return recorded;
    // Today's rule may ask for more people than the recording has, and each of them needs another name.
    return {
      answer: { approved: true },
      by: approvedBy.length > 0 ? `${REPLAY_USER}-${id}-${approvedBy.length}` : REPLAY_USER,
    };
  }

  /** Takes note that a recorded answer was refused. */
  refused({ toolCall }: Interrupt, why: string): void {
    this.#diverge("question", `the recorded answer is refused now: ${why}`, toolCall);
  }

  get #run(): ScriptedRun | undefined {
    return this.runs[this.#index];
  }

  #staysInRun(tool: Tool): boolean {
    return tool.staysInRun === true && !this.#isMadeUp(tool);
  }

  #isMadeUp({ name }: { name: string }): boolean {
    return this.#run?.calls.some((call) => call.isMadeUp && call.name === name) ?? false;
  }

  /** A recording has `[hidden]` in place of each secret, so the call must have that too in order to match. */
  #keyOf({ name, arguments: args }: Pick<ToolCall, "name" | "arguments">): string {
    return intentOf({ name, arguments: this.hide.json(args) });
  }

  /** Matches by name and arguments, and then in order. A call of the same run goes before those of other runs. */
  #match(call: ToolCall): ScriptedCall | undefined {
    if (this.#matches.has(call.id)) return this.#matches.get(call.id);
    const alike = this.#left.get(this.#keyOf(call));
    const candidates = alike?.length ? alike : (this.#left.get(call.name) ?? []);
    const at = Math.max(
      0,
      candidates.findIndex(({ run }) => run === this.#run),
    );
    const match = candidates[at]?.call ?? this.#mostSimilar(call);
    this.#matches.set(call.id, match);
    if (match) this.#used.add(match);
    else this.#diverge("call", alike ? "is called more often than in the recording" : "is not in the recording", call);
    if (!match?.repeats) candidates.splice(at, 1);
    return match;
  }

  /** Of the run's recorded reads with this tool, the one whose arguments share most words, or else one that has none. */
  #mostSimilar({ name, arguments: args }: ToolCall): ScriptedCall | undefined {
    const tool = this.#run?.tools.get(name);
    if (!tool?.readOnly || !this.matchLoosely.some((pattern) => matchesTool(pattern, tool))) return undefined;
    const words = wordsOf(args);
    const scored = (this.#run?.calls ?? []).flatMap((call) => {
      if (call.name !== name) return [];
      const own = [...wordsOf(call.arguments)];
      const shared = own.filter((word) => words.has(word)).length;
      return shared > 0 || own.length === 0 ? { call, shared } : [];
    });
    return scored.sort((a, b) => b.shared - a.shared)[0]?.call;
  }

  #play(call: ToolCall, ctx: ToolContext): ToolResult {
    const match = this.#match(call);
    const wasDenied = match?.result?.outcome === "denied";
    if (match?.approval && (wasDenied || !this.#askedAbout.has(call.id))) {
      const reason = match.isMadeUp
        ? "asked for no approval, so the case could not deny it"
        : "needed an approval in the recording that it does not need now";
      this.#diverge("approval_removed", reason, call);
    }
    if (!match?.result || wasDenied)
      return failedResult("unavailable", `There is no result for this call of ${call.name}`);
    const { effects, ...result } = match.result;
    for (const update of effects?.updates ?? []) ctx.update(update);
    for (const gap of this.#run?.gaps ?? []) if (gap.callId === match.id) ctx.reportGap({ ...gap, callId: call.id });
    return { ...result, jump: effects?.jump };
  }

  #answerByText(text: string): ScriptedQuestion["answers"][number] | undefined {
    const question = this.#run?.questions.find((each) => each.text === text && !this.#used.has(each));
    if (question) this.#used.add(question);
    else this.#diverge("question", `the question "${text}" is not in the recording`);
    return question?.answers[0];
  }

  #unusedIn({ calls, tools }: ScriptedRun): Omit<PlacedCall, "run">[] {
    const staysInRun = (name: string): boolean =>
      tools.get(name)?.staysInRun ?? (name === READ_RESULT || name === FIND_TOOLS);
    return calls
      .filter((call) => !this.#used.has(call) && !staysInRun(call.name))
      .map(({ name, arguments: args = {} }) => ({ name, arguments: args }));
  }

  #diverge(kind: Divergence["kind"], reason: string, call?: ToolCall): void {
    const about = call && { name: call.name, arguments: this.hide.json(call.arguments) };
    const left = kind === "call" && this.#run ? this.#unusedIn(this.#run) : undefined;
    const recorded = left?.sort((a, b) => Number(b.name === call?.name) - Number(a.name === call?.name));
    const instead = recorded && { recorded: recorded.slice(0, MAX_LISTED) };
    this.diverged.push({
      kind,
      run: this.#index + 1,
      ...about,
      reason: call && kind !== "question" ? `${call.name} ${reason}` : reason,
      ...instead,
    });
  }
}

/** The words in the values of a call's arguments. Times and other numbers say little of what it asks for. */
function wordsOf(args: JsonObject = {}): Set<string> {
  return new Set(encodeJson(Object.values(args)).match(/(?<![\p{L}\d_])\p{L}[\p{L}\d_]+/gu));
}
