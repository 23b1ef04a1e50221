import { callsOf, type Message, type ToolCall, type ToolMessage } from "../core/message.ts";
import { head } from "../util/text.ts";

/** A message, and one result for each of its calls. Nothing that shortens a thread ever splits a step. */
export interface Step {
  /** The place of `lead` in the thread. */
  at: number;
  lead: Exclude<Message, ToolMessage>;
  results: ToolMessage[];
}

const SHORTEST_RESULT = 200;

/**
 * Groups a thread into steps that every provider takes. Belay's own threads need no mending, but a direct caller's
 * may: a call with no result gets one, a result with no call goes, and a reused id is replaced. `ids` are those of the
 * calls before `from`, and it adds the rest.
 */
export function stepsOf(messages: readonly Message[], from = 0, ids = new Set<string>()): Step[] {
  const steps: Step[] = [];
  for (let at = from; at < messages.length; at++) {
    const lead = messages[at];
    if (!lead || lead.role === "tool") continue;
    if (lead.role !== "assistant" || !lead.toolCalls?.length) {
      if (lead.content || lead.role === "user") steps.push({ at, lead, results: [] });
      continue;
    }
    const unclaimed = resultsAfter(messages, at);
    const results: ToolMessage[] = [];
    const toolCalls = lead.toolCalls.map((call): ToolCall => {
      const found = unclaimed.findIndex((result) => result.toolCallId === call.id);
      const result = (found >= 0 && unclaimed.splice(found, 1)[0]) || missingResult(call);
      let { id } = call;
      while (ids.has(id)) id += `#${ids.size}`;
      ids.add(id);
      results.push(id === call.id ? result : { ...result, toolCallId: id });
      return id === call.id ? call : { ...call, id };
    });
    steps.push({ at, lead: { ...lead, toolCalls }, results });
  }
  return steps;
}

function resultsAfter(messages: readonly Message[], position: number): ToolMessage[] {
  const results: ToolMessage[] = [];
  for (let next = messages[position + 1]; next?.role === "tool"; next = messages[position + 1 + results.length]) {
    results.push(next);
  }
  return results;
}

function missingResult({ id }: ToolCall): ToolMessage {
  return {
    role: "tool",
    toolCallId: id,
    outcome: "unknown",
    content: "No result was recorded. The call may have run.",
  };
}

export interface Fitted {
  steps: readonly Step[];
  /** What was lost, in words for the user. */
  caveats: string[];
  /** The same for the model, so that it neither invents nor repeats what it cannot see. */
  note?: string;
}

/**
 * Keeps the latest steps that fit in `room`, and the question that the first of them answers. The current question,
 * the last step and any notes after it always stay; if they are too large by themselves, that step's results are cut.
 */
export function fit(steps: readonly Step[], room: number, sizeOf: (step: Step) => number): Fitted {
  let size = room === Number.POSITIVE_INFINITY ? 0 : steps.reduce((sum, step) => sum + sizeOf(step), 0);
  if (size <= room) return { steps, caveats: [] };
  const questions = currentQuestions(steps, room, sizeOf);
  const [asked = -1] = questions;
  const last = steps.findLastIndex(({ lead }, index) => index === asked || lead.role === "assistant");

  // Cutting in strides keeps the start of the request the same for several steps, which prompt caches depend on.
  const stride = Math.max(1, room / 5);
  const target = size - Math.ceil((size - room) / stride) * stride;
  let start = 0;
  let question: Step | undefined;
  const kept: Step[] = [];
  for (const step of steps) {
    if (step.lead.role === "user") {
      size -= question ? sizeOf(question) : 0;
      question = undefined;
    }
    if (size <= target || start >= last) break;
    if (questions.includes(start)) kept.push(step);
    else if (step.lead.role === "user") question = step;
    else size -= sizeOf(step);
    start++;
  }
  const shown = [...kept, ...(question ? [question] : []), ...steps.slice(start)];
  const dropped = shown.length < steps.length;
  const caveats = dropped ? ["Earlier messages were left out to fit the model's context window."] : [];

  const latest = steps[last];
  const cut = latest && size > room ? cutResults(latest, size - room) : undefined;
  if (cut) {
    shown[shown.length - (steps.length - last)] = cut;
    caveats.push("The latest tool results were cut short to fit the model's context window.");
  }
  const unseen = steps
    .slice(asked + 1, start)
    .flatMap(({ lead, results }) => callsOf(lead).map((call, index) => `${call.name} (${results[index]?.outcome})`))
    .slice(-30);
  const made = unseen.length > 0 ? ` For the current request you have already called: ${unseen.join(", ")}.` : "";
  return {
    steps: shown,
    caveats,
    note: dropped ? `Earlier messages were left out for lack of room.${made}` : undefined,
  };
}

/**
 * Where the current question is. It is the user's last logged message: a pattern's or a middleware's words in that voice
 * have no id. One that comes straight after results may be just a tool's note, so the one before it counts too, if it fits.
 */
function currentQuestions(steps: readonly Step[], room: number, sizeOf: (step: Step) => number): number[] {
  const said = [...steps.entries()].filter(([, { lead }]) => lead.role === "user");
  const logged = said.filter(([, { lead }]) => lead.id);
  const latest = logged.at(-1) ?? said.at(-1);
  const opening = logged.findLast(([index]) => !steps[index - 1]?.results.length);
  if (!latest) return [];
  return opening && sizeOf(opening[1]) + sizeOf(latest[1]) <= room / 2 ? [opening[0], latest[0]] : [latest[0]];
}

/** Takes `excess` bytes off a step's results, the longest first, and drops their images. */
function cutResults({ at, lead, results }: Step, excess: number): Step | undefined {
  const saved = (length: number): number =>
    results.reduce(
      (sum, { content }) => sum + Buffer.byteLength(JSON.stringify(content.slice(length + SHORTEST_RESULT))),
      0,
    );
  let length = Math.max(0, ...results.map(({ content }) => content.length));
  while (length > SHORTEST_RESULT && saved(length) < excess)
    length = Math.max(SHORTEST_RESULT, Math.floor(length * 0.8));
  if (!results.some(({ content, images }) => content.length > length || images)) return undefined;
  const shorten = (content: string): string =>
    content.length > length ? `${head(content, length)}\n[Cut here to fit the context window.]` : content;
  return {
    at,
    lead,
    results: results.map((result) => ({ ...result, content: shorten(result.content), images: undefined })),
  };
}
