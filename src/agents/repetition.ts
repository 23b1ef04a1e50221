import { isDeepStrictEqual } from "node:util";
import type { AssistantMessage, Message, ToolCall } from "../core/message.ts";
import { abridge, quoted } from "../util/text.ts";

/** After this many steps in a row that brought nothing new, the model is told. After `STOP_AFTER`, it must answer. */
const WARN_AFTER = 2;
const STOP_AFTER = 4;
/** How many steps back a call is looked for, and so the longest cycle that is found. */
const MAX_STEPS_BACK = 12;

interface CallAndResult {
  call: ToolCall;
  result: string;
}

/** A model that keeps making calls which it has already made in this turn, and getting the same results. */
export interface Repetition {
  mustStop: boolean;
  /** What to tell the model, if it has not been told already. */
  advice?: string;
  /** This is the reason of the reply's gap. */
  reason: string;
  /** Removes the calls from the model's message. If it has no text, the latest results take its place. */
  asAnswer(message: AssistantMessage): AssistantMessage;
}

export function findRepetition(messages: readonly Message[]): Repetition | undefined {
  const steps = latestSteps(messages);
  const isOld = (made: CallAndResult, at: number): boolean =>
    steps.slice(at + 1).some((step) => step.some((earlier) => isSame(earlier, made)));
  const repeats = steps.findIndex((step, at) => !step.every((made) => isOld(made, at)));
  const [latest] = steps;
  if (!latest || repeats < WARN_AFTER) return undefined;

  const tools = quoted(new Set(steps.slice(0, repeats).flatMap((step) => step.map(({ call }) => call.name))));
  const mustStop = repeats >= STOP_AFTER;
  const next = mustStop ? "Call no more tools. Answer now" : "Do not repeat them. Try something else, or answer";
  const results = latest.map(({ call, result }) => `${call.name}: ${abridge(result, 1000)}`).join("\n");
  const advice = `You keep making the same calls of ${tools}, with the same results. ${next} with what you have, and say what is missing.`;
  return {
    mustStop,
    advice,
    reason: `the model kept repeating calls of ${tools} with the same results, and had to answer with what it had`,
    asAnswer: ({ content }) => ({
      role: "assistant",
      content: content.trim()
        ? content
        : `I kept repeating the same calls, and stopped. The last results were:\n\n${results}`,
    }),
  };
}

/** Returns the unbroken run of tool-calling steps at the end of the thread, latest first. */
function latestSteps(messages: readonly Message[]): CallAndResult[][] {
  const steps: CallAndResult[][] = [];
  const results = new Map<string, string>();
  for (let at = messages.length - 1; at >= 0 && steps.length < MAX_STEPS_BACK; at--) {
    const message = messages[at];
    if (message?.role === "tool") {
      // A cut result ends with its call's id, which would make equal results differ.
      const { toolCallId, content, truncated } = message;
      results.set(toolCallId, truncated ? content.replace(toolCallId, "") : content);
    } else if (message?.role === "assistant" && message.toolCalls?.length) {
      steps.push(message.toolCalls.map((call) => ({ call, result: results.get(call.id) ?? "" })));
    } else break;
  }
  return steps;
}

function isSame(a: CallAndResult, b: CallAndResult): boolean {
  return a.call.name === b.call.name && a.result === b.result && isDeepStrictEqual(a.call.arguments, b.call.arguments);
}
