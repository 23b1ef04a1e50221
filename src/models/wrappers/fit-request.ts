import { remindOfFiles } from "../../core/attachments.ts";
import type { Gap } from "../../core/gap.ts";
import { callsOf, type Message, type ToolMessage } from "../../core/message.ts";
import type { ModelRequest } from "../../core/model.ts";
import { READ_RESULT } from "../../core/results.ts";
import { head } from "../../util/text.ts";
import type { Sizes } from "../provider.ts";
import { type Step, stepsOf } from "../transcript.ts";
import { withoutAttachedImage } from "../workarounds.ts";

const SHORTEST_RESULT = 200;
const HISTORY_CUT = "Earlier messages were left out to fit the model's context window.";
const RESULTS_CUT = "The latest tool results were cut short to fit the model's context window.";
const FILES_CUT = "Attached files were cut short to fit the model's context window.";

export function requestBytes({ system = "", tools = [], messages }: ModelRequest, sizes: Sizes): number {
  const fixed = tools.reduce((sum, tool) => sum + sizes.ofTool(tool), Buffer.byteLength(system));
  return messages.reduce((sum, message) => sum + sizes.ofMessage(message), fixed);
}

/**
 * Keeps the latest steps that fit in `maxBytes`, and the question that the first of them answers. The current question,
 * the last step, any notes after it and what is pinned always stay. If those alone are too large, their attached
 * files are cut, and then the last step's results.
 */
export function fitRequest(
  request: ModelRequest,
  maxBytes: number,
  sizes: Sizes,
): { request: ModelRequest; gaps: Gap[] } {
  let excess = maxBytes === Infinity ? 0 : requestBytes(request, sizes) - maxBytes;
  if (excess <= 0) return { request, gaps: [] };
  const room = maxBytes - requestBytes({ ...request, messages: [] }, sizes);
  const sizeOf = (step: Step): number => requestBytes({ messages: messagesIn(step) }, sizes);
  const steps = stepsOf(request.messages);
  const questions = currentQuestions(steps, room, sizeOf);
  const [asked = -1] = questions;
  const last = steps.findLastIndex(({ message }, at) => at === asked || message.role === "assistant");

  // Cutting a fifth of the room at a time keeps the request's start the same for several steps, as prompt caches need.
  const stride = Math.max(1, room / 5);
  const target = excess - Math.ceil(excess / stride) * stride;
  let start = 0;
  /** The latest earlier question. It stays for as long as a step that answers it does. */
  let question: Step | undefined;
  const kept: Step[] = [];
  for (const step of steps) {
    if (step.message.role === "user") {
      excess -= question ? sizeOf(question) : 0;
      question = undefined;
    }
    if (excess <= target || start >= last) break;
    if (questions.includes(start) || "pinned" in step.message) kept.push(step);
    else if (step.message.role === "user") question = step;
    else excess -= sizeOf(step);
    start++;
  }
  kept.push(...(question ? [question] : []), ...steps.slice(start));

  const gaps: Gap[] = [];
  let { system } = request;
  if (kept.length < steps.length) {
    gaps.push({ kind: "history_cut", reason: HISTORY_CUT });
    const files = remindOfFiles(steps.slice(0, start).map(({ message }) => message));
    system = [system, noteAbout(steps.slice(asked + 1, start)), files].filter(Boolean).join("\n\n");
  }
  const excessWithFiles = excess;
  for (const [at, step] of kept.entries()) {
    const shorter = excess > 0 && cutFiles(step, excess);
    if (!shorter) continue;
    excess -= sizeOf(step) - sizeOf(shorter);
    kept[at] = shorter;
  }
  if (excess < excessWithFiles) gaps.push({ kind: "result_cut", reason: FILES_CUT });
  const lastStep = steps[last];
  const shortened = lastStep && excess > 0 && cutResults(lastStep, excess);
  if (shortened) gaps.push({ kind: "result_cut", reason: RESULTS_CUT });
  const messages = kept.flatMap((step) => messagesIn(shortened && step === lastStep ? shortened : step));
  return { request: { ...request, system, messages }, gaps };
}

function messagesIn({ message, results }: Step): Message[] {
  return [message, ...results];
}

/** Tells the model what was left out of this turn, so that it neither invents nor repeats what it cannot see. */
function noteAbout(dropped: readonly Step[]): string {
  const calls = dropped
    .flatMap(({ message, results }) => callsOf(message).map((call, at) => `${call.name} (${results[at]?.outcome})`))
    .slice(-30);
  const made = calls.length > 0 ? ` For the current request you have already called: ${calls.join(", ")}.` : "";
  return `Earlier messages were left out for lack of room.${made}`;
}

/**
 * Returns the position of the current question, which is the user's last logged message. A message that a pattern or a
 * middleware adds in the user's role has no id, and does not count. A message straight after results may be only a
 * tool's note, so the question before it is returned too, if both fit in half the room.
 */
function currentQuestions(steps: readonly Step[], room: number, sizeOf: (step: Step) => number): number[] {
  const fromUser = [...steps.entries()].filter(([, { message }]) => message.role === "user");
  const logged = fromUser.filter(([, { message }]) => message.id);
  const latest = logged.at(-1) ?? fromUser.at(-1);
  const opening = logged.findLast(([at]) => !steps[at - 1]?.results.length);
  if (!latest) return [];
  return opening && sizeOf(opening[1]) + sizeOf(latest[1]) <= room / 2 ? [opening[0], latest[0]] : [latest[0]];
}

/** Takes `excess` bytes off the files at the end of a user's message. What the person wrote stays, and images go last. */
function cutFiles({ message, results }: Step, excess: number): Step | undefined {
  if (message.role !== "user" || message.ownText === undefined) return undefined;
  const { content, ownText, addendum = "" } = message;
  const mark = `\n[Cut here to fit the context window. ${remindOfFiles([message])}]`;
  const shortest = addendum.length + ownText.length + 2 * SHORTEST_RESULT;
  const share = 1 - (excess + 2 * mark.length) / Buffer.byteLength(JSON.stringify(content));
  const fitting = Math.floor(content.length * share);
  const length = Math.max(shortest, fitting);
  const cut = length + mark.length < content.length ? { ...message, content: head(content, length) + mark } : message;
  const shorter = fitting < shortest ? withoutAttachedImage(cut) : cut;
  return shorter === message ? undefined : { message: shorter, results };
}

/** Takes `excess` bytes off a step's results, the longest first, and drops their images. Returns nothing if it cannot. */
function cutResults({ message, results }: Step, excess: number): Step | undefined {
  const tailBytes = (text: string, from: number): number => Buffer.byteLength(JSON.stringify(text.slice(from)));
  const saved = (length: number): number =>
    results.reduce(
      (sum, { content, addendum = "" }) => sum + tailBytes(content, length + addendum.length + SHORTEST_RESULT),
      0,
    );
  let length = Math.max(0, ...results.map(({ content }) => content.length));
  while (length > SHORTEST_RESULT && saved(length) < excess)
    length = Math.max(SHORTEST_RESULT, Math.floor(length * 0.8));
  if (!results.some(({ content, images }) => content.length > length || images)) return undefined;
  const cut = ({ content, toolCallId, addendum }: ToolMessage): string => {
    const ending = addendum ? `\n\n${addendum}` : "";
    if (content.length - ending.length <= length) return content;
    return `${head(content, length)}\n[Cut here to fit the context window. ${READ_RESULT} has all of it, with id "${toolCallId}".]${ending}`;
  };
  return {
    message,
    results: results.map((result) => ({ ...result, content: cut(result), images: undefined })),
  };
}
