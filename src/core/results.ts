import { head } from "../util/text.ts";
import type { CallResult } from "./calls.ts";
import type { Outcome, ToolMessage } from "./message.ts";
import type { SettledResult } from "./middleware.ts";

/** How many characters of one result, and of all results of one step, a model is shown. */
export const RESULT_CHARS = 30_000;
export const STEP_CHARS = 80_000;

/** The tool with which a model reads on in a result that was cut. */
export const READ_RESULT = "read_result";
/** The id under which that tool gives the thread's writes. */
export const ALL_WRITES = "writes";

const ADVICE: Record<Exclude<Outcome, "ok" | "error">, string> = {
  invalid: "Nothing was sent. Correct the call and try again.",
  unavailable: "Do not guess what it would have returned: tell the user what could not be checked or done.",
  unknown:
    "It may or may not have taken effect. Do not repeat it: check the actual state with a read-only tool, or tell the user.",
  denied: "Do not try it again unless the user asks for it.",
  cancelled: "Call it again only if it is still needed.",
};

/** Makes the result of a call that returned none. It tells the model the cause, and what to do next. */
export function failedResult(outcome: keyof typeof ADVICE, cause: string): SettledResult {
  const sentence = cause.replace(/[.\s]*$/, ".");
  return { outcome, cause: sentence, text: `[${outcome}] ${sentence}\n${ADVICE[outcome]}` };
}

/** A step's results as the model sees them. Short ones stay whole, and long ones share what room is left. */
export function toolMessages(results: readonly CallResult[]): ToolMessage[] {
  const room = roomEach(results.map(lengthOf), STEP_CHARS);
  return results.map((result) => {
    const { callId, outcome, cause, text, images } = result;
    const message: ToolMessage = {
      role: "tool",
      toolCallId: callId,
      outcome,
      ...(cause && { cause }),
      content: text,
      ...(images && { images }),
    };
    if (lengthOf(result) <= room) return message;
    const shown = head(text, room);
    const mark = cutMark(shown.length, lengthOf(result), callId);
    return { ...message, content: `${shown}\n${mark}`, truncated: true };
  });
}

/** Tells the model that it was shown only the start of a text, and how to read the rest. */
export function cutMark(shown: number, total: number, id: string): string {
  return `[Cut after ${shown} of ${total} characters. To read on, search or query it, call ${READ_RESULT} with id "${id}".]`;
}

const lengthOf = ({ text, large }: CallResult): number => large?.text ?? text.length;

/** How many characters of each text may be shown, so that together they fit in `room`. */
export function roomEach(lengths: readonly number[], room: number): number {
  let left = room;
  for (const [index, length] of lengths.toSorted((a, b) => a - b).entries()) {
    const share = Math.min(RESULT_CHARS, Math.floor(left / (lengths.length - index)));
    if (length > share) return share;
    left -= length;
  }
  return RESULT_CHARS;
}
