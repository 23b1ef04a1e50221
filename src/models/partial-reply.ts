import { BelayError } from "../core/errors.ts";
import type { AssistantMessage, ToolCall } from "../core/message.ts";
import { type ModelResponse, withGaps } from "../core/model.ts";
import type { Usage } from "../core/usage.ts";
import { newId } from "../util/ids.ts";
import { type JsonObject, MAX_DEPTH, nestsDeeperThan, parseObject } from "../util/json.ts";
import { head } from "../util/text.ts";

export interface PartialCall {
  name: string;
  arguments: string;
}

/** A model's reply while it streams in, in terms that are the same for every API. */
export class PartialReply {
  text = "";
  refusal = "";
  readonly calls: PartialCall[] = [];
  usage: Usage = { inputTokens: 0, outputTokens: 0 };
  replay: JsonObject | undefined;
  /** Why the model stopped. A stream that ends without saying so was cut. */
  stopReason: "stop" | "length" | "filter" | undefined;
  /** Whether the stream's last event has come. */
  isClosed = false;
  #newText = "";

  addText(text: string): void {
    this.text += text;
    this.#newText += text;
  }

  /** Returns the text that was added since the last call. Half a surrogate pair is held back until the rest comes. */
  takeNewText(): string {
    const taken = this.stopReason ? this.#newText : head(this.#newText, this.#newText.length);
    this.#newText = this.#newText.slice(taken.length);
    return taken.toWellFormed();
  }

  /** Returns the response, with a gap if it was cut or is empty. Throws if the model refused or gave no answer. */
  finish(model: string, origin: string, maxTokens: number | undefined): ModelResponse {
    if (this.refusal) throw new BelayError("model_refused", `declined to answer: ${this.refusal}`);
    // llama.cpp's Responses API calls a reply complete even when it ran into the limit.
    const isCut = this.stopReason !== "stop" || this.usage.outputTokens === maxTokens;
    const calls = this.calls.filter((call) => call.name || call.arguments);
    const toolCalls = calls.map((call) => toolCallFrom(call, isCut && call === calls.at(-1)));
    const isEmpty = toolCalls.length === 0 && !this.text.trim();
    const cause = this.stopReason === "filter" ? "the provider's content filter" : "the token limit (maxOutputTokens)";
    if (isCut && isEmpty) throw new BelayError("model_refused", `was stopped by ${cause} before it answered`);

    const message: AssistantMessage = { role: "assistant", content: this.text.toWellFormed() };
    if (toolCalls.length > 0) message.toolCalls = toolCalls;
    if (this.replay) message.replay = { provider: origin, data: this.replay };
    const reason = isCut ? `The model's reply was cut short by ${cause}.` : "The model's reply was empty.";
    return withGaps({ message, usage: this.usage, model }, isCut || isEmpty ? [{ kind: "answer_cut", reason }] : []);
  }
}

function toolCallFrom({ name, arguments: written }: PartialCall, isCut: boolean): ToolCall {
  // No arguments mean `{}`, unless the model was stopped before it could write them.
  const text = written.trim() || (isCut ? "(cut off)" : "{}");
  const parsed = parseObject(text);
  const call = { id: newId("call"), name: name.trim(), arguments: {} };
  if (nestsDeeperThan(parsed, MAX_DEPTH)) return { ...call, malformed: `(nested more than ${MAX_DEPTH} levels deep)` };
  return parsed ? { ...call, arguments: parsed } : { ...call, malformed: text };
}
