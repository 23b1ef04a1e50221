import { isSubAgentBranch } from "../core/events.ts";
import { attachmentsOf, type ToolCall } from "../core/message.ts";
import { totalTokens } from "../core/usage.ts";
import { code, fenced, literal } from "../models/offline/literal.ts";
import { isObject } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { abridge, escapeInvisible, head } from "../util/text.ts";
import type { EventOf, RecordedEvent, RecordingHead } from "./format.ts";

const MESSAGE_CHARS = 20_000;
const RESULT_CHARS = 2000;
const LINE_CHARS = 2000;

/** A sentence in Markdown, and the text that is quoted under it. */
type Item = [sentence: string, quotation?: string, maxChars?: number];

/** A thread as Markdown, for a post-mortem. What people, models and tools wrote is quoted, and never becomes markup. */
export async function* timeline(
  { thread, exportedAt }: RecordingHead,
  events: AsyncIterable<RecordedEvent>,
): AsyncGenerator<string> {
  const origin = thread.trigger === undefined ? inline(thread.user) : `the trigger ${inline(thread.trigger)}`;
  yield `# ${inline(thread.title) || "Thread"}\n\n`;
  yield `Thread ${inline(thread.id)} of ${inline(thread.tenant)}, begun by ${origin}. `;
  yield `Exported on ${exportedAt.slice(0, 10)}. Times are in UTC.\n`;
  const narrator = new Narrator();
  let day = "";
  for await (const event of events) {
    const [sentence, quotation, maxChars = MESSAGE_CHARS] = narrator.itemOf(event) ?? [];
    if (!sentence) continue;
    if (!event.time.startsWith(day) || !day) {
      day = event.time.slice(0, 10);
      yield `\n## ${day}\n`;
    }
    yield `\n**${event.time.slice(11, 19)}** ${sentence}\n${quotation ? `\n${quote(quotation, maxChars)}\n` : ""}`;
    for (const { name, mimeType, text } of event.type === "request" ? event.messages.flatMap(attachmentsOf) : [])
      yield `\nAttached: ${inline(name)} (${inline(mimeType)})\n${text ? `\n${quote(text, RESULT_CHARS)}\n` : ""}`;
  }
  for (const sentence of narrator.unfinished()) yield `\n${sentence}\n`;
}

class Narrator {
  /** The expert of each open run. */
  readonly #experts = new Map<string, string>();
  /** The questions of the open runs. */
  readonly #questions = new Map<string, EventOf<"question">>();
  readonly #unknownWrites = new Map<string, string>();

  itemOf(event: RecordedEvent): Item | undefined {
    switch (event.type) {
      case "request":
        this.#experts.set(event.runId, event.expert);
        return [`${inline(event.user)} asked ${inline(event.expert)}:`, event.messages.at(-1)?.content];
      case "addition":
        return ["More alerts joined the waiting request:", event.text];
      case "note":
        return [`${inline(event.author)} added a note:`, event.text];
      case "message":
        return event.role === "assistant" && event.text ? [`${this.#speaker(event)} said:`, event.text] : undefined;
      case "call":
        return this.#call(event);
      case "question": {
        this.#questions.set(event.id, event);
        const whom = event.role === undefined ? "" : ` someone with the role ${inline(event.role)}`;
        const asked = `${this.#speaker(event)} asked${whom}`;
        return event.toolCall ? [`${asked} for approval of ${describe(event.toolCall)}.`] : [`${asked}:`, event.text];
      }
      case "answer":
        return this.#answer(event);
      case "gap": {
        const { server, tool = server, reason } = event.gap;
        return [`Gap${tool === undefined ? "" : ` in ${inline(tool)}`}: ${inline(reason)}`];
      }
      case "end":
        return this.#end(event);
      case "settled": {
        const write = this.#unknownWrites.get(event.writeId) ?? inline(event.writeId);
        return [
          `${inline(event.by)} found that ${write} ${event.happened ? "took" : "did not take"} effect.`,
          event.note,
        ];
      }
      default:
        return undefined;
    }
  }

  unfinished(): string[] {
    return Array.from(this.#experts.values(), (expert) => `A run of ${inline(expert)} was still open at the export.`);
  }

  #speaker({ runId, branch = "" }: { runId: string; branch?: string }): string {
    const subAgent = isSubAgentBranch(branch) && branch.split("/@").at(-1)?.split(".")[0];
    return subAgent ? `The sub-agent ${inline(subAgent)}` : inline(this.#experts.get(runId) ?? "");
  }

  #call(call: EventOf<"call">): Item {
    const { result, writeId, approvedBy = [] } = call;
    if (writeId && result?.outcome === "unknown") this.#unknownWrites.set(writeId, describe(call));
    const approval = approvedBy.length > 0 ? `, approved by ${approvedBy.map(inline).join(" and ")}` : "";
    const what = `${this.#speaker(call)} ${writeId ? "sent the write" : "called"} ${describe(call)}${approval}`;
    if (!result) return [`${what}. It had no result yet.`];
    return [`${what}. Outcome: **${result.outcome}**.`, result.cause ?? result.text, RESULT_CHARS];
  }

  #answer({ questionId, answer, by, expired }: EventOf<"answer">): Item {
    const { toolCall } = this.#questions.get(questionId) ?? {};
    const about = toolCall ? `request for ${describe(toolCall)}` : "question";
    if (by === null) return [`The ${about} ${expired ? "expired" : "was withdrawn"}.`];
    if (!toolCall || !isObject(answer))
      return [`${inline(by)} answered:`, typeof answer === "string" ? answer : encodeJson(answer)];
    const reason = typeof answer.reason === "string" ? answer.reason : undefined;
    return [`${inline(by)} **${answer.approved ? "approved" : "denied"}** ${describe(toolCall)}.`, reason];
  }

  #end({ runId, status, error, usage }: EventOf<"end">): Item {
    this.#experts.delete(runId);
    for (const [id, question] of this.#questions) if (question.runId === runId) this.#questions.delete(id);
    const cost = usage.costUsd === undefined ? "" : ` and $${usage.costUsd.toFixed(4)}`;
    const spent = totalTokens(usage) > 0 ? `, after ${totalTokens(usage)} tokens${cost}` : "";
    return [`The run ${status === "cancelled" ? "was cancelled" : status}${spent}.`, error?.message];
  }
}

function oneLine(text: string): string {
  return escapeInvisible(abridge(text, LINE_CHARS).replace(/\p{Cc}+/gu, " "));
}

function inline(text: string): string {
  return literal(oneLine(text).trim());
}

function describe({ name, arguments: args }: ToolCall): string {
  return code(oneLine(`${name} ${encodeJson(args)}`));
}

function quote(text: string, maxChars: number): string {
  const shown = head(text, maxChars).trim();
  const isLine = shown.length < LINE_CHARS && !/\p{Cc}/u.test(shown);
  const block = isLine ? `> ${inline(shown)}` : fenced(escapeInvisible(shown));
  return text.length > maxChars ? `${block}\n\nThe recording has ${text.length - maxChars} more characters.` : block;
}
