import { callsOf, type Message, type ToolCall, type ToolMessage } from "../core/message.ts";
import { withAuthorLine } from "./authors.ts";
import { GO_ON } from "./fillers.ts";
import { PrefixCache } from "./prefix-cache.ts";

/** A message and the tool results that follow it. Nothing that shortens a thread ever splits a step. */
export interface Step {
  message: Exclude<Message, ToolMessage>;
  results: ToolMessage[];
}

export function stepsOf(messages: readonly Message[]): Step[] {
  const steps: Step[] = [];
  for (const message of messages) {
    if (message.role === "tool") steps.at(-1)?.results.push(message);
    else steps.push({ message, results: [] });
  }
  return steps;
}

/**
 * Returns a thread in which each call has a unique id and one result, in the order of the calls. Belay's own threads
 * need no repair, but a direct caller's may: a call with no result gets one, a result with no call is dropped, and a
 * reused id is replaced. A person's message gains a line with its author. A blank answer is dropped, and the model is
 * never asked to speak first or straight after itself. Any other message that needs no repair stays the same object,
 * so that its encoding stays cached.
 */
export function wellFormed(messages: readonly Message[]): Message[] {
  const { thread } = repairs.update(messages, repair);
  return awaitsAnswer(thread) ? thread : [...thread, GO_ON];
}

/** Whether a user or a tool has the last word. Many servers refuse any other request, or continue its last message. */
function awaitsAnswer(thread: readonly Message[]): boolean {
  const role = thread.findLast(({ role }) => role !== "system")?.role;
  return role === "user" || role === "tool";
}

type Repaired = { thread: Message[]; usedIds: Set<string> };
const repairs = new PrefixCache<Repaired>();

function repair(messages: readonly Message[], earlier?: Repaired): Repaired {
  const thread = [...(earlier?.thread ?? [])];
  const usedIds = earlier?.usedIds ?? new Set<string>();
  for (const { message, results } of stepsOf(messages)) {
    if (message.role !== "user" && callsOf(message).length === 0 && !message.content.trim()) continue;
    if (message.role === "assistant" && !awaitsAnswer(thread)) thread.push(GO_ON);
    if (message.role !== "assistant" || !message.toolCalls?.length) {
      thread.push(withAuthorLine(message));
      continue;
    }
    const position = thread.push(message) - 1;
    let { toolCalls } = message;
    for (const [at, call] of message.toolCalls.entries()) {
      const found = results.findIndex(({ toolCallId }) => toolCallId === call.id);
      const result = (found >= 0 && results.splice(found, 1)[0]) || missingResult(call);
      let { id } = call;
      while (usedIds.has(id)) id += `#${usedIds.size}`;
      usedIds.add(id);
      thread.push(id === call.id ? result : { ...result, toolCallId: id });
      if (id !== call.id) toolCalls = toolCalls.with(at, { ...call, id });
    }
    if (toolCalls !== message.toolCalls) thread[position] = { ...message, toolCalls };
  }
  return { thread, usedIds };
}

function missingResult({ id }: ToolCall): ToolMessage {
  const content = "No result was recorded. The call may have run.";
  return { role: "tool", toolCallId: id, outcome: "unknown", content };
}
